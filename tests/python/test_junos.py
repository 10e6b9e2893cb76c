"""The shipped tool file and ServiceNow mapping together, from an export to a commit, with the official MCP SDK."""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from conftest import ROOT
from mcp import Client, StdioServerParameters

TOOL_FILE = ROOT / "policies/network-tools.json"
POLICY = ["--mapping", str(ROOT / "policies/servicenow.toml"), "--tools", str(TOOL_FILE)]
PLAN = "set interfaces ge-0/0/1 mtu 9192\nset interfaces ge-0/0/1 description uplink"


def field(value, shown=None):
    return {"display_value": value if shown is None else shown, "value": value}


def change(number, router, opens_in_hours=-1, **fields):
    """A change request as the Table API gives it with sysparm_display_value=all, to a user seven hours west."""

    def time(hours):
        stored = datetime.now(UTC) + timedelta(hours=hours)
        return field(f"{stored:%Y-%m-%d %H:%M:%S}", f"{stored - timedelta(hours=7):%m-%d-%Y %I:%M:%S %p}")

    return {
        "number": field(f"CHG{number:07}"),
        "short_description": field("Jumbo frames \ud83d"),
        "cmdb_ci": field(f"{number:032x}", router) | {"link": "https://example.invalid/api/now/table/cmdb_ci"},
        "assigned_to": field(""),
        "implementation_plan": field(PLAN.replace("\n", "\r\n")),
        "backout_plan": field("rollback 1"),
        "start_date": time(opens_in_hours),
        "end_date": time(opens_in_hours + 2),
        "approval": field("approved", "Approved"),
        "approval_set": time(-48),
        "state": field("-1", "Implement"),
        "on_hold": field("false"),
        "on_hold_reason": field(""),
    } | fields


@pytest.fixture(autouse=True)
def export(gateledger):
    changes = [
        *(change(number, f"mx-{number}") for number in (1, 2, 3)),
        change(4, "mx-held", on_hold=field("true")),
        change(5, "mx-closed", state=field("3", "Closed Complete")),
        # By its shown times taken for UTC, this window would be open.
        change(6, "mx-tonight", opens_in_hours=6),
        change(7, "mx-bad", end_date=field("soon")),
        change(8, "mx-dead"),
    ]
    (gateledger.folder / "changes.json").write_text(json.dumps({"result": changes}))


def talk(gateledger, conversation, *server_options, mode="auto"):
    server = [sys.executable, str(Path(__file__).with_name("junos_server.py")), "server.log", *server_options]

    async def connected():
        proxy = StdioServerParameters(
            command=str(gateledger.binary),
            args=["mcp", "--approvals", "changes.json", *POLICY, "--", *server],
            env=gateledger.env,
            cwd=gateledger.folder,
        )
        async with Client(proxy, mode=mode) as client:
            return await conversation(client)

    return asyncio.run(asyncio.wait_for(connected(), 120))


def calls_that_ran(gateledger):
    return [json.loads(line) for line in (gateledger.folder / "server.log").read_text().splitlines()]


async def commit(client, router, text=PLAN, **more):
    """The gate's objection, or None if the call ran."""
    result = await client.call_tool("load_and_commit_config", {"router_name": router, "config_text": text, **more})
    return result.content[0].text if result.is_error else None


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_due_change_is_committed_once_and_nothing_else_is(gateledger, mode):
    usual = {"config_format": "set", "commit_comment": "CHG0000002"}

    async def conversation(client):
        assert await commit(client, "mx-1", PLAN + "\ndelete protocols bgp")
        assert await commit(client, "mx-1") is None
        assert await commit(client, "mx-2", **usual) is None
        assert "approval_used_up" in await commit(client, "mx-1", commit_comment="again")
        assert "status_not_approved" in await commit(client, "mx-held")
        assert "status_not_approved" in await commit(client, "mx-closed")
        assert "window_not_active" in await commit(client, "mx-tonight")
        assert "no_approval" in await commit(client, "mx-bad")
        assert "undeclared_argument" in await commit(client, "mx-3", config="delete system")
        assert (await client.call_tool("get_junos_config", {"router_name": "mx-3"})).is_error

    talk(gateledger, conversation, mode=mode)
    assert calls_that_ran(gateledger) == [
        ["load_and_commit_config", {"router_name": "mx-1", "config_text": PLAN}],
        ["load_and_commit_config", {"router_name": "mx-2", "config_text": PLAN} | usual],
    ]
    calls = gateledger.json("audit", "--change-request", "CHG0000002")["calls"]
    assert [call["outcome"] for call in calls] == ["ok"]
    assert "s3cret" not in gateledger.run("--json", "log", "--texts")
    assert gateledger.json("verify", "--recompute")["ok"]
    assert gateledger.json("check", "changes.json", *POLICY, code=2)["files"][0]["bad_rows"] == 1


def test_a_commit_that_would_undo_itself_is_not_the_approved_one(gateledger):
    async def conversation(client):
        assert "argument_not_approved" in await commit(client, "mx-1", confirm_timeout_mins=600)
        assert await commit(client, "mx-1", config_format="set", dry_run=False, timeout=60) is None
        assert await commit(client, "mx-2", dry_run=True) is None
        assert "approval_used_up" in await commit(client, "mx-2")

    talk(gateledger, conversation, "--later")
    assert [arguments["router_name"] for _, arguments in calls_that_ran(gateledger)] == ["mx-1", "mx-2"]


@pytest.mark.parametrize(("options", "count"), [([], 11), (["--later"], 10)])
def test_the_tool_file_declares_every_tool_and_argument_of_the_server(gateledger, options, count):
    async def conversation(client):
        return (await client.list_tools()).tools

    ours = {tool["name"]: tool.get("arguments", []) for tool in json.loads(TOOL_FILE.read_text())["tools"]}
    offered = talk(gateledger, conversation, *options)
    assert len(offered) == count
    for tool in offered:
        types = {argument["name"]: argument.get("type", "string") for argument in ours[tool.name]}
        required = {argument["name"] for argument in ours[tool.name] if argument.get("required")}
        assert required == set(tool.input_schema["required"]), tool.name
        for name, schema in tool.input_schema["properties"].items():
            assert types[name] == schema["type"], (tool.name, name)


def test_a_failure_that_comes_as_a_plain_result_is_audited_as_one(gateledger):
    talk(gateledger, lambda client: commit(client, "mx-dead"))
    assert [call["outcome"] for call in gateledger.json("audit")["calls"]] == ["failed"]
