"""EIO from each call that writes or syncs, in turn."""

import subprocess
import time
from functools import partial
from itertools import takewhile
from pathlib import Path

from .case import Case, Check
from .fixtures import Fixtures, Start
from .gate_jobs import Serve, ServeAndImport
from .jobs import Job, Redact, Run
from .ledger import TIME_LIMIT_SECONDS, Exit
from .strace import Step, read_trace, rehearse, strace

# A prime, so that a short sweep does not fall in step with the pairs of write and sync.
QUICK_STRIDE = 23


def plan(fixtures: Fixtures, quick: bool) -> list[Check]:
    jobs: list[tuple[type[Job], Start]] = [
        (Run, fixtures.clean),
        (Run, fixtures.crashed),
        (Redact, fixtures.clean),
        (Serve, fixtures.nearly_sealed),
        (ServeAndImport, fixtures.nearly_sealed),
    ]
    checks: list[Check] = []
    for number, (kind, start) in enumerate(jobs):
        steps = rehearse(kind(fixtures, start, fixtures.folder / f"io-rehearsal-{number}"))
        if start is fixtures.crashed:
            # Once it appends to the journal, it goes on as on a clean ledger.
            steps = list(takewhile(lambda step: not step.is_append, steps))
        if kind is Serve:
            # With no path to aim at, a fault would land in the threads that serve HTTP.
            steps = [step for step in steps if step.aim[0] is not None]
        if kind is ServeAndImport:
            # All but the journal is as with no job beside it.
            steps = [step for step in steps if step.path.suffix == ".seg"]
        distinct: dict[tuple[str, Path | None, int], Step] = {}
        for step in steps:
            distinct.setdefault((step.name, *step.aim), step)
        checks += [partial(_check, fixtures, kind, start, step) for step in distinct.values()]
    return [*checks[:: QUICK_STRIDE if quick else 1], partial(_check_last_flush, fixtures)]


def _check(fixtures: Fixtures, kind: type[Job], start: Start, step: Step, case: Case) -> str:
    with kind(fixtures, start, case.folder) as job:
        case.story.append(f"{job} with EIO from {step}")
        ended = job.start(step.under_fault("error=EIO", case.folder / "trace", job.ledger.folder)).wait()
        job.require_recovery(case, ended)
        return _outcome(case, job, ended)


def _check_last_flush(fixtures: Fixtures, case: Case) -> str:
    """strace counts by thread, so sled's first write at opening hides its worker's, unless strace comes later."""
    tracers: list[subprocess.Popen[bytes]] = []
    with Run(fixtures, fixtures.clean, case.folder) as job:
        case.story.append(f"{job} with EIO from the first pwrite64 of sled/db after the first request")
        trace = case.folder / "trace"
        trace.touch()

        def attach(request: int) -> None:
            if request == 1:
                command = strace(trace, "pwrite64:error=EIO:when=1", [job.ledger.folder / "sled/db"])
                tracers.append(subprocess.Popen([*command, "-p", str(running.process.pid)]))
                while tracers[0].poll() is None and not _is_traced(running.process.pid):
                    time.sleep(0.01)

        job.model.on_request = attach
        running = job.start()
        try:
            ended = running.wait()
        finally:
            for tracer in tracers:
                tracer.wait(TIME_LIMIT_SECONDS)
        job.require_recovery(case, ended)
        return _outcome(case, job, ended)


def _is_traced(process: int) -> bool:
    return all("TracerPid:\t0\n" not in task.read_text() for task in Path(f"/proc/{process}/task").glob("*/status"))


def _outcome(case: Case, job: Job, ended: Exit) -> str:
    # Which of sled's threads makes a call varies, so a fault can miss.
    if not any(call.was_injected and call.is_within(job.ledger.folder) for call in read_trace(case.folder / "trace")):
        return "not reached"
    return "reported" if ended.code else "absorbed"
