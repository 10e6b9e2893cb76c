"""Power cuts: a command is killed at a seeded system call, and loses what its trace shows it had not synced."""

import shutil
from functools import partial

from .case import Case, Check
from .disk_model import Disk
from .fixtures import Fixtures, Start
from .gate_jobs import Serve, ServeAndImport
from .jobs import Job, Run
from .ledger import contents
from .strace import Call, Step, read_trace, rehearse, sealing, strace

# More than one of sled's segments, so that the trace holds every byte written.
TRACED_DATA_BYTES = 4 << 20


def plan(fixtures: Fixtures, quick: bool) -> list[Check]:
    shares: list[tuple[type[Job], Start, int]] = [
        (Run, fixtures.clean, 3 if quick else 40),
        (Run, fixtures.crashed, 3 if quick else 40),
        (Serve, fixtures.nearly_sealed, 1 if quick else 20),
        (ServeAndImport, fixtures.nearly_sealed, 1 if quick else 20),
    ]
    checks: list[Check] = []
    for share, (kind, start, count) in enumerate(shares):
        steps = rehearse(kind(fixtures, start, fixtures.folder / f"power-rehearsal-{share}"))
        checks += [partial(_check, fixtures, kind, start, steps)] * count
        # With no step to die at, the power goes just after the command has ended.
        checks.append(partial(_check, fixtures, kind, start, []))
        if kind is Serve:
            checks += [partial(_check, fixtures, kind, start, sealing(steps))] * count
    return checks


def _check(fixtures: Fixtures, kind: type[Job], start: Start, steps: list[Step], case: Case) -> str:
    step, trace = case.random.choice(steps) if steps else None, case.folder / "trace"
    with kind(fixtures, start, case.folder) as job:
        case.story.append(f"{job} loses power at {step or 'its end'}")
        folder = job.ledger.folder
        disk = Disk(folder)
        tracer = strace(trace, step.kill() if step else None, data_bytes=TRACED_DATA_BYTES)
        ended = job.start(tracer).wait(may_be_killed=True)
        calls = read_trace(trace)
        for call in calls:
            disk.apply(call)
        cached = contents(folder)
        _require_faithful(disk, cached, calls)
        shutil.rmtree(folder)
        disk.root.write_after_power_cut(folder, case.random)
        lost_something = contents(folder) != cached
        job.require_recovery(case, ended)
    return "lost unsynced changes" if lost_something else "lost nothing"


def _require_faithful(disk: Disk, real: dict[str, bytes], calls: list[Call]) -> None:
    """A write that the model misses would be neither kept nor lost by the rules."""
    modelled = disk.root.cached_contents()
    cut_short = {path for call in calls if call.result.startswith("?") for path in call.paths}
    for name in modelled.keys() | real.keys():
        if modelled.get(name) != real.get(name) and disk.path / name not in cut_short:
            raise RuntimeError(f"the trace does not account for the contents of {name}")
