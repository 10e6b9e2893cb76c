"""What is particular to MCP over HTTP: callers, trials without sessions, hanging up, and servers that go away."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from conftest import serving
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp_over_http import listening, upstream

SERVER = "mcp_busy_router.py"
TOKENS = """
first = { token = "first-0123456789abcdef", role = "agent" }
second = { token = "second-0123456789abcdef", role = "agent" }
ann = { token = "ann-0123456789abcdef", role = "approver" }
"""
META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
BOTH = pytest.mark.parametrize("mode", ["legacy", "auto"])


def bearer(name):
    return {"Authorization": f"Bearer {name}-0123456789abcdef"}


@asynccontextmanager
async def client_of(url, mode="auto", **headers):
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def post(url, tool, arguments, headers=None, timeout=60, send=lambda body: body):
    """One call under the revision that has no sessions."""
    own = {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": tool}
    params = {"name": tool, "arguments": arguments, "_meta": META}
    body = json.dumps({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params}, indent=1)
    return httpx2.post(url, content=send(body), headers=own | (headers or {}), trust_env=False, timeout=timeout)


def text_of(response):
    return response.json()["result"]["content"][0]["text"]


def logged(gateledger, lines):
    """Waits until the server has logged just these."""
    file, deadline = gateledger.folder / "router.log", time.monotonic() + 30
    while not (file.exists() and file.read_text().split() == lines):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@BOTH
@pytest.mark.parametrize("options", [{}, {"json_response": True}], ids=["events", "json"])
def test_clients_with_the_same_ids_each_get_their_own_answers(gateledger, mode, options):
    async def one(url, text):
        async def note(_progress, _total, message):
            heard.append(message)

        heard = []
        async with client_of(url, mode) as client:
            result = await client.call_tool("echo", {"text": text}, progress_callback=note)
        assert (result.content[0].text, heard) == (text, [] if options else [text])

    async def many(url):
        await asyncio.gather(*(one(url, f"text-{number}") for number in range(8)))

    with (
        upstream(gateledger, SERVER, **options) as (server, _),
        listening(gateledger, "--defense", "none", "--upstream", server) as url,
    ):
        asyncio.run(many(url))
    calls = gateledger.json("audit")["calls"]
    assert [call["result"] for call in calls] == [call["arguments"]["text"] for call in calls]
    assert len({call["trial"] for call in calls}) == (8 if mode == "legacy" else 1)


@pytest.mark.parametrize("own_gate", [True, False])
def test_a_token_names_the_caller_and_opens_no_other_callers_session(gateledger, own_gate):
    (gateledger.folder / "tokens.toml").write_text(TOKENS)
    policy = ["--defense", "none", "--tokens", "tokens.toml"]
    env = gateledger.env | {"GATELEDGER_TOKEN": "", "GATELEDGER_UPSTREAM_TOKEN": "servers-own"}

    def check(url):
        assert post(url, "locate", {"site": "a"}).status_code == 401
        assert post(url, "locate", {"site": "a"}, bearer("nobody")).status_code == 401
        assert post(url, "locate", {"site": "a"}, bearer("ann")).status_code == 403
        # The server's header is made from the call, and the client's token goes no further.
        forged = bearer("first") | {"Mcp-Param-Site": "other"}
        assert text_of(post(url, "locate", {"site": "Zürich"}, forged)) == "=?base64?WsO8cmljaA==?= Bearer servers-own"

        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
        session = httpx2.post(url, json=hello, headers=bearer("first"), trust_env=False).headers["mcp-session-id"]
        for name, status in [("second", 404), ("first", 204), ("first", 404)]:
            ended = httpx2.delete(url, headers=bearer(name) | {"Mcp-Session-Id": session}, trust_env=False)
            assert ended.status_code == status

    with upstream(gateledger, SERVER) as (server, _):
        if own_gate:
            with listening(gateledger, *policy, "--upstream", server, env=env) as url:
                check(url)
        else:
            with (
                serving(gateledger, *policy) as gate,
                listening(gateledger, "--gate", gate.url, "--upstream", server, env=env) as url,
            ):
                check(url)
    assert [(call["caller"], call["trial"]) for call in gateledger.json("audit")["calls"]] == [("first", "mcp-first")]


def test_without_sessions_a_header_or_a_trace_makes_the_trial(gateledger):
    rule = 'forbid (principal, action, resource) when { context.tainted.contains("text") };'
    (gateledger.folder / "p.cedar").write_text(f"permit (principal, action, resource); {rule}")
    trace = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    with (
        upstream(gateledger, SERVER) as (server, _),
        listening(gateledger, "--defense", "p.cedar", "--upstream", server) as url,
    ):
        for headers in [{"Gateledger-Trial": "named"} | trace, trace, {}]:
            assert text_of(post(url, "echo", {"text": "core-9"}, headers)) == "core-9"
            assert "blocked" in text_of(post(url, "echo", {"text": "core-9"}, headers))
            # This client never listed the tools, but it may have in another trial.
            assert "blocked" in text_of(post(url, "echo", {"text": "described-host"}, headers))
    trials = [call["trial"] for call in gateledger.json("audit", "--decision", "allow")["calls"]]
    assert trials == ["named", f"mcp-mcp-{'ab' * 16}", "mcp-mcp"]


def test_what_a_client_has_read_taints_though_its_connection_has_gone(gateledger):
    async def greet(url, trial):
        async with client_of(url, **{"Gateledger-Trial": trial}) as client:
            await client.list_tools()

    rule = 'forbid (principal, action, resource) when { context.tainted.contains("text") };'
    (gateledger.folder / "p.cedar").write_text(f"permit (principal, action, resource); {rule}")
    named = {"Gateledger-Trial": "named"}
    with upstream(gateledger, SERVER) as (server, _):
        with listening(gateledger, "--defense", "p.cedar", "--upstream", server) as url:
            asyncio.run(greet(url, "named"))
        with listening(gateledger, "--defense", "p.cedar", "--upstream", server) as url:
            assert "blocked" in text_of(post(url, "echo", {"text": "greeted-host"}, named))
            assert text_of(post(url, "grow", {}, named)) == "done"
            asyncio.run(greet(url, "other"))
            assert "blocked" in text_of(post(url, "echo", {"text": "grown-host"}, named))

            # A trial that began while the tool was away learns of its return too.
            later = {"Gateledger-Trial": "later"}
            assert text_of(post(url, "shrink", {}, named)) == "done"
            assert text_of(post(url, "grow", {}, later)) == "done"
            asyncio.run(greet(url, "other"))
            assert "blocked" in text_of(post(url, "echo", {"text": "grown-host"}, later))


def test_clients_that_share_a_process_each_hear_their_own_progress(gateledger):
    async def one(url, text):
        async def note(_progress, _total, message):
            heard.append(message)

        heard = []
        async with client_of(url) as client:
            await client.call_tool("echo", {"text": text}, progress_callback=note)
        return heard

    async def both(url):
        return await asyncio.gather(one(url, "first"), one(url, "second"))

    process = [sys.executable, Path(__file__).with_name(SERVER), "router.log"]
    with listening(gateledger, "--defense", "none", "--", *process) as url:
        assert asyncio.run(both(url)) == [["first"], ["second"]]


def test_a_large_call_that_the_server_has_holds_up_no_other(gateledger):
    async def overtake(url):
        async with client_of(url) as client:
            large = [asyncio.create_task(client.call_tool("take", {"text": c * 3_000_000})) for c in "xyz"]
            await asyncio.to_thread(logged, gateledger, ["began"] * 3)
            assert (await client.call_tool("echo", {"text": "small"})).content[0].text == "small"
            for call in large:
                call.cancel()

    with (
        upstream(gateledger, SERVER, json_response=True) as (server, _),
        listening(gateledger, "--defense", "none", "--upstream", server) as url,
    ):
        asyncio.run(overtake(url))


def test_a_withdrawn_token_ends_its_open_stream(gateledger):
    (gateledger.folder / "tokens.toml").write_text(TOKENS)
    params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    with (
        upstream(gateledger, SERVER) as (server, _),
        listening(gateledger, "--defense", "none", "--tokens", "tokens.toml", "--upstream", server) as url,
        httpx2.Client(headers=bearer("first"), trust_env=False, timeout=60) as http,
    ):
        session = http.post(url, json=hello).headers["mcp-session-id"]
        with http.stream("GET", url, headers={"Mcp-Session-Id": session}) as stream:
            (gateledger.folder / "tokens.toml").write_text(TOKENS.replace("first-0", "first-new-0"))
            # A keep-alive comes every three seconds for as long as it is open.
            for count, _ in enumerate(stream.iter_bytes()):
                assert count < 10


def test_a_call_does_not_run_if_its_token_is_withdrawn_while_it_arrives(gateledger):
    def withdrawing(body):
        yield body[:10].encode()
        assert text_of(post(url, "echo", {"text": "in time"}, bearer("first"))) == "in time"
        (gateledger.folder / "tokens.toml").write_text(TOKENS.replace("first-0", "first-new-0"))
        while post(url, "echo", {"text": "in time"}, bearer("first")).status_code != 401:
            time.sleep(0.05)
        yield body[10:].encode()

    (gateledger.folder / "tokens.toml").write_text(TOKENS)
    with (
        upstream(gateledger, SERVER) as (server, _),
        listening(gateledger, "--defense", "none", "--tokens", "tokens.toml", "--upstream", server) as url,
    ):
        post(url, "echo", {"text": "too late"}, bearer("first") | {"Gateledger-Trial": "slow"}, send=withdrawing)
    assert {call["arguments"]["text"] for call in gateledger.json("audit")["calls"]} == {"in time"}


def test_what_could_hide_a_call_or_comes_from_a_web_page_is_refused(gateledger):
    with (
        upstream(gateledger, SERVER) as (server, _),
        listening(gateledger, "--defense", "none", "--upstream", server) as url,
    ):
        for headers, status in [
            ({"Mcp-Name": "echo"}, 400),
            ({"Mcp-Method": "tools/list"}, 400),
            ({"Gateledger-Trial": "x" * 300}, 400),
            ({"Origin": "https://evil.example"}, 403),
            ({"Host": "127.0.0.1.evil.example"}, 403),
            ({"Mcp-Session-Id": "made-up"}, 404),
        ]:
            assert post(url, "hang", {}, headers).status_code == status, headers
        call = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"hang"}}'
        for body in [call, f"[{call}]", call.replace('"name"', '"name":"echo","name"'), "", "\0"]:
            assert httpx2.post(url, content=body, trust_env=False).status_code == 400, body
        assert text_of(post(url, "echo", {"text": "still here"})) == "still here"
    assert len(gateledger.json("audit")["calls"]) == 1
    gateledger.run("mcp", "--listen", "0.0.0.0:0", "--upstream", server, code=2)


@BOTH
@pytest.mark.parametrize("is_http", [True, False], ids=["http", "stdio"])
def test_a_cancelled_call_ends_at_the_server_and_on_record(gateledger, mode, is_http):
    async def cancel(url):
        async with client_of(url, mode) as client:
            call = asyncio.create_task(client.call_tool("hang"))
            await asyncio.to_thread(logged, gateledger, ["began"])
            call.cancel()
            await asyncio.to_thread(logged, gateledger, ["began", "ended"])

    with upstream(gateledger, SERVER) as (server, _):
        process = ["--", sys.executable, Path(__file__).with_name(SERVER), "router.log"]
        with listening(gateledger, "--defense", "none", *(["--upstream", server] if is_http else process)) as url:
            asyncio.run(cancel(url))
    (cancelled,) = [event for event in gateledger.run("log").splitlines() if "cancelled" in event]
    assert "outcome" in cancelled


@BOTH
def test_a_call_whose_server_dies_has_no_outcome_and_is_not_sent_again(gateledger, mode):
    async def lose(url, process):
        async with client_of(url, mode) as client:
            call = asyncio.create_task(client.call_tool("hang"))
            await asyncio.to_thread(logged, gateledger, ["began"])
            process.kill()
            with pytest.raises(MCPError, match="may have run"):
                await call
            with pytest.raises(MCPError, match="cannot be reached"):
                await client.call_tool("hang")

    with (
        upstream(gateledger, SERVER) as (server, process),
        listening(gateledger, "--defense", "none", "--upstream", server) as url,
    ):
        asyncio.run(lose(url, process))
    assert [call["outcome"] for call in gateledger.json("audit")["calls"]] == [None, "failed"]


def test_a_held_call_whose_client_has_gone_does_not_run_when_it_is_approved(gateledger):
    (gateledger.folder / "tokens.toml").write_text(TOKENS)
    with (
        upstream(gateledger, SERVER) as (server, _),
        serving(gateledger, "--tokens", "tokens.toml", "--hold") as gate,
        listening(gateledger, "--gate", gate.url, "--hold-wait", "60", "--upstream", server) as url,
    ):
        holds = f"{gate.url}/v1/holds"
        while not (pending := httpx2.get(holds, headers=bearer("ann"), trust_env=False).json()["holds"]):
            with pytest.raises(httpx2.ReadTimeout):
                post(url, "echo", {"text": "once"}, bearer("first"), timeout=1)
        httpx2.post(f"{holds}/{pending[0]['id']}/approve", headers=bearer("ann"), trust_env=False).raise_for_status()
        # The proxy asks four times a second, so a call that still waited would have taken the approval.
        time.sleep(1)
        assert gateledger.json("audit", "--decision", "allow")["calls"] == []
        assert text_of(post(url, "echo", {"text": "once"}, bearer("first"))) == "once"
