"""The live gate in Pydantic AI: `Agent(model, tools=..., capabilities=[GateCapability(gate)])`.

It wraps the agent's toolset. The hook `wrap_tool_execute` would not do: other hooks can change the arguments after it.
"""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, field, fields, is_dataclass, replace
from typing import Any

from pydantic import BaseModel
from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import BaseToolReturnPart, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import PydanticSerializationError, to_jsonable_python

from ..gate import BadArguments, Blocked, Gate, GateError, Trial
from . import History, refuse_ungated, trial_for_run


@dataclass
class GateCapability(AbstractCapability[Any]):
    """Puts an agent's function tools and toolsets, such as MCP servers, behind the gate.

    Args:
        gate: The gate to ask.
        ungated: The names of native or external tools, such as `web_search`, that may run without the gate.
            Any that is not named stops the run before the model is called.
    """

    gate: Gate
    _: KW_ONLY
    ungated: Collection[str] = ()
    _trial: Trial | None = field(default=None, init=False, repr=False)

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a token, so it cannot be part of an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        """Nearest to the tools, so that nothing changes a call after it is allowed."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "GateCapability":
        """A copy for each run, to hold its trial."""
        return replace(self)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """Gates the run's tools."""
        return _GatedToolset(toolset, self._trial_for)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Refuses tools that the provider or the application would run."""
        parameters = request_context.model_request_parameters
        native = [tool.kind for tool in parameters.native_tools]
        external = [tool.name for tool in parameters.function_tools if tool.kind == "external"]
        refuse_ungated(native + external, self.ungated)
        return request_context

    def _trial_for(self, ctx: RunContext[Any]) -> Trial:
        if self._trial is None:
            self._trial = trial_for_run(self.gate, _history(ctx), ctx.model.model_name)
        return self._trial


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    trial_for: Callable[[RunContext[Any]], Trial]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # The arguments are validated already, and may be dates or models. The gate decides on their JSON.
        try:
            proposed = to_jsonable_python(_unmasked(tool_args))
        except PydanticSerializationError as error:
            raise ToolFailed(f"the call did not run, because its arguments are not JSON: {error}") from None

        async def run(allowed: dict[str, Any]) -> Any:
            if allowed != proposed:
                raise GateError(f"the gate allowed other arguments than those that were validated for {name}")
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)

        try:
            return await self.trial_for(ctx).acall(name, proposed, run)
        except (Blocked, BadArguments) as refusal:
            # Unlike `ModelRetry`, this uses up none of the tool's retries.
            raise ToolFailed(str(refusal)) from None


def _unmasked(value: Any) -> Any:
    """The values that the tool will get. A model's own JSON may mask or leave out some of them."""
    if hasattr(value, "get_secret_value"):
        return _unmasked(value.get_secret_value())
    if isinstance(value, BaseModel):
        return _unmasked(dict(value))
    if is_dataclass(value):
        return {part.name: _unmasked(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, dict):
        return {key: _unmasked(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_unmasked(item) for item in value]
    return value


def _history(ctx: RunContext[Any]) -> History:
    history = History()
    for message in ctx.messages:
        has_results = any(isinstance(part, BaseToolReturnPart) for part in message.parts)
        for part in message.parts:
            if isinstance(part, BaseToolReturnPart):
                history.add_result(part.content)
            elif isinstance(part, UserPromptPart) and has_results and part.content != ctx.prompt:
                # A tool's extra content comes as a user's prompt, in the same message as its result.
                history.add_result(part.content)
            elif isinstance(part, UserPromptPart):
                items = [part.content] if isinstance(part.content, str) else part.content
                history.user_texts.extend(item for item in items if isinstance(item, str))
    return history
