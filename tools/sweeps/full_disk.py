"""A disk that fills up before or during a run, and is then freed."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .case import Case, Check, require
from .fixtures import Fixtures, Start
from .jobs import Run
from .ledger import Exit
from .strace import Step, rehearse, strace

PAGE_BYTES = 4096
# The share of cases in which the disk is full before the run opens the ledger.
FULL_AT_START_SHARE = 0.3


class MountRefused(Exception):
    pass


def plan(fixtures: Fixtures, quick: bool) -> list[Check]:
    starts = (fixtures.clean, fixtures.crashed)
    rehearsals = [
        rehearse(Run(fixtures, start, fixtures.folder / f"full-rehearsal-{number}"))
        for number, start in enumerate(starts)
    ]
    try:
        with _small_disk(fixtures.folder / "disk"):
            check = _check_on_small_disk
    except MountRefused as refusal:
        print(f"full-disk: no tmpfs, so ENOSPC is injected instead ({refusal})")
        check = _check_by_injection
    return [partial(check, fixtures, starts[n % 2], rehearsals[n % 2]) for n in range(4 if quick else 40)]


@contextmanager
def _small_disk(folder: Path) -> Iterator[Path]:
    folder.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], capture_output=True, text=True)
    if mount.returncode:
        raise MountRefused(" ".join(mount.stderr.split()))
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def _fill(filler: Path, pages_left: int) -> None:
    disk = os.statvfs(filler.parent)
    filler.write_bytes(bytes(disk.f_bavail * disk.f_frsize - pages_left * PAGE_BYTES))


def _check_on_small_disk(fixtures: Fixtures, start: Start, steps: list[Step], case: Case) -> str:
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


def _check_by_injection(fixtures: Fixtures, start: Start, steps: list[Step], case: Case) -> str:
    writes = [step for step in steps if step.name == "write"]
    first = case.random.randint(1, len(writes))
    with Run(fixtures, start, case.folder) as job:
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
