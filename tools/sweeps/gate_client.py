"""Starting `serve`, and talking to it over HTTP."""

import contextlib
import json
import os
import signal
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from .case import require
from .ledger import TIME_LIMIT_SECONDS, TOKEN, Running

Json = dict[str, Any]

PATCH = "mtu 9000"
APPROVALS_HEADER = "change_request_id,status,tool,device,patch,window_start,window_end,max_uses\n"


class GateGone(Exception):
    """The gate died, or said that it cannot record. The request was not answered."""


def write_single_use_approvals(path: Path, devices: list[str]) -> Path:
    window = "2020-01-01T00:00Z,2999-01-01T00:00Z"
    rows = [f"CHG-{device},approved,apply_config_change,{device},{PATCH},{window},1\n" for device in devices]
    path.write_text(APPROVALS_HEADER + "".join(rows))
    return path


def serve_arguments(approvals: Path) -> list[str]:
    return ["serve", "--json", "--listen", "127.0.0.1:0", "--approvals", str(approvals)]


def stop(gate: Running) -> None:
    # To the group, since under strace the gate is a grandchild. strace itself ignores the signal.
    with contextlib.suppress(ProcessLookupError):
        os.killpg(gate.process.pid, signal.SIGTERM)


class GateClient:
    def __init__(self, gate: Running) -> None:
        """Waits until the gate says where it listens."""
        assert gate.process.stdout is not None
        line = b""
        # Byte by byte, so that the rest of the output is left for `Running.wait`.
        while not line.endswith(b"\n") and (byte := os.read(gate.process.stdout.fileno(), 1)):
            line += byte
        greeting = json.loads(line) if line.endswith(b"\n") else {}
        if "url" not in greeting:
            raise GateGone
        self._address = greeting["url"].removeprefix("http://")

    def read(self, trial: str) -> Json:
        return self._decide(trial, {"tool": "fetch_logs", "arguments": {"device": "core-1"}}, {})

    def change(self, device: str, key: str) -> Json:
        call = {"tool": "apply_config_change", "arguments": {"device": device, "patch": PATCH}}
        return self._decide(device, call, {"Idempotency-Key": key})

    def report(self, answer: Json, result: str) -> None:
        status, body = self._post("/v1/outcomes", {"seq": answer["seq"], "status": "ok", "result": result}, {})
        is_known = answer["replayed"] and status == HTTPStatus.CONFLICT
        require(status == HTTPStatus.OK or is_known, f"an outcome got {status}: {body}")

    def _decide(self, trial: str, call: Json, headers: dict[str, str]) -> Json:
        status, body = self._post("/v1/decisions", {"trial": trial, "model": "mock", "call": call}, headers)
        require(status == HTTPStatus.OK, f"a call got {status}: {body}")
        return body

    def _post(self, route: str, body: Json, headers: dict[str, str]) -> tuple[int, Json]:
        with contextlib.closing(HTTPConnection(self._address, timeout=TIME_LIMIT_SECONDS)) as connection:
            try:
                connection.request("POST", route, json.dumps(body), {"Authorization": f"Bearer {TOKEN}", **headers})
                response = connection.getresponse()
                text = response.read()
            except (ConnectionError, HTTPException):
                raise GateGone from None
        if response.status == HTTPStatus.SERVICE_UNAVAILABLE:
            raise GateGone
        return response.status, json.loads(text)
