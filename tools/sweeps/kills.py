"""`kill -9`: on entering a seeded system call, or after a seeded delay, which can land within one."""

import shutil
import threading
import time
from functools import partial

from .case import Case, Check
from .fixtures import Fixtures, Start
from .gate_jobs import Serve, ServeAndImport, ServeAndRedact
from .jobs import Import, Job, NamedReplay, Redact, Replay, Run
from .ledger import KILLED, Running
from .strace import Step, rehearse, sealing

ATTEMPTS = 6
# Most steps open or close sled, but a job is half done only between those on the journal.
JOURNAL_WEIGHT = 6


def plan(fixtures: Fixtures, quick: bool) -> list[Check]:
    shares: list[tuple[type[Job], Start, int]] = [
        (Run, fixtures.clean, 4 if quick else 100),
        (Run, fixtures.crashed, 2 if quick else 30),
        (Import, fixtures.clean, 1 if quick else 20),
        (Replay, fixtures.imported, 1 if quick else 8),
        (NamedReplay, fixtures.imported, 1 if quick else 12),
        (Redact, fixtures.clean, 2 if quick else 30),
        (Serve, fixtures.nearly_sealed, 1 if quick else 30),
        (ServeAndImport, fixtures.nearly_sealed, 1 if quick else 20),
        (ServeAndRedact, fixtures.nearly_sealed, 1 if quick else 30),
    ]
    checks: list[Check] = []
    for share, (kind, start, count) in enumerate(shares):
        began = time.monotonic()
        steps = rehearse(kind(fixtures, start, fixtures.folder / f"kills-rehearsal-{share}"))
        seconds = time.monotonic() - began
        if kind is not Redact and sum(step.is_append for step in steps) < 2:
            raise RuntimeError(f"`{kind.name}` wrote one frame only, so no kill could leave it half done")
        checks += [partial(_check, fixtures, kind, start, steps, seconds, number % 2 == 1) for number in range(count)]

        if kind is Serve:
            # These are few among a gate's steps, so each gets a case of its own.
            for rare in (sealing(steps), [step for step in steps if step.is_of_side_files]):
                chosen = [rare] if quick else [[step] for step in rare]
                checks += [partial(_check, fixtures, kind, start, among, seconds, False) for among in chosen]
        elif issubclass(kind, Serve):
            checks += [partial(_check_job_beside_gate, fixtures, kind, seconds)] * (1 if quick else 10)
    return checks


def _check(
    fixtures: Fixtures, kind: type[Job], start: Start, steps: list[Step], seconds: float, timed: bool, case: Case
) -> str:
    for attempt in range(ATTEMPTS):
        with kind(fixtures, start, case.folder) as job:
            if timed:
                delay = case.random.random() * seconds / 2**attempt
                case.story[:] = [f"{job} killed after {delay:.3f} seconds"]
                running = job.start()
                time.sleep(delay)
                running.process.kill()
            else:
                step = case.random.choices(steps, [JOURNAL_WEIGHT if s.path.suffix == ".seg" else 1 for s in steps])[0]
                case.story[:] = [f"{job} killed at {step}"]
                running = job.start(step.under_fault("signal=KILL", case.folder / "trace", job.ledger.folder))
            ended = running.wait(may_be_killed=True)
            if ended.code == KILLED:
                job.require_recovery(case, ended)
                return f"of `{job.name}`"
            ended.require_success()
        shutil.rmtree(job.ledger.folder)
    raise RuntimeError(f"the command ended before the kill {ATTEMPTS} times")


def _check_job_beside_gate(fixtures: Fixtures, kind: type[Serve], seconds: float, case: Case) -> str:
    """The job is killed, and the gate must go on."""
    for attempt in range(ATTEMPTS):
        delay = case.random.random() * seconds / 2**attempt
        with kind(fixtures, fixtures.nearly_sealed, case.folder) as gate:
            case.story[:] = [f"{gate}: the job is killed after {delay:.3f} seconds"]
            gate.on_job = partial(_kill_after, delay)
            ended = gate.start().wait().require_success()
            if gate.beside_ended and gate.beside_ended.code == KILLED:
                gate.on_job = lambda job: None
                gate.require_recovery(case, ended)
                return "of a job beside the gate"
        shutil.rmtree(gate.ledger.folder)
    raise RuntimeError(f"the job ended before the kill {ATTEMPTS} times")


def _kill_after(delay: float, job: Running) -> None:
    threading.Timer(delay, job.process.kill).start()
