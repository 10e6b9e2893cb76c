"""Running the binary on a scratch ledger."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from .case import Violation, require

TIME_LIMIT_SECONDS = 60
TOKEN = "sweep-token-0123456789"
KILLED = -signal.SIGKILL
# A trial whose reply was erased cannot be recomputed; the others must be.
RECOMPUTE_UNREDACTED = ("--recompute", "--accept", "withheld")

Event = dict[str, Any]


@dataclass(frozen=True)
class Exit:
    command: str
    code: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        said = " ".join((self.stderr or self.stdout[-600:]).split())
        return f"`{self.command}` exited with {self.code}: {said[:600]}"

    def require_success(self) -> Self:
        require(self.code == 0, str(self))
        return self


@dataclass(frozen=True)
class Running:
    command: str
    process: subprocess.Popen[str]
    # Of a server: what uses it, and then stops it.
    client: Future[None] | None = None

    def wait(self, *, may_be_killed: bool = False) -> Exit:
        """Whatever the fault, a command must end in time, with an exit code of its own and no panic."""
        try:
            if self.client:
                self.client.result(TIME_LIMIT_SECONDS)
            stdout, stderr = self.process.communicate(timeout=TIME_LIMIT_SECONDS)
        except (subprocess.TimeoutExpired, TimeoutError):
            raise Violation(f"`{self.command}` hung for {TIME_LIMIT_SECONDS} seconds") from None
        finally:
            if self.process.returncode is None:
                # The group, since under strace the binary is a grandchild.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.communicate()
        ended = Exit(self.command, self.process.returncode, stdout, stderr)
        require(ended.code in (0, 1, 2) or (may_be_killed and ended.code == KILLED), f"a crash: {ended}")
        require("panicked" not in stderr, f"a panic: {ended}")
        return ended


@dataclass(frozen=True)
class Ledger:
    binary: Path
    folder: Path
    keys: Path
    temporary: Path

    def copy_to(self, folder: Path) -> Self:
        shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns("gate.sock"))
        return replace(self, folder=folder)

    def start(self, *arguments: str, under: Sequence[str] = ()) -> Running:
        # Nothing else is inherited, so that no proxy, API key or real ledger comes into play.
        environment = {
            "PATH": os.environ["PATH"],
            "TMPDIR": str(self.temporary),
            "GATELEDGER_LEDGER": str(self.folder),
            "GATELEDGER_KEYS": str(self.keys),
            "GATELEDGER_TOKEN": TOKEN,
        }
        process = subprocess.Popen(
            [*under, str(self.binary), *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="backslashreplace",
            start_new_session=True,
        )
        return Running(" ".join(arguments[:3]), process)

    def call(self, *arguments: str) -> Exit:
        return self.start(*arguments).wait()

    def log(self) -> Exit:
        return self.call("--json", "log", "--texts")

    def events(self) -> list[Event]:
        return [json.loads(line) for line in self.log().require_success().stdout.split("\n") if line]

    def require_both_copies_whole(self, *options: str) -> None:
        report = json.loads(self.call("--json", "verify", *options).require_success().stdout)
        require(report["sled_checked"], "verify did not check sled after a command that ended well")
        require(report["unsigned_events"] == 0, "events are unsigned after a command that ended well")


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def require_kept(earlier: list[Event], later: list[Event], erasable: str | None = None) -> None:
    """Every earlier event is still there as it was, but that texts which hold `erasable` may be gone."""
    require(len(later) >= len(earlier), f"{len(earlier)} events became {len(later)}")
    for old, new in zip(earlier, later, strict=False):
        require(old["hash"] == new["hash"] and old["data"] == new["data"], f"event {old['seq']} changed")
        for old_text, new_text in zip(old["texts"], new["texts"], strict=True):
            erased = erasable is not None and erasable in old_text and isinstance(new_text, dict)
            require(old_text == new_text or erased, f"a text of event {old['seq']} was changed or lost")
