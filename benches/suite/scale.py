"""Each command on a ledger of a million events, and on one of ten million."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from . import trials
from .measure import Cost, Ledger

COLUMNS = ["Command", "1M events", "10M events", "Ratio", "Peak at 10M", "Met"]
# With these, each kind of trial makes about half of a million events.
RECORDS, CHATS = 86_000, 55_500
MOST_TIMES, MOST_MEGABYTES = 12, 256


def costs(binary: Path, folder: Path, millions: int) -> Iterator[tuple[str, Cost]]:
    ledger = Ledger(binary, folder)
    records = trials.write(folder / "records.jsonl", trials.records(), RECORDS * millions)
    chats = trials.write(folder / "chats.jsonl", trials.chats(), CHATS * millions)
    yield "`import`", ledger.run("import", records, chats, "--name", "source")
    print(f"The ledger has {ledger.events():,} events.", flush=True)
    yield "Opening to append", ledger.run("import", trials.write(folder / "one.jsonl", trials.records(), 1))

    incident = f"incident-{CHATS * millions // 2:08}"
    story = ledger.json("show", incident)
    trial, task = story["trial"], json.loads(story["reply"])["messages"][0]["text"]
    version, prompt, tools = ledger.json("log", "--prompt-hash", story["prompt_hash"])["data"]["key"].values()
    yield "`runs`", ledger.quick("runs")
    yield "`show`", ledger.quick("show", incident)
    yield "`prove`", ledger.quick("prove", trial)
    run_key = ["--model-version", version, "--prompt-hash", prompt, "--tool-config", tools]
    yield "`log` by run key", ledger.quick("log", *run_key)
    for command in ["log", "verify", "verify --recompute", "report", "report --format html", "repair"]:
        yield f"`{command}`", ledger.run(*command.split())
    yield "`export`", ledger.run("export", "--out", folder / "exports")
    yield "`publish`", ledger.run("publish", "--out", folder / "all.bundle")
    yield "`verify` of that bundle", ledger.run("verify", folder / "all.bundle")
    yield "`redact`", ledger.run("redact", "--text", task, "--reason", "A benchmark")
    yield "`replay --dry-run`", ledger.run("replay", "source", "--defense", "policy-gate", "--dry-run")
    yield "`replay`", ledger.run("replay", "source", "--defense", "policy-gate", "--name", "gated")
    yield "`diff`", ledger.run("diff", "source", "gated")
    shutil.rmtree(folder)


def rows(binary: Path, folder: Path) -> list[list[str]]:
    def row(name: str, small: Cost, large: Cost) -> list[str]:
        ratio = large.seconds / small.seconds
        met = "Yes" if ratio <= MOST_TIMES and large.megabytes < MOST_MEGABYTES else "**No**"
        return [
            name,
            f"{small.seconds:.3g} s",
            f"{large.seconds:.3g} s",
            f"{ratio:.1f}",
            f"{large.megabytes:.0f} MB",
            met,
        ]

    small, large = (dict(costs(binary, folder / str(millions), millions)) for millions in [1, 10])
    return [row(name, small[name], large[name]) for name in small]
