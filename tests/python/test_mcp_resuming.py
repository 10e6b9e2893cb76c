"""An MCP server over HTTP may hang up on a stream, and have the proxy come back for the rest."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

import pytest

TOOL = {"name": "read", "inputSchema": {"type": "object"}}
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [TOOL]},
}


class HangingUp(BaseHTTPRequestHandler):
    """Answers a call only when asked again, and ends its own stream after each notice."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "id" not in message:
            self.send_response(202)
            self.end_headers()
        elif message["method"] == "tools/call":
            self.server.calls.put(message["id"])
            self.send_event(f"call:{message['id']}", None, retry=message["params"]["arguments"]["retry"])
        else:
            self.send_event("other", {"id": message["id"], "result": RESULTS[message["method"]]})

    def do_GET(self):
        stream, last = self.headers.get("Last-Event-ID", "own:0").split(":")
        if stream == "call":
            self.server.resumed.append(last)
            self.send_event("end", {"id": int(last), "result": {"content": [{"type": "text", "text": "up"}]}})
        elif int(last) < 2:
            notice = {"method": "notifications/message", "params": {"level": "info", "data": f"after {last}"}}
            self.send_event(f"own:{int(last) + 1}", notice)
        else:
            self.send_error(405)

    def send_event(self, event_id, message, retry=100):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Mcp-Session-Id", "one")
        self.end_headers()
        data = json.dumps({"jsonrpc": "2.0"} | message) if message else ""
        self.wfile.write(f"id: {event_id}\nretry: {retry}\ndata: {data}\n\n".encode())


class Session:
    def __init__(self, proxy, server):
        self.proxy, self.server, self.notices = proxy, server, []

    def send(self, method, params, **more):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | more), file=self.proxy.stdin)
        self.proxy.stdin.flush()

    def read(self):
        message = json.loads(self.proxy.stdout.readline())
        if message.get("method") == "notifications/message":
            self.notices.append(message["params"]["data"])
        return message

    def ask(self, request_id, method, params):
        self.send(method, params, id=request_id)
        while (message := self.read()).get("id") != request_id:
            pass
        return message["result"]


@pytest.fixture
def session(gateledger):
    tools = {"tools": [{"name": "read", "privilege": "low_risk_read"}]}
    (gateledger.folder / "tools.json").write_text(json.dumps(tools))
    with ThreadingHTTPServer(("127.0.0.1", 0), HangingUp) as server:
        server.calls, server.resumed = Queue(), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        command = [gateledger.binary, "mcp", "--tools", "tools.json", "--upstream", url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=gateledger.env, cwd=gateledger.folder, **pipes) as proxy:
            session = Session(proxy, server)
            client = {"name": "c", "version": "1"}
            session.ask(1, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
            session.send("notifications/initialized", {})
            session.ask(2, "tools/list", {})
            yield session
        server.shutdown()


def call(retry):
    return {"name": "read", "arguments": {"retry": retry}}


def test_a_result_is_fetched_and_its_call_is_not_sent_again(session, gateledger):
    assert session.ask(3, "tools/call", call(retry=100))["content"][0]["text"] == "up"
    assert session.server.calls.qsize() == 1
    assert [row["outcome"] for row in gateledger.json("audit")["calls"]] == ["ok"]


def test_the_result_of_a_cancelled_call_is_not_fetched(session):
    session.send("tools/call", call(retry=1500), id=3)
    session.server.calls.get(timeout=30)
    session.send("notifications/cancelled", {"requestId": 3})
    # This one is fetched later than the cancelled one would have been.
    session.ask(4, "tools/call", call(retry=2000))
    assert session.server.resumed == [str(session.server.calls.get(timeout=30))]


def test_the_servers_own_stream_is_opened_again_where_it_ended(session):
    while len(session.notices) < 2:
        session.read()
    assert session.notices == ["after 0", "after 1"]
