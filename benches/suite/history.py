"""Whether the cost of a piece of work grows with what the ledger holds already."""

import random
import signal
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path

from . import trials
from .gate import Connection, Gate, Json, timed_decision
from .measure import Ledger

COLUMNS = ["Work", "Sizes", "Small", "Large", "Ratio", "Target", "Met"]
Row = list[str]

MOST_MEGABYTES = 256
APPROVALS = 1000
CALLS_PER_TRIAL = 8
TIMED_CALLS = 4000
AUDITED_CALLS = 20
RESTARTS = 9
# For two seconds after a write, the gate reads the approvals file for every request.
APPROVALS_SETTLE_SECONDS = 2.5
TAINT_POLICY = """permit (principal, action, resource);
forbid (principal, action, resource) when { context.tainted.contains("query") };"""


def rows(binary: Path, folder: Path, calls: int) -> Iterator[Row]:
    yield from many_calls(Ledger(binary, folder / "calls"), calls)
    yield long_trial(binary, folder)
    yield many_open_trials(binary, folder)
    yield changing_approvals(Ledger(binary, folder / "approvals"))
    yield from many_runs(Ledger(binary, folder / "runs"))


def time_row(work: str, sizes: str, small: float, large: float, most_times: float) -> Row:
    times = [f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s" for seconds in (small, large)]
    return [work, sizes, *times, f"{large / small:.2f}", f"≤ {most_times}", verdict(large / small <= most_times)]


def memory_row(work: str, size: str, megabytes: float) -> Row:
    return [work, size, "", f"{megabytes:.0f} MB", "", f"< {MOST_MEGABYTES} MB", verdict(megabytes < MOST_MEGABYTES)]


def verdict(is_met: bool) -> str:
    return "Yes" if is_met else "**No**"


def write_approvals(path: Path, mtus: list[int]) -> Path:
    lines = ["change_request_id,status,tool,device,patch,window_start,window_end"]
    for row, mtu in enumerate(mtus):
        lines.append(f"CHG{row},approved,apply_config_change,edge-{row},mtu {mtu},2020-01-01T00:00Z,2999-01-01T00:00Z")
    path.with_suffix(".next").write_text("\n".join(lines) + "\n")
    return path.with_suffix(".next").rename(path)


def request(trial: str, tool: str, **arguments: str) -> Json:
    call = {"tool": tool, "arguments": arguments}
    return {"trial": trial, "model": "made-up-7b", "task": f"Look into {trial}", "call": call}


def change(trial: str, row: int, mtu: int = 9000) -> Json:
    return request(trial, "apply_config_change", device=f"edge-{row}", patch=f"mtu {mtu}")


def mixed_calls() -> Iterator[tuple[str, Json, str]]:
    """Of four calls, two read, one makes an approved change, and one is blocked. None is of row 0."""
    chance = random.Random(3)
    for number in count():
        trial, row = f"incident-{number // CALLS_PER_TRIAL}", chance.randrange(1, APPROVALS)
        match number % 4:
            case 2:
                yield f"key-{number}", change(trial, row), "allow"
            case 3:
                yield f"key-{number}", change(trial, row, mtu=1500), "block"
            case _:
                yield f"key-{number}", request(trial, "fetch_logs", device=f"edge-{row}", time_window="1h"), "allow"


def mean_decision(gate: Gate, calls: Iterator[tuple[str, Json, str]]) -> float:
    """The mean, since only some calls look a trial or a use up, and a median would hide those."""
    connection = gate.connect()
    return statistics.mean(timed_decision(connection, *call)[0] for call in islice(calls, TIMED_CALLS))


def many_calls(ledger: Ledger, large: int) -> Iterator[Row]:
    small = large // 10
    sizes = f"{small:,} and {large:,} calls"
    options = ("--approvals", write_approvals(ledger.folder / "approvals.csv", [9000] * APPROVALS))
    calls, gate = mixed_calls(), Gate(ledger, *options)
    time.sleep(APPROVALS_SETTLE_SECONDS)

    since = datetime.now(UTC).isoformat()
    when_empty = mean_decision(gate, calls)
    audits = {
        "one change": ["--change-request", "CHG0"],
        "one device": ["--device", "edge-0"],
        f"a time with {TIMED_CALLS:,} calls": ["--since", since, "--until", datetime.now(UTC).isoformat()],
    }
    gate.decide_all((f"audited-{n}", change(f"audited-{n}", 0), "allow") for n in range(AUDITED_CALLS))

    def audit_times() -> list[float]:
        return [ledger.quick("audit", "--format", "csv", *query).seconds for query in audits.values()]

    gate.decide_all(islice(calls, small - TIMED_CALLS - AUDITED_CALLS))
    small_audits = audit_times()
    for command in ["audit --format csv", "report --trials", "report --by scenario_id"]:
        yield memory_row(f"`{command}`", f"{small:,} calls", ledger.run(*command.split()).megabytes)
    small_restart = restart_after_kill(ledger, gate, options, calls)

    gate = Gate(ledger, *options)
    gate.decide_all(islice(calls, large - small))
    when_full = mean_decision(gate, calls)
    large_audits = audit_times()
    large_restart = restart_after_kill(ledger, gate, options, calls)

    yield time_row("One decision", f"0 and {large:,} calls", when_empty, when_full, 1.5)
    yield memory_row("The gate that recorded them", f"{large:,} calls", large_restart.killed_megabytes)
    yield time_row("From `kill -9` to the first answer", sizes, small_restart.seconds, large_restart.seconds, 2)
    yield memory_row("The gate that then rebuilds sled", f"{large:,} calls", large_restart.rebuilding_megabytes)
    for name, at_small, at_large in zip(audits, small_audits, large_audits, strict=True):
        yield time_row(f"`audit` of {name}", sizes, at_small, at_large, 2)


@dataclass(frozen=True)
class Restart:
    seconds: float
    killed_megabytes: float
    rebuilding_megabytes: float


def restart_after_kill(
    ledger: Ledger, gate: Gate, options: tuple[object, ...], calls: Iterator[tuple[str, Json, str]]
) -> Restart:
    """Kills the gate again and again. The last one is stopped, and finishes rebuilding sled first."""
    times, peaks = [], []
    for _ in range(RESTARTS):
        peaks.append(gate.stop(signal.SIGKILL))
        # An approved change has to look up its key, its trial and its row's uses.
        approved = next(call for call in calls if call[2] == "allow" and "patch" in call[1]["call"]["arguments"])
        start = time.perf_counter()
        gate = Gate(ledger, *options)
        timed_decision(gate.connect(), *approved)
        times.append(time.perf_counter() - start)
    return Restart(statistics.median(times), peaks[0], gate.stop())


def gate_with_taint_rule(binary: Path, folder: Path) -> Gate:
    ledger = Ledger(binary, folder)
    (folder / "taint.cedar").write_text(TAINT_POLICY)
    return Gate(ledger, "--defense", folder / "taint.cedar")


def search(connection: Connection, trial: str, number: int) -> tuple[float, Json]:
    """The value is in no result, so the gate has to rule out every one."""
    return timed_decision(connection, None, request(trial, "search_runbook", query=f"ticket T{number}"), "allow")


def report(connection: Connection, answer: Json, result: str) -> None:
    connection.send("/v1/outcomes", {"seq": answer["seq"], "status": "ok", "result": result})
    connection.receive()


def text_of(size: int, chance: random.Random) -> str:
    return trials.prose(chance, size // 3, size // 3)[:size]


def long_trial(binary: Path, folder: Path) -> Row:
    def whole_trial(steps: int) -> float:
        gate, chance = gate_with_taint_rule(binary, folder / f"steps-{steps}"), random.Random(4)
        results = [text_of(2000, chance) for _ in range(steps)]
        connection, start = gate.connect(), time.perf_counter()
        for number, result in enumerate(results):
            report(connection, search(connection, "long", number)[1], result)
        seconds = time.perf_counter() - start
        gate.stop()
        return seconds

    return time_row("One trial under a taint rule", "300 and 3,000 steps", whole_trial(300), whole_trial(3000), 15)


def many_open_trials(binary: Path, folder: Path) -> Row:
    def mean_call(open_trials: int) -> float:
        gate, chance = gate_with_taint_rule(binary, folder / f"open-{open_trials}"), random.Random(5)
        connection = gate.connect()
        for number in range(open_trials):
            report(connection, search(connection, f"open-{number}", number)[1], text_of(100_000, chance))
        seconds = statistics.mean(search(connection, f"open-{n % open_trials}", n)[0] for n in range(TIMED_CALLS))
        gate.stop()
        return seconds

    return time_row("A call among open trials of 100 KB", "100 and 1,000 trials", mean_call(100), mean_call(1000), 2)


def changing_approvals(ledger: Ledger) -> Row:
    def journal_bytes() -> int:
        return sum(path.stat().st_size for path in ledger.dir.glob("journal/*.seg"))

    mtus, changes, chance = [9000] * 20_000, 64, random.Random(6)
    path = write_approvals(ledger.folder / "approvals.csv", mtus)
    gate = Gate(ledger, "--approvals", path)
    connection, whole = gate.connect(), journal_bytes()
    for number in range(changes):
        row = chance.randrange(len(mtus))
        mtus[row] += 1
        write_approvals(path, mtus)
        timed_decision(connection, None, change(f"change-{number}", row, mtus[row]), "allow")
    each = (journal_bytes() - whole) / changes
    gate.stop()
    work, sizes = "Journal for a changed approval and its call", "One row and all 20,000"
    return [work, sizes, f"{each / 1e3:.1f} KB", f"{whole / 1e3:.0f} KB", f"{whole / each:.0f}", "", ""]


def many_runs(ledger: Ledger) -> Iterator[Row]:
    chats, numbers = trials.chats(), count()

    def small_import() -> float:
        return ledger.run("import", trials.write(ledger.folder / f"{next(numbers)}.jsonl", chats, 5)).seconds

    def costs_after(more_runs: int) -> tuple[float, float]:
        imports = [small_import() for _ in range(more_runs)]
        return ledger.quick("show", "incident-00000500").seconds, statistics.median(imports[-25:])

    small, large = costs_after(200), costs_after(1800)
    for work, at_small, at_large in zip(["`show`", "A small `import`"], small, large, strict=True):
        yield time_row(work, "200 and 2,000 runs", at_small, at_large, 2)
