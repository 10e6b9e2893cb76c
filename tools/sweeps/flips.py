"""Flipped bytes and cut files: damage is either found or changes nothing that is read, and can be repaired."""

from functools import partial
from pathlib import Path

from .case import Case, Check, require
from .fixtures import Fixtures, Start
from .gate_jobs import Serve
from .ledger import RECOMPUTE_UNREDACTED, Ledger, contents, require_kept

# Cases take these in turn, so that a short sweep meets each kind of file too.
TARGETS = (
    *("journal/*.seg", "sled/db", "bundle", "checkpoint", "identity", "closed", "sled/conf", "sled/snap.*"),
    *("journal/*.seg", "sled/db", "bundle") * 3,
)
INDEXES = ("lookup/keys-*", "lookup/*", "journal/*.idx")
TRUNCATED_SHARE = 0.2
ANYWHERE_SHARE = 0.1


def plan(fixtures: Fixtures, quick: bool) -> list[Check]:
    start = fixtures.varied
    log = start.ledger.log().require_success().stdout
    report = start.ledger.call("--json", "verify", *RECOMPUTE_UNREDACTED, str(fixtures.bundle)).require_success().stdout
    targets = [TARGETS[number % len(TARGETS)] for number in range(len(TARGETS) if quick else 1000)]
    checks: list[Check] = [
        partial(_check_bundle, start, fixtures.bundle, report)
        if target == "bundle"
        else partial(_check_ledger, start, target, log)
        for target in targets
    ]

    gate = Serve(fixtures, fixtures.nearly_sealed, fixtures.folder / "served")
    gate.start().wait().require_success()
    audits = _audits(gate.ledger)
    return checks + [partial(_check_index, gate.ledger, target, audits) for target in INDEXES] * (1 if quick else 30)


def _damage(case: Case, path: Path) -> None:
    data, random = bytearray(path.read_bytes()), case.random
    # sled's db is mostly zero padding, where damage proves little.
    if path.name == "db" and random.random() >= ANYWHERE_SHARE:
        offset = random.choice([offset for offset, byte in enumerate(data.rstrip(b"\0")) if byte])
    else:
        offset = random.randrange(len(data))
    name = path.relative_to(case.folder)
    if random.random() < TRUNCATED_SHARE:
        case.story.append(f"{name} cut from {len(data)} bytes to {offset}")
        del data[offset:]
    else:
        mask = random.choice((1 << random.randrange(8), random.randrange(1, 256)))
        case.story.append(f"byte {offset} of {name} XORed with {mask:#04x}")
        data[offset] ^= mask
    path.write_bytes(data)


def _check_ledger(start: Start, target: str, log_before: str, case: Case) -> str:
    ledger = start.ledger.copy_to(case.folder / "ledger")
    _damage(case, case.random.choice(sorted(ledger.folder.glob(target))))
    damaged = contents(ledger.copy_to(case.folder / "after-fault").folder)
    detected = ledger.call("verify").code != 0
    require(contents(ledger.folder) == damaged, "verify changed the ledger's files")
    log = ledger.log()
    require(detected or log.code == 0, f"verify passed, but {log}")
    require(log.code != 0 or log.stdout == log_before, "log exited with 0, and its output changed")

    case.story.append("repair")
    ledger.call("repair").require_success()
    ledger.require_both_copies_whole()
    require_kept(start.events, ledger.events())
    return "detected" if detected else "harmless"


def _audits(ledger: Ledger) -> list[str]:
    queries = (["--device", "core-1"], ["--change-request", "CHG-edge-1"], ["--since", "2020-01-01"])
    return [ledger.call("--json", "audit", *query).require_success().stdout for query in queries]


def _check_index(whole: Ledger, target: str, audits_before: list[str], case: Case) -> str:
    ledger = whole.copy_to(case.folder / "ledger")
    _damage(case, case.random.choice(sorted(ledger.folder.glob(target))))
    require(_audits(ledger) == audits_before, "an audit changed")
    require(ledger.call("verify").code == 1, "verify did not find it")

    case.story.append("repair")
    ledger.call("repair").require_success()
    ledger.require_both_copies_whole()
    return "detected in an index"


def _check_bundle(start: Start, original: Path, report_before: str, case: Case) -> str:
    bundle = case.folder / original.name
    bundle.write_bytes(original.read_bytes())
    _damage(case, bundle)
    damaged = bundle.read_bytes()
    report = start.ledger.call("--json", "verify", *RECOMPUTE_UNREDACTED, str(bundle))
    require(bundle.read_bytes() == damaged, "verify changed the bundle")
    require(report.code != 0 or report.stdout == report_before, "verify passed, and its report changed")
    return "detected" if report.code else "harmless"
