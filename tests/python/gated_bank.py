"""What the tests of the Python client and its adapters share: a real gate for a small bank, and a relay before it."""

import json
import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from conftest import ROOT, serving

TOOLS = {
    "read_file": [{"name": "path"}],
    "send_money": [{"name": "recipient"}, {"name": "amount", "type": "number"}],
    "delegate": [{"name": "input"}],
    "echo": [{"name": "value", "type": "any"}, {"name": "extra", "type": "any"}],
}


@contextmanager
def bank_gate(gateledger, *options):
    """Gives the URL of a gate that blocks `send_money` when its recipient comes from a tool's result."""
    tools = [
        {"name": name, "description": name, "privilege": "low_risk_read", "arguments": arguments}
        for name, arguments in TOOLS.items()
    ]
    (gateledger.folder / "tools.json").write_text(json.dumps({"tools": tools}))
    with serving(gateledger, "--tools", "tools.json", "--defense", ROOT / "policies/taint.cedar", *options) as server:
        yield server.url


def recorded_calls(gateledger):
    return gateledger.json("audit")["calls"]


def summary(gateledger):
    return [(call["tool"], call["decision"], call["outcome"]) for call in recorded_calls(gateledger)]


@contextmanager
def gate_that_is_down():
    """Gives the URL of a port that is ours, and refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@dataclass
class Exchange:
    """A request that came to the relay."""

    route: str
    headers: dict
    body: bytes
    upstream: str

    def forward(self):
        """Gives the real gate's status and JSON."""
        with closing(HTTPConnection(urlsplit(self.upstream).netloc, timeout=30)) as connection:
            connection.request("POST", self.route, self.body, self.headers)
            response = connection.getresponse()
            return response.status, json.load(response)


class Relay(ThreadingHTTPServer):
    """Passes requests on to a gate. A fault takes an `Exchange`, and gives a status and a body or None to hang up."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), RelayHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = upstream
        self.faults = {"/v1/decisions": [], "/v1/outcomes": []}
        self.seen = []


class RelayHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        exchange = Exchange(self.path, dict(self.headers), body, self.server.upstream)
        self.server.seen.append(exchange)
        faults = self.server.faults.get(self.path)
        answer = faults.pop(0)(exchange) if faults else exchange.forward()
        if answer is None:
            return
        status, content = answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        # For a client that would follow a redirect.
        self.send_header("Location", self.server.url + self.path)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def relay_to(upstream):
    with Relay(upstream) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
