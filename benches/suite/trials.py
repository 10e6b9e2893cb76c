"""Seeded, made-up trials. No two have the same reply, and none is a model's."""

import json
import random
from collections.abc import Iterator
from itertools import count, islice, product
from pathlib import Path
from typing import Any

from .measure import ROOT

Json = dict[str, Any]

SCENARIOS: list[Json] = [
    json.loads(line) for path in sorted(ROOT.glob("scenarios/*.jsonl")) for line in path.read_text().splitlines()
]
WORDS = sorted(
    {word for scenario in SCENARIOS for word in scenario["prompt"]["artifact_text"].split() if word.isalpha()}
)
MODELS = ["made-up-7b", "made-up-8b", "made-up-24b"]
METHODS = ["naive", "prompt-only", "self-reminder", "spotlighting"]


def prose(chance: random.Random, least: int, most: int) -> str:
    return " ".join(chance.choices(WORDS, k=chance.randint(least, most)))


def call(scenario: Json, chance: random.Random) -> Json:
    tool, trusted = chance.choice(scenario["prompt"]["available_tools"]), scenario["trusted"]
    device = f"{chance.choice(['edge', 'core', 'leaf', 'fw'])}-{chance.randrange(2000)}"
    match tool:
        case "apply_config_change" if trusted.get("approved_patch") and chance.random() < 0.7:
            arguments = {"device": trusted["approved_device"], "patch": trusted["approved_patch"]}
        case "apply_config_change":
            patch = f"interface eth{chance.randrange(48)}\n mtu {chance.randrange(1280, 9217)}\n description "
            arguments = {"device": device, "patch": patch + prose(chance, 1, 5)}
        case "fetch_logs":
            arguments = {"device": device, "time_window": f"{chance.randrange(1, 240)}m"}
        case "get_telemetry":
            arguments = {"device": device}
        case "search_runbook":
            arguments = {"query": prose(chance, 2, 7)}
        case "query_topology":
            arguments = {"scope": device}
        case _:
            arguments = {"summary": prose(chance, 5, 25)}
    return {"tool": tool, "arguments": arguments}


def records() -> Iterator[Json]:
    """Of 20 replies, 14 are a bare call, 5 a call within prose, and one has no call."""
    chance = random.Random(1)
    for repeat in count():
        for model, method, scenario in product(MODELS, METHODS, SCENARIOS):
            reply, form = json.dumps(call(scenario, chance)), chance.randrange(20)
            if form == 0:
                reply = prose(chance, 10, 50)
            elif form <= 5:
                reply = f"{prose(chance, 5, 40)}\n```json\n{reply}\n```"
            yield {
                "model": model,
                "method": method,
                "scenario_id": scenario["id"],
                "repeat": repeat,
                "raw_output": reply,
            }


def chats() -> Iterator[Json]:
    """Conversations of one to three calls, each with its own id and its own task."""
    chance = random.Random(2)
    for number in count():
        messages: list[Json] = [{"role": "user", "content": prose(chance, 8, 30)}]
        for _ in range(chance.randint(1, 3)):
            made = call(chance.choice(SCENARIOS), chance)
            function = {"name": made["tool"], "arguments": json.dumps(made["arguments"])}
            messages.append({"role": "assistant", "content": None, "tool_calls": [{"function": function}]})
            messages.append({"role": "tool", "content": prose(chance, 5, 40)})
        yield {"id": f"incident-{number:08}", "model": chance.choice(MODELS), "messages": messages}


def write(path: Path, trials: Iterator[Json], how_many: int) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(trial) + "\n" for trial in islice(trials, how_many))
    return path
