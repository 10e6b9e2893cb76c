"""HTTP requests to the live gate, and their retries."""

import json
import random
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from .errors import InputError, RemoteError

RETRIED_STATUSES = (408, 429, 503)
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2.0


class GateError(RemoteError):
    """The gate could not be reached, refused the request, or gave an answer that makes no sense.

    Attributes:
        status: The HTTP status of the refusal, if there was one.
    """

    status: int | None = None


@dataclass(frozen=True)
class Response:
    """The JSON object that came with status 200, and whether it took more than one attempt."""

    body: dict[str, Any]
    was_retried: bool


class Endpoint:
    """A gate's address and token.

    It uses `http.client`, which reads no proxy variable and follows no redirect, so the token goes nowhere else.
    Each request has its own connection, so threads can share an endpoint.
    """

    def __init__(self, url: str, token: str, timeout: float, retries: int) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError as error:
            raise InputError(f"the gate's URL cannot be read: {error}") from None
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
            raise InputError("the gate's URL must be like http://127.0.0.1:7379, with no password or query")
        if not token:
            raise InputError("the gate needs a token", hint="pass token=..., or set GATELEDGER_TOKEN")
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token must be one line of ASCII text")
        if not timeout > 0 or retries < 0:
            raise InputError("timeout must be above 0, and retries must be 0 or more")
        self.url = url
        self._connection_type = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._host = parts.hostname
        self._port = port or self._connection_type.default_port
        self._prefix = parts.path.rstrip("/")
        self._token = token
        self._timeout = timeout
        self._retries = retries

    def post(self, route: str, body: dict[str, Any], key: str | None = None) -> Response:
        """Sends `body`, and sends the same bytes and idempotency key again while the failure may pass."""
        return self._send(route, json.dumps(body, allow_nan=False).encode(), key)

    def wait_for_hold(self, hold: int, seconds: float) -> dict[str, Any]:
        """The hold's state, once it is answered or after at most so many seconds."""
        return self._send(f"/v1/holds/{hold}?wait={min(seconds, self._timeout / 2):.3f}", None, None).body

    def _send(self, route: str, data: bytes | None, key: str | None) -> Response:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        if key:
            headers["Idempotency-Key"] = key

        pause = FIRST_PAUSE_SECONDS
        for attempt in range(self._retries + 1):
            if attempt > 0:
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
            try:
                status, content = self._exchange(route, data, headers)
            except (OSError, HTTPException) as error:
                failure = GateError(f"no answer from the gate: {error}", self.url, "is `gateledger serve` running?")
                continue
            answer = _json_object(content)
            if status == 200 and answer is not None:
                return Response(answer, was_retried=attempt > 0)
            cause = "its answer is not a JSON object" if answer is None else answer.get("error", "it gave no cause")
            failure = GateError(f"the gate answered with HTTP status {status}: {cause}", self.url)
            failure.status = status
            if status not in RETRIED_STATUSES:
                break
        raise failure

    def _exchange(self, route: str, data: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        with closing(self._connection_type(self._host, self._port, timeout=self._timeout)) as connection:
            connection.connect()
            # The gate hangs up on a body that is too large, but its answer can still be read.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("GET" if data is None else "POST", self._prefix + route, data, headers)
            response = connection.getresponse()
            return response.status, response.read()


def _json_object(content: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
