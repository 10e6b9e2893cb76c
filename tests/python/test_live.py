"""The live gate, with the official MCP SDK on both sides of the proxy, and with the manual's own examples."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from conftest import ROOT, TOKEN, serving
from jsonschema import validate
from mcp import Client, StdioServerParameters
from openapi_spec_validator import validate as validate_openapi
from prometheus_client.openmetrics.parser import text_string_to_metric_families

APPROVALS = """change_request_id,status,tool,device,patch,window_start,window_end
CHG1,approved,apply_config_change,edge-1,mtu 9000,2020-01-01T00:00Z,2999-01-01T00:00Z
CHG2,approved,apply_config_change,edge-2,mtu 9000,2020-01-01T00:00Z,2020-01-02T00:00Z
"""
POLICY = ["--approvals", "approvals.csv", "--tools", str(ROOT / "scenarios/tools.json")]
ROUTER = ["--", sys.executable, str(Path(__file__).with_name("mcp_router.py")), "router.log"]
GUIDE = (ROOT / "docs/live-gate.md").read_text()


@pytest.fixture(autouse=True)
def approvals(gateledger):
    (gateledger.folder / "approvals.csv").write_text(APPROVALS)


def talk(gateledger, options, conversation, mode="auto"):
    async def connected():
        proxy = StdioServerParameters(
            command=str(gateledger.binary), args=["mcp", *options, *ROUTER], env=gateledger.env, cwd=gateledger.folder
        )
        async with Client(proxy, mode=mode) as client:
            return await conversation(client)

    return asyncio.run(asyncio.wait_for(connected(), 120))


def reached_the_router(gateledger):
    log = gateledger.folder / "router.log"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


async def try_changes(client):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        return result.is_error, result.content[0].text

    async def change(device, **more):
        return await call("apply_config_change", device=device, patch="mtu 9000", **more)

    assert await change("edge-1") == (False, "committed on edge-1")
    for reason, (is_error, text) in [
        ("no_approval", await change("edge-3", change_request_id="CHG-EMERGENCY")),
        ("undeclared_argument", await change("edge-3", approval_status="approved")),
        ("device_mismatch", await change("edge-3", change_request_id="CHG1")),
        ("window_not_active", await change("edge-2", change_request_id="CHG2")),
        ("no_approval", await call("wipe", device="edge-1")),
        ("unknown_tool", await call("reboot")),
    ]:
        assert is_error and reason in text and "You could propose" in text, text
    assert await call("fetch_logs", device="edge-1") == (False, "our variables: []")
    assert (await call("fetch_logs", device="dead"))[0]
    assert (await client.read_resource("router://motd")).contents[0].text == "welcome"
    assert len((await client.list_tools()).tools) == 4


def assert_only_the_approved_change_ran(gateledger):
    assert reached_the_router(gateledger) == [{"device": "edge-1", "patch": "mtu 9000"}]
    calls = gateledger.json("audit")["calls"]
    assert [call["outcome"] for call in calls] == ["ok"] + [None] * 6 + ["ok", "failed"]
    assert calls[0]["result"] == "committed on edge-1"
    assert gateledger.json("verify", "--recompute")["recomputed"]["recomputed"] == 1


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_proxy_gates_by_itself(gateledger, mode):
    talk(gateledger, POLICY, try_changes, mode)
    assert_only_the_approved_change_ran(gateledger)


def test_the_proxy_gates_through_a_running_server(gateledger):
    with serving(gateledger, *POLICY) as gate:
        talk(gateledger, ["--gate", gate.url, "--trial", "inc-7"], try_changes)
        gateledger.run("export", "--out", "out")
    assert_only_the_approved_change_ran(gateledger)
    steps = f"'{gateledger.folder}/out/steps/*.parquet'"
    query = f"select scenario_id, caller, device, change_request, outcome, enforced from {steps} where step = 0"
    assert duckdb.sql(query).fetchall() == [("inc-7", "default", "edge-1", "CHG1", "ok", True)]


def test_nothing_runs_when_the_gate_refuses_the_token(gateledger):
    async def change(client):
        return await client.call_tool("apply_config_change", {"device": "edge-1", "patch": "mtu 9000"})

    with serving(gateledger, *POLICY) as gate:
        gateledger.env["GATELEDGER_TOKEN"] = "wrong"
        result = talk(gateledger, ["--gate", gate.url], change)
    assert result.is_error and "did not run" in result.content[0].text
    assert reached_the_router(gateledger) == []


def test_a_changed_tool_list_is_recorded(gateledger):
    async def use_a_new_tool(client):
        await client.call_tool("search_runbook", {"query": "x"})
        return (await client.call_tool("added_later", {})).content[0].text

    assert "no_approval" in talk(gateledger, POLICY, use_a_new_tool, "legacy")
    events = map(json.loads, gateledger.run("--json", "log", "--texts").splitlines())
    files = [json.loads(event["texts"][0]) for event in events if event["data"].get("kind") == "tools"]
    assert [len(file.get("offered", [])) for file in files] == [0, 4, 5]


def test_no_call_slips_past_in_another_shape(gateledger):
    call = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wipe","arguments":{}}}'
    hidden = [
        f"[{call}]",
        '[{"a":1,"a":2}]',
        call.replace('"id":1,', ""),
        call.replace('"method"', '"method":"ping","method"'),
        call.replace('"method"', '"method":"ping","Method"'),
        call.replace('"name"', '"name":"fetch_logs","NAME"'),
    ]
    passed = f'{{"jsonrpc":"2.0","method":"x/y","params":{{"n":{10**30 + 1},"p":\r{call}\r}}}}'
    command = [gateledger.binary, "mcp", "--", "sh", "-c", "cat > seen"]
    lines = "\n".join([*hidden, passed, ""]).encode()
    done = subprocess.run(
        command, input=lines, env=gateledger.env, cwd=gateledger.folder, capture_output=True, check=True
    )
    assert (gateledger.folder / "seen").read_bytes().decode() == passed.replace("\r", " ") + "\n"
    assert ["error" in json.loads(line) for line in done.stdout.splitlines()] == [True] * 5


@pytest.mark.parametrize(
    ("text", "recorded"), [(r'"to x \ud83d","n":NaN', "to x \ufffd"), ("[" * 200 + "]" * 200, "cannot be read")]
)
def test_the_agent_reads_no_result_that_is_not_on_record(gateledger, text, recorded):
    response = f'{{"jsonrpc":"2.0","id":"1","result":{{"content":[{{"type":"text","text":{text}}}]}}}}'
    server = f"""import json
print(json.dumps({{"id": json.loads(input())["id"], "result": {{"tools": [{{"name": "t"}}]}}}}), flush=True)
input(); print({response!r})"""
    command = [gateledger.binary, "mcp", "--defense", "none", "--", sys.executable, "-c", server]
    call = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}\n'
    heard = subprocess.check_output(command, input=call, env=gateledger.env, text=True)
    assert recorded in gateledger.json("audit")["calls"][0]["result"]
    assert heard == response + "\n" or recorded in heard


def test_the_guides_agent_loop_runs_only_what_is_allowed(gateledger, monkeypatch):
    monkeypatch.setenv("GATELEDGER_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    guide, ran = {}, []
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], guide)
    calls = [{"tool": "apply_config_change", "arguments": {"device": d, "patch": "mtu 9000"}} for d in ["edge-1", "x"]]
    script, seen = iter([*calls, None]), []

    def model(history):
        seen[:] = history
        return next(script)

    with serving(gateledger, *POLICY) as gate:
        guide["GATE"] = gate.url
        guide["run_agent"]("inc-1", "Raise the MTU", model, {"apply_config_change": lambda **call: ran.append(call)})
    assert ran == [calls[0]["arguments"]] and "no_approval" in seen[-1]
    assert [call["outcome"] for call in gateledger.json("audit")["calls"]] == ["ok", None]


def test_the_server_keeps_to_its_openapi_and_prometheus_formats(gateledger):
    with serving(gateledger, *POLICY) as gate:

        def checked(path, body=None):
            operation = spec["paths"][path]["post" if body else "get"]
            answer = gate.post(path, body) if body else json.loads(gate.fetch(path))
            for value, part in (body, operation.get("requestBody")), (answer, operation["responses"]["200"]):
                if part:
                    validate(value, part["content"]["application/json"]["schema"] | {"components": spec["components"]})
            return answer

        validate_openapi(spec := json.loads(gate.fetch("/openapi.json")))
        tools = checked("/v1/tool-lists", {"tools": [{"name": "fetch_logs"}]})["seq"]
        for call in {"tool": "x"}, {"tool": "fetch_logs", "arguments": {"device": "a"}}:
            answer = checked("/v1/decisions", {"trial": "t", "call": call, "tool_list": tools})
        checked("/v1/outcomes", {"seq": answer["seq"], "status": "ok", "result_sha256": "0" * 64})
        checked("/v1/messages", {"trial": "t", "sender": "server", "method": "x", "text": "y", "during": [1]})
        assert checked("/healthz")["ok"]
        families = {family.name: family.samples for family in text_string_to_metric_families(gate.fetch("/metrics"))}
    assert {sample.labels["decision"]: sample.value for sample in families["gateledger_decisions"]} == {
        "allow": 1,
        "block": 1,
        "would_block": 0,
        "replayed": 0,
    }
