"""The official MCP SDK on both sides of the proxy, under each revision, with calls that do not end at once."""

import asyncio
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import pytest
from conftest import ROOT, serving
from mcp import Client, StdioServerParameters
from mcp.client.extension import ClientExtension, ResultClaim
from mcp.types import CallToolResult, ElicitResult, Request, Result
from mcp_over_http import listening, upstream
from pydantic import TypeAdapter

APPROVALS = """change_request_id,status,tool,device,patch,window_start,window_end,max_uses
CHG1,approved,apply_config_change,edge-1,mtu 9000,2020-01-01T00:00Z,2999-01-01T00:00Z,1
"""
RULES = """
permit (principal, action == Action::"open_port", resource);
@id("no-ssh") forbid (principal, action, resource) when { context.input has port && context.input.port == 22 };
@id("tainted") forbid (principal, action, resource) when { context.tainted.contains("device") };
"""
SERVER = ["--", sys.executable, str(Path(__file__).with_name("mcp_slow_router.py")), "router.log"]
MODES = {"2025-11-25": "legacy", "2026-07-28": "auto"}


async def ask(session, method, **params):
    request = Request[dict[str, Any], str](method=method, params=params)
    return await session.send_request(request, TypeAdapter(dict[str, Any]))


class Task(Result):
    result_type: Literal["task"]
    task_id: str


class Tasks(ClientExtension):
    identifier = "io.modelcontextprotocol/tasks"

    def claims(self):
        async def resolve(task, context):
            state = await ask(context.session, "tasks/get", taskId=task.task_id)
            return CallToolResult.model_validate(state["result"])

        return [ResultClaim(result_type="task", model=Task, resolve=resolve)]


async def fetch_logs_as_a_task(client, revision):
    if revision == "2026-07-28":
        return await client.call_tool("fetch_logs", {"device": "edge-2"})
    begun = await ask(client.session, "tools/call", name="fetch_logs", arguments={"device": "edge-2"}, task={})
    task = begun["task"]["taskId"]
    assert (await ask(client.session, "tasks/get", taskId=task))["status"] == "completed"
    return CallToolResult.model_validate(await ask(client.session, "tasks/result", taskId=task))


async def converse(proxy, revision):
    """Gives the text of each result that the agent saw."""

    async def confirm(_context, question):
        seen.append(question.message)
        return ElicitResult(action="accept", content={"sure": True})

    async def call(tool, **arguments):
        seen.append((await client.call_tool(tool, arguments)).content[0].text)

    seen = []
    async with Client(proxy, mode=MODES[revision], elicitation_callback=confirm, extensions=[Tasks()]) as client:
        assert client.protocol_version == revision
        await call("apply_config_change", device="edge-1", patch="mtu 9000")
        await call("apply_config_change", device="edge-1", patch="mtu 9000")
        seen.append((await fetch_logs_as_a_task(client, revision)).content[0].text)
        await call("fetch_logs", device="core-9")
        await call("open_port", port="22")
        await call("open_port", port=443)
    return seen


@pytest.mark.parametrize(
    ("client", "server", "own_gate"),
    [
        ("stdio", "stdio", True),
        ("stdio", "stdio", False),
        ("stdio", "http", True),
        ("http", "stdio", True),
        ("http", "http", False),
    ],
)
@pytest.mark.parametrize("revision", MODES)
def test_the_ledger_has_all_that_the_agent_saw_and_only_allowed_calls_ran(
    gateledger, revision, client, server, own_gate
):
    (gateledger.folder / "approvals.csv").write_text(APPROVALS)
    (gateledger.folder / "p.cedar").write_text((ROOT / "policies/policy-gate.cedar").read_text() + RULES)
    options = ["--approvals", "approvals.csv", "--tools", str(ROOT / "scenarios/tools.json"), "--defense", "p.cedar"]
    with ExitStack() as stack:
        if not own_gate:
            options = ["--gate", stack.enter_context(serving(gateledger, *options)).url]
        behind = SERVER
        if server == "http":
            behind = ["--upstream", stack.enter_context(upstream(gateledger, "mcp_slow_router.py"))[0]]
        arguments = ["--trial", "t", *options, *behind]
        if client == "http":
            proxy = stack.enter_context(listening(gateledger, *arguments))
        else:
            proxy = StdioServerParameters(
                command=str(gateledger.binary), args=["mcp", *arguments], env=gateledger.env, cwd=gateledger.folder
            )
        seen = asyncio.run(asyncio.wait_for(converse(proxy, revision), 120))

    question, committed, second_change, logs, tainted, port_as_text, opened = seen
    assert "blocked" in second_change and "tainted" in tainted and "argument_of_wrong_type" in port_as_text
    ran = [json.loads(line) for line in (gateledger.folder / "router.log").read_text().splitlines()]
    assert ran == [{"changed": "edge-1", "sure": True}, {"read": "edge-2"}, {"opened": 443}]

    results = [call["result"] for call in gateledger.json("audit")["calls"] if call["outcome"] == "ok"]
    assert results == [committed, logs, opened]
    story = gateledger.run("show", "t")
    assert question == "Really change edge-1?" and question in story and '{"sure":true}' in story
    assert gateledger.json("verify", "--recompute")["recomputed"]["recomputed"] == 1
