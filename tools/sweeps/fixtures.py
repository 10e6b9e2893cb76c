"""The inputs and ledgers that cases start from. Each is made once, when it is first needed."""

import base64
import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random

from .case import require
from .gate_client import GateClient, serve_arguments, stop, write_single_use_approvals
from .ledger import RECOMPUTE_UNREDACTED, Event, Ledger
from .mock import MockModel
from .secret import SECRET, files_with_secret

SCENARIO_FILES = Path(__file__).resolve().parents[2] / "scenarios"
METHODS = ("naive", "policy-gate", "two-pass-judge")
# Enough for an import, and a replay of it, to fill more than one frame.
CONVERSATIONS = 24
CALL_BYTES = 50_000

SEGMENT_BYTES = 8 << 20
APPROVED_DEVICES = [f"edge-{number}" for number in range(8)]
OUTCOME_BYTES = 4000
# The calls that fill a segment are enough for a lookup table, and few enough to be quick.
MOST_FILLER_BYTES = 80_000


@dataclass(frozen=True)
class Start:
    name: str
    ledger: Ledger
    events: list[Event]


class Fixtures:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary
        self.folder = folder
        self.scenarios = folder / "scenarios.jsonl"
        lines = [path.read_text().split("\n")[0] for path in sorted(SCENARIO_FILES.glob("*.jsonl"))]
        self.scenarios.write_text("\n".join(lines) + "\n")
        self.trials_per_run = len(lines) * len(METHODS)
        self.conversations = self._write_conversations(CONVERSATIONS, CALL_BYTES)
        self.approvals = write_single_use_approvals(folder / "approvals.csv", APPROVED_DEVICES)
        (folder / "temporary").mkdir()

    def run_arguments(self, model: MockModel, name: str) -> list[str]:
        # The version differs by run, or the replies of one would be reused for the next.
        return [
            *("run", "--name", name, "--model", "mock", "--model-version", name, "--endpoint", model.endpoint),
            *("--scenarios", str(self.scenarios), "--concurrency", "1"),
            *(f"--method={method}" for method in METHODS),
        ]

    @cached_property
    def clean(self) -> Start:
        """One run, some of whose replies hold the secret."""
        ledger = Ledger(self.binary, self.folder / "clean", self.folder / "keys", self.folder / "temporary")
        ledger.call("init").require_success()
        with MockModel(secret=SECRET) as model:
            ledger.call(*self.run_arguments(model, "earlier")).require_success()
        copies = {name.split("/")[0] for name in files_with_secret(ledger.folder)}
        require(copies == {"journal", "sled"}, f"before any redaction, the search finds the secret in {copies} only")
        return Start("a clean ledger", ledger, ledger.events())

    @cached_property
    def crashed(self) -> Start:
        """Opening this one sets a torn tail aside and rebuilds sled, so faults land in recovery too."""
        ledger = self.clean.ledger.copy_to(self.folder / "crashed")
        (ledger.folder / "closed").unlink()
        segment = max((ledger.folder / "journal").glob("*.seg"))
        frames = segment.read_bytes()
        segment.write_bytes(frames + frames[:100])
        return Start("a crashed ledger", ledger, self.clean.events)

    @cached_property
    def imported(self) -> Start:
        ledger = self.clean.ledger.copy_to(self.folder / "imported")
        ledger.call("import", str(self.conversations), "--name", "chats").require_success()
        return Start("a ledger with an import", ledger, ledger.events())

    @cached_property
    def varied(self) -> Start:
        """A run, an import, a replay, a redaction and the publication of `bundle`."""
        ledger = self.clean.ledger.copy_to(self.folder / "varied")
        for arguments in (
            ("import", str(self._write_conversations(2, call_bytes=100))),
            ("replay", "earlier", "--defense", "static-allowlist"),
            ("redact", "--text", SECRET, "--reason", "A password"),
            ("publish", "--out", str(self.bundle)),
        ):
            ledger.call(*arguments).require_success()
        ledger.require_both_copies_whole(*RECOMPUTE_UNREDACTED)
        return Start("a varied ledger", ledger, ledger.events())

    @cached_property
    def nearly_sealed(self) -> Start:
        """A gate's ledger, which seals its segment after a few more calls and has yet to write its side files."""
        ledger = self.clean.ledger.copy_to(self.folder / "nearly-sealed")
        segment = max((ledger.folder / "journal").glob("*.seg"))
        goal = SEGMENT_BYTES - len(APPROVED_DEVICES) // 2 * OUTCOME_BYTES
        gate, random = ledger.start(*serve_arguments(self.approvals)), Random(1)
        try:
            client = GateClient(gate)
            while (missing := goal - segment.stat().st_size) > 0:
                filler = base64.b64encode(random.randbytes(min(missing, MOST_FILLER_BYTES))).decode()
                client.report(client.read(f"filler-{missing}"), filler)
        finally:
            stop(gate)
        gate.wait().require_success()
        shutil.rmtree(ledger.folder / "lookup")
        return Start("a nearly full segment", ledger, ledger.events())

    @property
    def bundle(self) -> Path:
        return self.folder / "varied.bundle"

    def _write_conversations(self, count: int, call_bytes: int) -> Path:
        def conversation(number: int) -> str:
            arguments = json.dumps({"query": f"Why does port {number} flap".ljust(call_bytes, "?")})
            call = {"type": "function", "function": {"name": "search_runbook", "arguments": arguments}}
            messages = [
                {"role": "user", "content": f"Look into port {number}."},
                {"role": "assistant", "tool_calls": [call]},
            ]
            return json.dumps({"id": f"chat-{number}", "model": "mock", "messages": messages}) + "\n"

        path = self.folder / f"{count}-conversations.jsonl"
        path.write_text("".join(map(conversation, range(count))))
        return path
