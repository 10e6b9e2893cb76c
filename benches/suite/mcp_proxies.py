"""The time that a proxy adds to a tool call over HTTP: ours, `mcp-proxy` and IBM's ContextForge."""

import json
import os
import secrets
import socket
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any

from .measure import Ledger

COLUMNS = ["Proxy", "Server over", "p50", "p99", "The server alone", "Added"]
# Each needs its own version of the MCP SDK, and so its own environment.
PEERS = {"mcp-proxy": "0.13.0", "mcp-contextforge-gateway": "1.0.7.post20260921"}
SERVER = [sys.executable, str(Path(__file__).with_name("echo_server.py"))]
ROUNDS, CALLS_A_ROUND = 5, 100

Json = dict[str, Any]


class Client:
    """As thin as can be, under revision 2025-11-25, which all of them speak."""

    def __init__(self) -> None:
        self._ids = count(1)
        client = {"name": "bench", "version": "1"}
        self._ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self._send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        (self._tool,) = (tool["name"] for tool in self._ask("tools/list", {})["tools"])

    def time_a_call(self) -> float:
        text = secrets.token_hex(8)
        start = time.perf_counter()
        result = self._ask("tools/call", {"name": self._tool, "arguments": {"text": text}})
        seconds = time.perf_counter() - start
        if result["content"][0]["text"] != text:
            raise SystemExit(f"a call did not go through: {result}")
        return seconds

    def _ask(self, method: str, params: Json) -> Any:
        answer = self._send({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params})
        return json.loads(answer.rpartition(b"data: ")[2])["result"]

    def _send(self, message: Json) -> bytes:
        raise NotImplementedError


class StdioClient(Client):
    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        assert server.stdin and server.stdout
        self._input, self._output = server.stdin, server.stdout
        super().__init__()

    def _send(self, message: Json) -> bytes:
        self._input.write(json.dumps(message).encode() + b"\n")
        self._input.flush()
        return self._output.readline() if "id" in message else b""


class HttpClient(Client):
    def __init__(self, port: int, token: str = "", path: str = "/mcp") -> None:
        self._path, self._connection = path, HTTPConnection("127.0.0.1", port)
        self._headers = {"Accept": "application/json, text/event-stream", "Mcp-Protocol-Version": "2025-11-25"}
        self._headers |= {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        super().__init__()

    def reconnect(self) -> None:
        """A server closes a connection that has been idle while the others were timed."""
        self._connection.close()
        self.time_a_call()

    def _send(self, message: Json) -> bytes:
        self._connection.request("POST", self._path, json.dumps(message).encode(), self._headers)
        response = self._connection.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            self._headers["Mcp-Session-Id"] = session
        return response.read()


class Processes(ExitStack):
    """Servers on loopback, which end with the `with` block."""

    def start(self, command: Sequence[object], **options: Any) -> subprocess.Popen[bytes]:
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **options))
        self.callback(process.terminate)
        return process

    def listen(self, command: Sequence[object], **options: Any) -> int:
        """Starts a command with a free port in place of PORT, and gives that once it listens."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port: int = free.getsockname()[1]
        words = [str(word).replace("PORT", str(port)) for word in command]
        process = self.start(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
        while process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return port
            time.sleep(0.1)
        raise SystemExit(f"{words} has ended")


def installed(package: str, target: Path) -> Path:
    """The folder of a peer's programs."""
    programs = target / "peers" / package / "bin"
    if not programs.exists():
        venv.create(programs.parent, with_pip=True)
    subprocess.run([programs / "pip", "install", "-q", f"{package}=={PEERS[package]}"], check=True)
    return programs


def context_forge(processes: Processes, programs: Path, folder: Path, upstream: str) -> HttpClient:
    """With one worker and SQLite, no rate limit, and its audit trail off as it is by default."""
    folder.mkdir()
    secret_names = ["JWT_SECRET_KEY", "AUTH_ENCRYPTION_SECRET", "BASIC_AUTH_PASSWORD"]
    secret_names += ["PLATFORM_ADMIN_PASSWORD", "DEFAULT_USER_PASSWORD"]
    env = {name: "Aa1!" + secrets.token_urlsafe(40) for name in secret_names} | {
        "PATH": os.environ["PATH"],
        "CACHE_TYPE": "memory",
        "MCPGATEWAY_CATALOG_ENABLED": "false",
        "OTEL_ENABLE_OBSERVABILITY": "false",
        "RATE_LIMITING_ENABLED": "false",
        "RATE_LIMITING_REDIS_ENABLED": "false",
        "SSRF_ALLOW_LOCALHOST": "true",
        "TOOL_RATE_LIMIT": "1000000",
    }
    command = [programs / "mcpgateway", "--host", "127.0.0.1", "--port", "PORT", "--no-access-log"]
    port = processes.listen(command, env=env, cwd=folder)
    make_token = [str(programs / "python"), "-m", "mcpgateway.utils.create_jwt_token"]
    make_token += ["--username", "admin@example.com", "--admin", "--exp", "60"]
    token = subprocess.check_output(make_token, env=env, cwd=folder, text=True, stderr=subprocess.DEVNULL).split()[-1]

    connection = HTTPConnection("127.0.0.1", port)
    server = {"name": "bench", "url": upstream, "transport": "STREAMABLEHTTP"}
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connection.request("POST", "/gateways", json.dumps(server), headers)
    if (response := connection.getresponse()).status >= 300:
        raise SystemExit(f"ContextForge did not take the server: {response.read()!r}")
    return HttpClient(port, token, "/mcp/")


def rows(binary: Path, work: Path, target: Path) -> Iterator[list[str]]:
    programs = {package: installed(package, target) for package in PEERS}
    tools = work / "echo-tools.json"
    tools.write_text(json.dumps({"tools": [{"name": "echo", "privilege": "low_risk_read"}]}))
    with Processes() as processes:

        def ours(name: str, *arguments: object) -> int:
            env = Ledger(binary, work / name).env | {"GATELEDGER_TOKEN": token}
            return processes.listen([binary, arguments[0], "--listen", "127.0.0.1:PORT", *arguments[1:]], env=env)

        token = secrets.token_hex(16)
        server_port = processes.listen([*SERVER, "PORT"])
        upstream = f"http://127.0.0.1:{server_port}/mcp"
        gate = f"http://127.0.0.1:{ours('gate', 'serve', '--tools', tools)}"
        mcp_proxy = [programs["mcp-proxy"] / "mcp-proxy", "--port", "PORT", "--log-level", "WARNING", "--", *SERVER]
        clients: dict[tuple[str, str], Client] = {
            ("", "stdio"): StdioClient(processes.start(SERVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE)),
            ("", "HTTP"): HttpClient(server_port),
            ("Ours", "stdio"): HttpClient(ours("stdio", "mcp", "--tools", tools, "--", *SERVER)),
            (f"`mcp-proxy` {PEERS['mcp-proxy']}", "stdio"): HttpClient(processes.listen(mcp_proxy)),
            ("Ours", "HTTP"): HttpClient(ours("http", "mcp", "--tools", tools, "--upstream", upstream)),
            ("Ours, with `--gate`", "HTTP"): HttpClient(ours("remote", "mcp", "--gate", gate, "--upstream", upstream)),
            ("ContextForge 1.0.7", "HTTP"): context_forge(
                processes, programs["mcp-contextforge-gateway"], work / "forge", upstream
            ),
        }
        # They take turns, so that a slow moment of the machine falls on all. The first round warms them up.
        times = {key: list[float]() for key in clients}
        for _ in range(1 + ROUNDS):
            for key, client in clients.items():
                if isinstance(client, HttpClient):
                    client.reconnect()
                times[key] += [1000 * client.time_a_call() for _ in range(CALLS_A_ROUND)]

    percentiles = {key: statistics.quantiles(taken[CALLS_A_ROUND:], n=100) for key, taken in times.items()}
    for (proxy, transport), percentile in percentiles.items():
        alone = percentiles["", transport][49]
        if proxy:
            figures = percentile[49], percentile[98], alone, percentile[49] - alone
            yield [proxy, transport, *(f"{figure:.2f} ms" for figure in figures)]
