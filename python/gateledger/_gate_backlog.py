"""Outcomes and other texts that the gate has yet to record."""

import hashlib
import threading
from dataclasses import dataclass, field
from typing import Any

from ._gate_http import Endpoint, GateError

OUTCOMES = "/v1/outcomes"
MESSAGES = "/v1/messages"
TEXT_FIELDS = {OUTCOMES: "result", MESSAGES: "text"}

CONFLICT = 409
TOO_LARGE = 413


@dataclass(eq=False)
class Report:
    """A request that tells the gate of a text that the agent read. A `text` of None could not be read."""

    trial: str
    route: str
    fields: dict[str, Any]
    text: str | None
    is_recorded: bool = False
    sending: threading.Lock = field(default_factory=threading.Lock)


class Backlog:
    """Keeps each report until the gate has recorded it.

    A trial's backlog is sent before its next call is decided. Otherwise a value from a result that the gate
    never heard of would pass as untainted.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._reports: dict[str, list[Report]] = {}
        self._lock = threading.Lock()

    def add(self, report: Report) -> None:
        """Keeps a report, without sending it."""
        with self._lock:
            self._reports.setdefault(report.trial, []).append(report)

    def trials(self) -> list[str]:
        """The names of the trials that have reports waiting."""
        with self._lock:
            return list(self._reports)

    def flush(self, trial: str) -> None:
        """Sends a trial's reports in order, and raises `GateError` at the first that is not recorded."""
        with self._lock:
            waiting = list(self._reports.get(trial, []))
        for report in waiting:
            with report.sending:
                if not report.is_recorded:
                    self._send(report)
                    self._remove(report)

    def _remove(self, report: Report) -> None:
        with self._lock:
            report.is_recorded = True
            self._reports[report.trial].remove(report)
            if not self._reports[report.trial]:
                del self._reports[report.trial]

    def _send(self, report: Report) -> None:
        name = TEXT_FIELDS[report.route]
        if report.text is not None:
            try:
                self._post(report, {name: report.text})
                return
            except GateError as error:
                if error.status != TOO_LARGE:
                    raise
        # The gate assumes that a text which it knows only by its hash could have tainted anything.
        digest = hashlib.sha256((report.text or "").encode(errors="replace")).hexdigest()
        self._post(report, {f"{name}_sha256": digest})

    def _post(self, report: Report, text: dict[str, str]) -> None:
        try:
            response = self._endpoint.post(report.route, report.fields | text)
        except GateError as error:
            # The call has its outcome already, from an attempt whose answer was lost.
            if report.route == OUTCOMES and error.status == CONFLICT:
                return
            raise
        if type(response.body.get("seq")) is not int:
            raise GateError("the gate's answer does not say that it recorded anything", self._endpoint.url)
