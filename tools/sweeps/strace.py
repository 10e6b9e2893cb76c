"""Tracing the system calls that change files, and injecting faults into them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .jobs import Job

# `?` lets strace pass over a call that this architecture lacks.
TRACED = (
    "openat,write,pwrite64,fsync,fdatasync,sync_file_range,ftruncate,"
    "?rename,?renameat,renameat2,?unlink,unlinkat,?mkdir,mkdirat,?rmdir"
)
CALLS_ON_DESCRIPTORS = ("write", "pwrite64", "fsync", "fdatasync", "sync_file_range", "ftruncate")
UNFINISHED = " <unfinished ...>"
DESCRIPTOR = re.compile(r"\w+<([^>]*)>")
PATH_ARGUMENT = re.compile(r'(?:<([^>]*)>, )?"([^"]*)"')


@dataclass(frozen=True)
class Call:
    thread: int
    name: str
    # From 1, among this thread's calls of this name, which is how strace counts for an injection.
    ordinal: int
    arguments: str
    # `?` if the process died within the call.
    result: str

    @property
    def paths(self) -> list[Path]:
        if self.name in CALLS_ON_DESCRIPTORS:
            descriptor = DESCRIPTOR.match(self.arguments)
            return [Path(descriptor[1])] if descriptor else []
        return [Path(folder, name) for folder, name in PATH_ARGUMENT.findall(self.arguments)]

    @property
    def was_injected(self) -> bool:
        return "(INJECTED)" in self.result

    def is_within(self, folder: Path) -> bool:
        return any(path.is_relative_to(folder) for path in self.paths)


@dataclass(frozen=True)
class Step:
    """A call that changed or synced a ledger in a rehearsal, and so a place for a fault."""

    name: str
    path: Path
    ordinal: int
    ordinal_on_path: int
    in_main_thread: bool

    def __str__(self) -> str:
        thread = "" if self.in_main_thread else " in a worker thread"
        return f"{self.name} {self.ordinal_on_path} of {self.path}{thread}"

    @property
    def is_append(self) -> bool:
        return self.name == "write" and self.path.suffix == ".seg"

    @property
    def is_of_side_files(self) -> bool:
        return self.path.parts[:1] == ("lookup",)

    @property
    def aim(self) -> tuple[Path | None, int]:
        """The path to count calls on, if any, and this call's number.

        Counting on one path keeps a fault off sockets, pipes and most other threads. But the names
        of sled's snapshots vary.
        """
        is_hard_to_hit = self.name in CALLS_ON_DESCRIPTORS or not self.in_main_thread
        if is_hard_to_hit and not self.path.name.startswith("snap."):
            return self.path, self.ordinal_on_path
        return None, self.ordinal

    def kill(self) -> str:
        """For a trace of every call. Another thread may come to the same count first."""
        return f"{self.name}:signal=KILL:when={self.ordinal}"

    def under_fault(self, fault: str, trace: Path, ledger: Path) -> list[str]:
        path, ordinal = self.aim
        return strace(trace, f"{self.name}:{fault}:when={ordinal}", [] if path is None else [ledger / path])


def sealing(steps: list[Step]) -> list[Step]:
    """From the last append to the first segment, up to the first sync of the next."""
    first_segment = min(step.path for step in steps if step.is_append)
    begin = max(at for at, step in enumerate(steps) if step.is_append and step.path == first_segment)
    syncs_next = (
        step.name == "fdatasync" and step.path.suffix == ".seg" and step.path > first_segment for step in steps
    )
    end = list(syncs_next).index(True)
    return [step for step in steps[begin : end + 1] if step.path.parts[:1] not in (("sled",), ("lookup",))]


def strace(trace: Path, inject: str | None = None, only: Iterable[Path] = (), data_bytes: int = 0) -> list[str]:
    return [
        *("strace", "-f", "-y", "-x", "-qq", "-s", str(data_bytes), "-o", str(trace), "-e", f"trace={TRACED}"),
        *(["-e", f"inject={inject}"] if inject else []),
        *(f"--trace-path={path}" for path in only),
    ]


def read_trace(trace: Path) -> list[Call]:
    """The calls in the order in which they ended."""
    whole_lines: list[tuple[int, str]] = []
    begun: dict[int, str] = {}
    for line in trace.read_text().splitlines():
        number, text = line.split(maxsplit=1)
        thread = int(number)
        if text.startswith("<... "):
            text = begun.pop(thread, "") + text.partition(" resumed>")[2]
        if text.endswith(UNFINISHED):
            begun[thread] = text.removesuffix(UNFINISHED)
        elif not text.startswith(("---", "+++")):
            whole_lines.append((thread, text))
    whole_lines += [(thread, f"{text}) = ?") for thread, text in begun.items()]

    calls = []
    seen: Counter[tuple[int, str]] = Counter()
    for thread, text in whole_lines:
        call, _, result = text.rpartition(" = ")
        name, _, arguments = call.rstrip().removesuffix(")").partition("(")
        seen[thread, name] += 1
        calls.append(Call(thread, name, seen[thread, name], arguments, result))
    return calls


def rehearse(job: Job) -> list[Step]:
    """Runs the job with no fault, to learn its steps."""
    folder = job.ledger.folder
    trace = folder.with_name("trace")
    with job:
        job.start(strace(trace)).wait().require_success()
    calls, steps = read_trace(trace), []
    seen: Counter[tuple[int, str, Path]] = Counter()
    for call in calls:
        if call.name != "openat" and call.is_within(folder):
            path = call.paths[0].relative_to(folder)
            seen[call.thread, call.name, path] += 1
            on_path = seen[call.thread, call.name, path]
            steps.append(Step(call.name, path, call.ordinal, on_path, call.thread == calls[0].thread))
    if not steps:
        raise RuntimeError(f"{trace} shows no change to the ledger")
    return steps
