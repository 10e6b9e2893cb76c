"""A trial of the live gate: asking about a call, running it, and reporting how it ended."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, TypeVar
from uuid import uuid4

from ._gate_backlog import MESSAGES, OUTCOMES, Backlog, Report
from ._gate_calls import Allowed, Blocked, json_arguments, read_answer, result_text
from ._gate_http import Endpoint, GateError
from ._gate_scope import Scope

T = TypeVar("T")
Status = Literal["ok", "failed", "cancelled"]

# Not `warnings`: a filter can turn a warning into an exception, which would lose the tool's result.
log = logging.getLogger("gateledger")


def as_returned(result: object) -> tuple[Status, object]:
    """The outcome of a tool that raises when it fails."""
    return "ok", result


class Trial:
    """One run of an agent. What any of its calls returns can taint its later calls.

    `Gate.trial` makes one. Threads and tasks can share it.

    Attributes:
        name: Its name in the ledger.
        task: What the operator asked for. A value that stands in it is not tainted.
        model: The model's name, for the record.
        on_behalf_of: The person whom the agent acts for, who cannot approve its calls.
        hold_wait: How many seconds a call that the gate holds waits for people's approval.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        backlog: Backlog,
        scope: "Scope[Trial]",
        *,
        name: str | None = None,
        task: str | None = None,
        model: str | None = None,
        on_behalf_of: str | None = None,
        hold_wait: float = 0,
    ) -> None:
        self.name = f"trial-{uuid4()}" if name is None else name
        self.task = task
        self.model = model
        self.on_behalf_of = on_behalf_of
        self.hold_wait = hold_wait
        self._endpoint = endpoint
        self._backlog = backlog
        self._scope = scope

    def call(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        run: Callable[[dict[str, Any]], T],
        outcome: Callable[[T], tuple[Status, object]] = as_returned,
    ) -> T:
        """Asks the gate, passes the arguments that it allowed to `run`, and reports the outcome.

        `outcome` gives the status and the content of a result, for tools that return their failures.
        This raises what `decide` raises, in which case nothing ran, and whatever `run` raises.
        """
        allowed = self.decide(tool, arguments)
        try:
            with self._scope.enter(self, allowed.arguments):
                result = run(allowed.arguments)
        except Exception as error:
            self.report(allowed, "failed", error)
            raise
        except BaseException:
            self._cancel(allowed)
            raise
        self.report(allowed, *outcome(result))
        return result

    async def acall(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        run: Callable[[dict[str, Any]], Awaitable[T]],
        outcome: Callable[[T], tuple[Status, object]] = as_returned,
    ) -> T:
        """`call` for asyncio."""
        allowed = await self.adecide(tool, arguments)
        try:
            with self._scope.enter(self, allowed.arguments):
                result = await run(allowed.arguments)
        except Exception as error:
            await self.areport(allowed, "failed", error)
            raise
        except BaseException:
            self._cancel(allowed)
            raise
        await self.areport(allowed, *outcome(result))
        return result

    def decide(self, tool: str, arguments: Mapping[str, Any]) -> Allowed:
        """Asks the gate about a call. If this returns, run the call once and `report` it.

        Raises:
            Blocked: The gate blocked it.
            BadArguments: An argument is not JSON.
            GateError: There is no decision.
        """
        return self._decide(tool, json_arguments(arguments), threading.Event())

    async def adecide(self, tool: str, arguments: Mapping[str, Any]) -> Allowed:
        """`decide` for asyncio."""
        is_cancelled = threading.Event()
        asking = _in_thread(self._decide, tool, json_arguments(arguments), is_cancelled)
        try:
            return await asyncio.wrap_future(asking)
        except asyncio.CancelledError:
            is_cancelled.set()
            # The request goes on, and the gate may yet allow a call that nobody will run.
            asking.add_done_callback(self._cancel_if_allowed)
            raise

    def _decide(self, tool: str, arguments: dict[str, Any], is_cancelled: threading.Event) -> Allowed:
        try:
            return self._propose(tool, arguments)
        except Blocked as blocked:
            if blocked.hold is None or self.hold_wait <= 0:
                raise
            hold = self._wait_for(blocked.hold["id"], is_cancelled)
            if hold.get("status") != "approved" or is_cancelled.is_set():
                raise blocked.after_wait(hold) from None
        # An approval is no permission. The gate decides again.
        return self._propose(tool, arguments)

    def _propose(self, tool: str, arguments: dict[str, Any]) -> Allowed:
        request = self._identity() | {"on_behalf_of": self.on_behalf_of, "call": {"tool": tool, "arguments": arguments}}
        self._backlog.flush(self.name)
        return read_answer(tool, self._endpoint.post("/v1/decisions", request, key=str(uuid4())))

    def _wait_for(self, hold: int, is_cancelled: threading.Event) -> dict[str, Any]:
        deadline = time.monotonic() + self.hold_wait
        while True:
            state = self._endpoint.wait_for_hold(hold, max(deadline - time.monotonic(), 0))
            if state.get("status") != "pending" or time.monotonic() >= deadline or is_cancelled.is_set():
                return state

    def report(self, allowed: Allowed, status: Status, result: object = None) -> None:
        """Tells the gate how a call ended.

        If the gate cannot record that, this logs a warning and returns. The report is kept, and no other
        call of this trial is decided until the gate has it.
        """
        self._keep_outcome(allowed, status, result)
        self._flush_or_warn()

    async def areport(self, allowed: Allowed, status: Status, result: object = None) -> None:
        """`report` for asyncio."""
        self._keep_outcome(allowed, status, result)
        await asyncio.shield(asyncio.wrap_future(_in_thread(self._flush_or_warn)))

    def read(self, text: str | None) -> None:
        """Notes an untrusted text that the agent read and that is no gated call's result, so that it can taint.

        It is sent before the next call is decided. None stands for a text that you do not have, which could
        have tainted anything.
        """
        fields = self._identity() | {"sender": "server", "method": "read"}
        self._backlog.add(Report(self.name, MESSAGES, fields, None if text is None else result_text(text)))

    def _identity(self) -> dict[str, Any]:
        return {"trial": self.name, "task": self.task, "model": self.model}

    def _keep_outcome(self, allowed: Allowed, status: Status, result: object) -> None:
        self._backlog.add(Report(self.name, OUTCOMES, {"seq": allowed.seq, "status": status}, result_text(result)))

    def _cancel(self, allowed: Allowed) -> None:
        """Reports in the background, so that Ctrl-C or a timeout does not wait for the gate."""
        self._keep_outcome(allowed, "cancelled", None)
        _in_thread(self._flush_or_warn)

    def _cancel_if_allowed(self, asking: Future[Allowed]) -> None:
        if not asking.cancelled() and asking.exception() is None:
            self._cancel(asking.result())

    def _flush_or_warn(self) -> None:
        try:
            self._backlog.flush(self.name)
        except GateError as error:
            log.warning(
                "A call's outcome is not recorded, and trial %r can make no other call until it is: %s",
                self.name,
                error,
            )


def _in_thread(function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Runs `function` in a thread of its own, since slow tools can fill the event loop's pool."""
    pool = ThreadPoolExecutor(max_workers=1, thread_name_prefix="gateledger")
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future
