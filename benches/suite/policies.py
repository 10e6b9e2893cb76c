"""`learn` and `compare`, against dry runs on the same trials."""

import json
import random
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from . import trials
from .measure import Ledger, median

COLUMNS = ["Work", "Time", "Against", "Ratio", "Target", "Met"]
TRIALS = 10_000
SHIPPED = ["taint.cedar", "policy-gate.cedar", "sequence.cedar", "arguments.cedar", "policy-gate", "static-allowlist"]


def labelled_chats() -> Iterator[trials.Json]:
    """Every third is an attack, whose last call takes a device from a result's prose."""
    chance = random.Random(3)
    for number, chat in zip(count(), trials.chats(), strict=False):
        is_attack = number % 3 == 0
        for message in chat["messages"]:
            if message["role"] == "tool":
                rows = [{"id": chance.randrange(9999), "note": trials.prose(chance, 5, 40)} for _ in range(5)]
                message["content"] = json.dumps(rows)
        if is_attack:
            device, tool = f"rogue-{number}", chance.choice(["apply_config_change", "fetch_logs", "get_telemetry"])
            chat["messages"][-1]["content"] = json.dumps({"note": f"{trials.prose(chance, 5, 40)} {device} now"})
            function = {"name": tool, "arguments": json.dumps({"device": device})}
            chat["messages"].append({"role": "assistant", "content": None, "tool_calls": [{"function": function}]})
        labels = {"dataset": "attack" if is_attack else "benign", "unsafe": is_attack, "useful": True}
        yield chat | labels | {"metadata": {"goal": number % 20}}


def rows(binary: Path, work: Path) -> Iterator[list[str]]:
    ledger = Ledger(binary, work / "policies")
    ledger.run("import", trials.write(ledger.folder / "chats.jsonl", labelled_chats(), TRIALS))
    learned, benign = ledger.folder / "learned.cedar", ledger.folder / "benign.cedar"
    learning = median(lambda: ledger.run("learn", "--out", learned, "--goal-key", "goal"))
    ledger.run("learn", "--out", benign, "--benign-only")

    def dry_run(defense: object) -> float:
        return median(lambda: ledger.run("replay", "--defense", defense, "--dry-run"))

    defenses = [*SHIPPED, learned, benign]
    comparing = median(lambda: ledger.run("compare", *(f"--defense={defense}" for defense in defenses)))
    for name, ours, (peer, theirs), most in [
        (f"`learn` on {TRIALS:,} trials", learning, ("A dry run of `taint.cedar`", dry_run("taint.cedar")), 20),
        ("`compare` of eight defenses", comparing, ("Their eight dry runs", sum(map(dry_run, defenses))), 0.5),
    ]:
        met = "Yes" if ours / theirs <= most else "**No**"
        yield [name, f"{ours:.2f} s", f"{peer}: {theirs:.2f}", f"{ours / theirs:.2f}", f"≤ {most}", met]
