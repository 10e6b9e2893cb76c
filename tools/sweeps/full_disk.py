"""A disk that fills up before or during a run or under a gate, and is then freed."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from .case import Case, Check, require
from .fixtures import APPROVED_DEVICES, Fixtures, Start
from .gate_jobs import Serve, ServeAndImport
from .jobs import Job, Run
from .ledger import Exit
from .strace import Step, rehearse, strace

PAGE_BYTES = 4096
# The share of cases in which the disk is full before the run opens the ledger.
FULL_AT_START_SHARE = 0.3


class MountRefused(Exception):
    pass


def plan(fixtures: Fixtures, quick: bool) -> list[Check]:
    def steps_of(kind: type[Job], start: Start) -> list[Step]:
        return rehearse(kind(fixtures, start, fixtures.folder / f"full-rehearsal {kind.name} {start.name}"))

    runs = [(start, steps_of(Run, start)) for start in (fixtures.clean, fixtures.crashed)] * (2 if quick else 20)
    gates = [Serve, ServeAndImport] * (1 if quick else 10)
    try:
        with _small_disk(fixtures.folder / "disk"):
            checks: list[Check] = [partial(_check_run, fixtures, start, steps) for start, steps in runs]
            return checks + [partial(_check_gate, fixtures, kind) for kind in gates]
    except MountRefused as refusal:
        print(f"full-disk: no tmpfs, so ENOSPC is injected instead ({refusal})")
    gate_steps = {kind: steps_of(kind, fixtures.nearly_sealed) for kind in set(gates)}
    checks = [partial(_check_by_injection, fixtures, Run, start, steps) for start, steps in runs]
    return checks + [
        partial(_check_by_injection, fixtures, kind, fixtures.nearly_sealed, gate_steps[kind]) for kind in gates
    ]


@contextmanager
def _small_disk(folder: Path) -> Iterator[Path]:
    folder.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], capture_output=True, text=True)
    if mount.returncode:
        raise MountRefused(" ".join(mount.stderr.split()))
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def _fill(filler: Path, pages_left: int) -> None:
    disk = os.statvfs(filler.parent)
    # A gate may be writing meanwhile, and get some of the room first.
    with suppress(OSError):
        filler.write_bytes(bytes(disk.f_bavail * disk.f_frsize - pages_left * PAGE_BYTES))


def _check_run(fixtures: Fixtures, start: Start, steps: list[Step], case: Case) -> str:
    random = case.random
    with _small_disk(case.folder / "disk") as disk, Run(fixtures, start, disk) as job:
        filler = disk / "filler"
        if random.random() < FULL_AT_START_SHARE:
            # Rebuilding sled takes pages by the hundred, and the steps before it a few each.
            pages = int(2 ** random.uniform(0, 9 if start is fixtures.crashed else 3)) - 1
            case.story.append(f"{job} with {pages} pages free")
            _fill(filler, pages)
        else:
            # The journal is synced once for each reply, and once for the run's end.
            replies = sum(step.name == "fdatasync" for step in steps) - 1
            request, pages = random.randint(1, replies), random.randrange(3)
            case.story.append(f"{job} with {pages} pages free at request {request}")
            job.model.on_request = lambda number: _fill(filler, pages) if number == request else None
        ended = job.start().wait()
        job.model.on_request = lambda number: None
        filler.unlink(missing_ok=True)
        job.require_recovery(case, ended)
    return _outcome(ended)


def _check_gate(fixtures: Fixtures, kind: type[Serve], case: Case) -> str:
    change, pages = case.random.randint(1, len(APPROVED_DEVICES)), case.random.randrange(8)
    with _small_disk(case.folder / "disk") as disk, kind(fixtures, fixtures.nearly_sealed, disk) as job:
        case.story.append(f"{job} with {pages} pages free at change {change}")
        filler = disk / "filler"
        job.on_change = lambda number: _fill(filler, pages) if number == change else None
        ended = job.start().wait()
        job.on_change = lambda number: None
        filler.unlink(missing_ok=True)
        job.require_recovery(case, ended)
    return _outcome(ended)


def _check_by_injection(fixtures: Fixtures, kind: type[Job], start: Start, steps: list[Step], case: Case) -> str:
    writes = [step for step in steps if step.name == "write"]
    first = case.random.randint(1, len(writes))
    with kind(fixtures, start, case.folder) as job:
        case.story.append(f"{job} with ENOSPC from write {first} on")
        files = {job.ledger.folder / step.path for step in writes}
        ended = job.start(strace(case.folder / "trace", f"write:error=ENOSPC:when={first}+", files)).wait()
        job.require_recovery(case, ended)
    return _outcome(ended)


def _outcome(ended: Exit) -> str:
    if ended.code == 0:
        return "had room"
    require(ended.code == 2, f"a full disk is no damage: {ended}")
    return "reported" if "No space left" in ended.stderr else "reported without the cause"
