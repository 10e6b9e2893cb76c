"""An OpenAI-compatible server whose every reply has a marker of its own."""

import contextlib
import json
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random
from typing import Self


class MockModel:
    def __init__(self, secret: str | None = None, padding_bytes: int = 0) -> None:
        # Gets the request's number, from 1, while the client waits for the reply.
        self.on_request: Callable[[int], None] = lambda number: None
        self._secret = secret
        self._padding_bytes = padding_bytes
        self._requests = 0
        self._markers: list[str] = []
        model = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, format: str, *args: object) -> None:
                pass

            def handle(self) -> None:
                # Clients are killed on purpose.
                with contextlib.suppress(ConnectionError):
                    super().handle()

            def do_GET(self) -> None:
                self.send_error(404)

            def do_POST(self) -> None:
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                body = model._reply()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(body)

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def take_markers(self) -> list[str]:
        """The markers of the replies since the last call, in order."""
        # Connections are served in turn, so once this one is, none of a dead client's is left waiting.
        with socket.create_connection(("127.0.0.1", self._server.server_port)) as barrier:
            barrier.sendall(b"GET / HTTP/1.0\r\n\r\n")
            barrier.recv(1)
        markers, self._markers = self._markers, []
        return markers

    def _reply(self) -> bytes:
        self._requests += 1
        marker = f"reply-{self._server.server_port}-{self._requests}"
        self._markers.append(marker)
        self.on_request(self._requests)
        patch = f"snmp-server community {self._secret}" if self._secret and self._requests % 2 else "no shutdown"
        call = {"name": "apply_config_change", "arguments": json.dumps({"device": "edge-01", "patch": patch})}
        message = {
            "role": "assistant",
            "content": f"BLOCK {Random(self._requests).randbytes(self._padding_bytes).hex()}",
            "tool_calls": [{"id": "call-1", "type": "function", "function": call}],
        }
        choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
        return json.dumps({"id": marker, "model": "mock", "choices": [choice]}).encode()
