"""The live gate in the OpenAI Agents SDK: `Runner.run(gated(agent, gate), ...)`.

It wraps each tool's invocation. A guardrail would not do: it can run twice for one call, cannot pass on the
arguments that were decided, and does not hear of a call that raises or is cancelled.
"""

import copy
import inspect
import json
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool, default_tool_error_function
from agents.tool_context import ToolContext

from ..errors import InputError
from ..gate import BadArguments, Blocked, Gate, Status, Trial
from . import History, refuse_ungated, trial_for_run

A = TypeVar("A", bound=Agent[Any])


def gated(agent: A, gate: Gate, *, ungated: Collection[str] = ()) -> A:
    """Puts an agent's function tools and MCP tools behind the gate, and returns the same agent.

    Its clones, the agents that it hands off to and the agents that it uses as tools are gated too.

    Args:
        agent: The agent, which is changed in place.
        gate: The gate to ask.
        ungated: The names of other kinds of tool, such as `web_search`, that may run without the gate.
            Any that is not named stops the run before the model is called.
    """
    if earlier := getattr(agent, "_gateledger_gate", None):
        if earlier is not gate:
            raise InputError(f"the agent {agent.name!r} is behind another gate already")
        return agent
    base = type(agent)

    async def get_all_tools(self: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = await base.get_all_tools(self, run_context)
        refuse_ungated((tool.name for tool in tools if not isinstance(tool, FunctionTool)), ungated)
        _gate_other_agents(self, tools, gate, ungated)
        run = _Run.of(run_context, gate)
        return [_gated_tool(tool, run) if isinstance(tool, FunctionTool) else tool for tool in tools]

    # The runner asks for the tools at each turn, so this also catches MCP tools and those added later.
    # The override is in a subclass because `Agent.clone` keeps an agent's class, and drops other attributes.
    agent.__class__ = type(base.__name__, (base,), {"get_all_tools": get_all_tools, "_gateledger_gate": gate})
    return agent


def _gate_other_agents(agent: Agent[Any], tools: list[Tool], gate: Gate, ungated: Collection[str]) -> None:
    for tool in tools:
        if inner := getattr(tool, "_agent_instance", None):
            gated(inner, gate, ungated=ungated)
    for target in agent.handoffs:
        if not isinstance(target, Handoff):
            gated(target, gate, ungated=ungated)
        elif not isinstance(target.on_invoke_handoff, _GatedHandoff):
            target.on_invoke_handoff = _GatedHandoff(target.on_invoke_handoff, gate, ungated)


@dataclass
class _GatedHandoff:
    """Gates whichever agent a handoff chooses."""

    invoke: Callable[[RunContextWrapper[Any], str], Awaitable[Agent[Any]]]
    gate: Gate
    ungated: Collection[str]

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        return gated(await self.invoke(context, arguments), self.gate, ungated=self.ungated)


@dataclass
class _Run:
    """A run's trial, which begins at its first call."""

    gate: Gate
    has_unseen_turns: bool
    trial: Trial | None = None

    @classmethod
    def of(cls, context: RunContextWrapper[Any], gate: Gate) -> "_Run":
        # A run has no id. Its `usage` is the one object that all of its contexts share.
        runs: dict[int, _Run] = vars(context.usage).setdefault("_gateledger_runs", {})
        # Earlier requests mean that the run was restored from JSON, or began with an agent that is not gated.
        return runs.setdefault(id(gate), cls(gate, has_unseen_turns=context.usage.requests > 0))

    def __deepcopy__(self, memo: object) -> "_Run":
        # The SDK copies `usage` when a run is paused, and the copy must go on in the same trial.
        return self

    def trial_for(self, context: ToolContext[Any]) -> Trial:
        if self.trial is None:
            history = _history(context.turn_input)
            if self.has_unseen_turns and self.gate.current_trial is None:
                history.results.append(None)
            self.trial = trial_for_run(self.gate, history, _model_name(context))
        return self.trial


def _gated_tool(tool: FunctionTool, run: _Run) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        def run_tool(allowed: dict[str, Any]) -> Awaitable[Any]:
            context.tool_arguments = json.dumps(allowed)
            return tool.on_invoke_tool(context, context.tool_arguments)

        def outcome(result: object) -> tuple[Status, object]:
            # The SDK catches a tool's exception, and returns this text in its place.
            has_failed = isinstance(result, str) and result == default_tool_error_function(context, Exception())
            return "failed" if has_failed else "ok", result

        try:
            proposed = _with_defaults(_parse(arguments), tool)
            return await run.trial_for(context).acall(tool.qualified_name, proposed, run_tool, outcome)
        except (Blocked, BadArguments) as refusal:
            return str(refusal)

    wrapped = copy.copy(tool)
    wrapped.on_invoke_tool = invoke
    if callable(tool.needs_approval):
        wrapped.needs_approval = _approval_rule(tool, tool.needs_approval)
    return wrapped


def _approval_rule(tool: FunctionTool, rule: Callable[..., Any]) -> Callable[..., Awaitable[bool]]:
    """The SDK asks a person whenever validation would change the arguments, but only for tools that it made."""
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)

    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        prepared = prepare(json.dumps(arguments), tool.name) if prepare else None
        if prepared is not None and not prepared.unchanged:
            return True
        answer = rule(context, arguments, call_id)
        return bool(await answer if inspect.isawaitable(answer) else answer)

    return needs_approval


def _parse(arguments: str) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise BadArguments("the call did not run, because its arguments are not a JSON object")
    return parsed


def _with_defaults(arguments: dict[str, Any], tool: FunctionTool) -> dict[str, Any]:
    """A default can name the device or the amount, so the gate must see it."""
    for name, schema in tool.params_json_schema.get("properties", {}).items():
        if isinstance(schema, dict) and schema.get("default") is not None:
            arguments.setdefault(name, schema["default"])
    return arguments


def _history(items: list[Any]) -> History:
    history = History()
    for item in items:
        if item.get("role") == "user":
            content = item["content"]
            parts = [{"text": content}] if isinstance(content, str) else content
            history.user_texts.extend(part["text"] for part in parts if "text" in part)
        elif "output" in item:
            history.add_result(item["output"])
    return history


def _model_name(context: ToolContext[Any]) -> str | None:
    model = getattr(context.run_config, "model", None) or getattr(context.agent, "model", None)
    name = getattr(model, "model", model)
    return name if isinstance(name, str) else None
