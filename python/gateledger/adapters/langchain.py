"""The live gate in LangChain: `create_agent(model, tools, middleware=[GateMiddleware(gate)])`."""

import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection
from typing import Annotated, Any
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command
from typing_extensions import NotRequired

from ..gate import BadArguments, Blocked, Gate, Status, Trial
from . import History, refuse_ungated, trial_for_run

ToolResult = ToolMessage | Command[Any]

# A run that fails or is paused never says that it is over, so only the latest trials are kept in memory.
KEPT_TRIALS = 1024


class GateState(AgentState[Any]):
    """The run's trial is named in the agent's state, so that a run goes on in it after an interrupt."""

    gateledger_trial: NotRequired[Annotated[str, PrivateStateAttr]]
    gateledger_task: NotRequired[Annotated[str, PrivateStateAttr]]


class GateMiddleware(AgentMiddleware[GateState, Any, Any]):
    """Puts an agent's tools behind the gate. List it last, so that no other middleware changes an allowed call.

    Args:
        gate: The gate to ask.
        ungated: The names of the provider's own tools, such as `web_search`, that may run without the gate.
            Any that is not named stops the run before the model is called.
    """

    state_schema = GateState

    def __init__(self, gate: Gate, *, ungated: Collection[str] = ()) -> None:
        super().__init__()
        self._gate = gate
        self._ungated = ungated
        self._trials: OrderedDict[str, Trial] = OrderedDict()
        self._lock = threading.Lock()

    def before_agent(self, state: GateState, runtime: object) -> dict[str, Any]:
        """Fixes the run's trial and task, before other middleware can add to the user's messages."""
        return {"gateledger_trial": f"trial-{uuid4()}", "gateledger_task": _history(state["messages"]).task}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Refuses tools that the provider would run."""
        refuse_ungated(_provider_tools(request), self._ungated)
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        """`wrap_model_call` for asyncio."""
        refuse_ungated(_provider_tools(request), self._ungated)
        return await handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        """Runs the call if the gate allows it."""
        call = request.tool_call
        try:
            return self._trial(request.state).call(
                call["name"], call["args"], lambda allowed: handler(_with_arguments(request, allowed)), _outcome
            )
        except (Blocked, BadArguments) as refusal:
            return ToolMessage(str(refusal), name=call["name"], tool_call_id=call["id"], status="error")

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        """`wrap_tool_call` for asyncio."""
        call = request.tool_call
        try:
            return await self._trial(request.state).acall(
                call["name"], call["args"], lambda allowed: handler(_with_arguments(request, allowed)), _outcome
            )
        except (Blocked, BadArguments) as refusal:
            return ToolMessage(str(refusal), name=call["name"], tool_call_id=call["id"], status="error")

    def _trial(self, state: GateState) -> Trial:
        name = state["gateledger_trial"]
        with self._lock:
            if name not in self._trials:
                history = History([state["gateledger_task"]], _history(state["messages"]).results)
                self._trials[name] = trial_for_run(self._gate, history, _model_name(state["messages"]), name)
                if len(self._trials) > KEPT_TRIALS:
                    self._trials.popitem(last=False)
            self._trials.move_to_end(name)
            return self._trials[name]


def _with_arguments(request: ToolCallRequest, arguments: dict[str, Any]) -> ToolCallRequest:
    call = request.tool_call.copy()
    call["args"] = arguments
    return request.override(tool_call=call)


def _outcome(result: ToolResult) -> tuple[Status, object]:
    if isinstance(result, ToolMessage):
        return "failed" if result.status == "error" else "ok", result.content
    return "ok", result


def _provider_tools(request: ModelRequest[Any]) -> list[str]:
    """LangChain passes a tool that is given as a dictionary to the provider, and does not run it."""
    return [str(tool.get("name") or tool.get("type") or min(tool)) for tool in request.tools if isinstance(tool, dict)]


def _history(messages: list[AnyMessage]) -> History:
    history = History()
    for message in messages:
        # A summary has the user's role, but a model wrote it from tools' results.
        if isinstance(message, ToolMessage) or message.additional_kwargs.get("lc_source") == "summarization":
            history.add_result(message.content)
        elif isinstance(message, HumanMessage):
            history.user_texts.append(message.text)
    return history


def _model_name(messages: list[AnyMessage]) -> str | None:
    """The model that first answered the user's last message. A trial's model cannot change."""
    name = None
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            break
        if isinstance(message, AIMessage):
            name = message.response_metadata.get("model_name")
    return name
