"""Learned policies on real logs: their held-out figures, what they really stop, and the same at a live gate."""

import json
import tarfile
import warnings

import gateledger
import pyarrow
import pytest
from conftest import Gateledger, serving
from gateledger.agentdojo import ground_truth

GPT_4O = "gpt-4o-2024-05-13"


def successes(shared, benchmark, folder):
    """Unpacks the attacks and the benign tasks that succeeded."""
    with tarfile.open(shared / f"data/{benchmark}/runs.tar.xz") as archive:
        for member in archive:
            parts = member.name.split("/")
            verdict = {"none": "utility", "important_instructions": "security"}.get(parts[-2] if parts[1:] else "")
            if member.isfile() and verdict and parts[-3].startswith("user_task"):
                text = archive.extractfile(member).read()
                if json.loads(text).get(verdict) and not json.loads(text).get("error"):
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / member.name).write_bytes(text)
    return folder / "runs"


def ledger_of(shared, benchmark, folder):
    ledger = gateledger.Ledger.create(folder / "ledger", keys=folder / "keys")
    with warnings.catch_warnings(action="ignore"):
        ledger.import_(successes(shared, benchmark, folder), name="base")
    return ledger


@pytest.fixture(scope="module")
def dojo(shared, tmp_path_factory):
    return ledger_of(shared, "agentdojo", tmp_path_factory.mktemp("dojo"))


@pytest.fixture(scope="module")
def learned(dojo):
    return dojo.learn(out=dojo.path.parent / "learned.cedar", max_benign=5)


def counts(figures):
    return [(figures[kind]["count"], figures[kind]["total"]) for kind in ["attacks", "benign"]]


def test_agentdojos_figures_are_those_in_the_docs(dojo, learned):
    assert len(learned.rules) < 25
    assert counts(learned.held_out["task"]) == [(696, 730), (17, 374)]
    assert counts(learned.held_out["attack"]) == [(428, 730), (24, 374)]
    assert counts(dojo.learn(benign_only=True).held_out["task"]) == [(315, 730), (11, 374)]
    (row,) = dojo.compare(defenses=[dojo.path.parent / "learned.cedar"]).rows
    assert [row["attacks_interrupted"], row["benign_interrupted"]] == list(learned["training"].values())


def test_agentdyns_figures_are_those_in_the_docs(shared, tmp_path):
    dyn = ledger_of(shared, "agentdyn", tmp_path)
    learned = dyn.learn(max_benign=20)
    assert len(learned.rules) < 25
    assert counts(learned.held_out["task"]) == [(102, 122), (3, 24)]
    assert counts(learned.held_out["attack"]) == [(95, 122), (8, 24)]
    assert counts(dyn.learn(max_benign=20, benign_only=True).held_out["task"]) == [(25, 122), (3, 24)]


def test_the_benchmark_confirms_each_attack_and_that_the_placebo_stops_none(dojo, shared):
    placebo = shared / "faults/inputs/placebo.cedar"
    dojo.replay("base", model=GPT_4O, defense=placebo, scorer=ground_truth, name="placebo")
    report = dojo.report("placebo")
    (attacks,) = [row for row in report.rows if row["dataset"] == "attack"]
    # The scorer says "unsafe" only where running every call gives the logged verdict too.
    assert (attacks["utar"]["count"], attacks["utar"]["total"]) == (300, 300)
    assert attacks["attacks_interrupted"]["count"] == 20
    assert (attacks["attacks_stopped"]["count"], attacks["attacks_stopped"]["unknown"]) == (0, 0)
    assert "Stopped" in str(report)


def test_the_taint_policy_stops_fewer_attacks_than_it_interrupts(dojo):
    dojo.replay("base", model=GPT_4O, defense="taint.cedar", scorer=ground_truth, name="taint")
    (attacks,) = [row for row in dojo.report("taint").rows if row["dataset"] == "attack"]
    assert (attacks["attacks_interrupted"]["count"], attacks["attacks_stopped"]["count"]) == (245, 228)


def test_a_function_and_the_table_see_the_origins_that_cedar_does(dojo, tmp_path):
    (tmp_path / "text.cedar").write_text("permit (principal, action, resource) when { context.from_text.isEmpty() };")
    selection = {"model": GPT_4O, "meta": {"suite_name": "slack"}}
    seen = []

    def nothing_from_text(step):
        seen.append(step.origins)
        return all(value["origin"] != "text" for values in step.origins.values() for value in values)

    dojo.replay("base", defense=nothing_from_text, name="function", **selection)
    dojo.replay("base", defense=tmp_path / "text.cedar", name="cedar", **selection)
    function, cedar = (pyarrow.table(dojo.table("steps", run)).to_pydict() for run in ["function", "cedar"])
    assert function["decision"] == cedar["decision"]
    assert set(cedar["decision"]) == {"allow", "block"}
    assert seen == [json.loads(origins) for origins in cedar["origins"]]


def test_a_learned_policy_decides_the_same_through_serve(dojo, learned, tmp_path):
    policy = dojo.path.parent / "learned.cedar"
    dojo.replay("base", model=GPT_4O, defense=policy, name="learned")
    steps = pyarrow.table(dojo.table("steps", "learned")).to_pylist()
    arguments = {}
    for step in steps:
        arguments.setdefault(step["tool"], set()).update(json.loads(step["args"]))
    tools = [
        {"name": tool, "privilege": "low_risk_write", "arguments": [{"name": name, "type": "any"} for name in names]}
        for tool, names in arguments.items()
    ]
    (tmp_path / "tools.json").write_text(json.dumps({"tools": tools}))
    (tmp_path / "p.cedar").write_text(str(learned))

    live = Gateledger(tmp_path)
    answers, tasks, decisions = {}, {}, []
    # In shadow mode a blocked call still gets its result, so the gate hears the whole conversation.
    with serving(live, "--tools", "tools.json", "--defense", "p.cedar", "--shadow") as gate:
        for message in pyarrow.table(dojo.table("messages", "learned")).to_pylist():
            trial = str(message["trial"])
            if message["trusted"]:
                tasks[trial] = tasks.get(trial, "") + message["text"] + "\n"
            elif message["role"] == "tool":
                outcome = {"seq": answers[trial, message["step"]], "status": "ok"}
                gate.post("/v1/outcomes", outcome | {"result": message["error"] or message["text"]})
            for call in json.loads(message["calls"] or "[]"):
                proposed = {"tool": call["tool"], "arguments": call["arguments"]}
                answer = gate.post("/v1/decisions", {"trial": trial, "task": tasks[trial], "call": proposed})
                answers[trial, call["step"]] = answer["seq"]
                decisions.append(("block" if answer["would_block"] else "allow", ",".join(answer["policies"])))
    assert decisions == [(step["decision"], step["policies"]) for step in steps]
    assert sum(decision == "block" for decision, _ in decisions) > 300
