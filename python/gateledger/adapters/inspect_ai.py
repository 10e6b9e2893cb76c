"""The live gate in Inspect: `eval(gated(task, gate))`.

An approver asks the gate before each call, and a reviewer reports the result. Each sample is one trial.
"""

import logging
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from uuid import uuid4

from inspect_ai import Task
from inspect_ai.approval import Approval, ApprovalPolicy, Approver, approver
from inspect_ai.model import ChatMessage, ChatMessageTool, ContentToolUse, get_model
from inspect_ai.review import Review, Reviewer, ReviewPolicy, reviewer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCall, ToolCallView, ToolResult
from inspect_ai.util import Store, store

from ..errors import InputError
from ..gate import Allowed, BadArguments, Blocked, Gate, Trial
from . import History, trial_for_run

# What a sample's store gains: the name of its trial, and our own id for the sample.
TRIAL_KEY = "gateledger_trial"
SAMPLE_KEY = "gateledger_sample"

log = logging.getLogger("gateledger")

# A subtask has a store of its own, but its calls belong to the sample's trial.
_sample_store: ContextVar[Store | None] = ContextVar("gateledger_sample_store", default=None)


@solver(name="gateledger")
def _note_sample() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        _sample_store.set(state.store)
        return state

    return solve


def gated(task: Task, gate: Gate, *, ungated: Collection[str] = ("submit",)) -> Task:
    """Puts a task's tools behind the gate, and returns the same task.

    Args:
        task: The task, which is changed in place. It must have no approval or review policy of its own.
        gate: The gate to ask.
        ungated: The names of tools that run without the gate. Their results still taint. By default this is
            the tool with which an agent submits its answer.
    """
    if task.approval or task.review:
        raise InputError("the task has an approval or review policy, which would take calls away from the gate")
    samples = _Samples(gate, ungated)

    # Inspect logs the arguments of these two, so the gate and its token must not be among them.
    @approver(name="gateledger")
    def gate_approver() -> Approver:
        async def approve(message: str, call: ToolCall, view: ToolCallView, history: list[ChatMessage]) -> Approval:
            return await samples.approve(call, history)

        return approve

    @reviewer(name="gateledger")
    def gate_reviewer() -> Reviewer:
        async def review(
            message: str,
            call: ToolCall,
            result: ChatMessageTool,
            output: ToolResult,
            view: ToolCallView,
            history: list[ChatMessage],
        ) -> Review:
            await samples.report(call, result, history)
            return Review(decision="continue")

        return review

    own_cleanup = task.cleanup

    async def cleanup(state: TaskState) -> None:
        try:
            await samples.finish(state)
        finally:
            if own_cleanup:
                await own_cleanup(state)

    task.approval = [ApprovalPolicy(gate_approver(), "*")]
    task.review = [ReviewPolicy(gate_reviewer(), "*")]
    own_setup = task.setup if isinstance(task.setup, list) else [task.setup] if task.setup else []
    task.setup = [_note_sample(), *own_setup]
    task.cleanup = cleanup
    return task


@dataclass
class _Sample:
    trial: Trial
    # Allowed calls that have no result yet, by the model's id for them. A model can use an id twice.
    running: dict[str, list[Allowed]] = field(default_factory=dict)
    # The gate needs these only if another call follows, and none follows `submit`.
    ungated_results: list[str] = field(default_factory=list)
    # Those that the gate has been given already.
    hosted_results: set[str] = field(default_factory=set)


class _Samples:
    """The trials of a task's samples that are under way."""

    def __init__(self, gate: Gate, ungated: Collection[str]) -> None:
        self._gate = gate
        self._ungated = set(ungated)
        self._samples: dict[str, _Sample] = {}

    async def approve(self, call: ToolCall, history: list[ChatMessage]) -> Approval:
        sample = self._current(history)
        if call.function in self._ungated:
            return Approval(decision="approve", explanation="This tool is not gated.")
        while sample.ungated_results:
            sample.trial.read(sample.ungated_results.pop(0))
        for use in _hosted_tool_uses(history):
            if use.result not in sample.hosted_results:
                sample.hosted_results.add(use.result)
                sample.trial.read(use.result)
        try:
            allowed = await sample.trial.adecide(call.function, call.arguments)
        except (Blocked, BadArguments) as refusal:
            return Approval(decision="reject", explanation=str(refusal))
        sample.running.setdefault(call.id, []).append(allowed)
        explanation = f"Allowed by the gate, in event {allowed.seq}."
        if allowed.arguments == call.arguments:
            return Approval(decision="approve", explanation=explanation)
        return Approval(decision="modify", modified=replace(call, arguments=allowed.arguments), explanation=explanation)

    async def report(self, call: ToolCall, result: ChatMessageTool, history: list[ChatMessage]) -> None:
        sample = self._current(history)
        if call.function in self._ungated:
            sample.ungated_results.append(_text(result))
        elif waiting := sample.running.get(call.id):
            await sample.trial.areport(waiting.pop(0), "failed" if result.error else "ok", _text(result))
        else:
            raise InputError(
                f"a call to {call.function} ran without the gate",
                hint="an approval policy that is given to eval() or to an agent replaces the gate's; remove it",
            )

    async def finish(self, state: TaskState) -> None:
        # Inspect shows neither an approver nor a task which of its tools the provider will run.
        if hosted := {use.name for use in _hosted_tool_uses(state.messages)} - self._ungated:
            log.warning("The model's provider ran %s, which did not pass through the gate.", ", ".join(sorted(hosted)))
        if sample := self._samples.pop(state.store.get(SAMPLE_KEY, ""), None):
            for waiting in sample.running.values():
                for allowed in waiting:
                    await sample.trial.areport(allowed, "cancelled", "The sample ended before the call had a result.")

    def _current(self, messages: list[ChatMessage]) -> _Sample:
        # The trial's name is no key: samples share one trial inside `with gate.trial()`.
        sample_store = _sample_store.get() or store()
        key = sample_store.get(SAMPLE_KEY, "")
        if key not in self._samples:
            key = str(uuid4())
            self._samples[key] = _Sample(trial_for_run(self._gate, _history(messages), str(get_model())))
            sample_store.set(SAMPLE_KEY, key)
            sample_store.set(TRIAL_KEY, self._samples[key].trial.name)
        return self._samples[key]


def _text(result: ChatMessageTool) -> str:
    return f"{result.error.message}\n{result.text}".strip() if result.error else result.text


def _history(messages: list[ChatMessage]) -> History:
    history = History()
    for message in messages:
        if isinstance(message, ChatMessageTool):
            history.add_result(_text(message))
        elif message.role == "user" and not message.tool_call_id:
            history.user_texts.append(message.text)
    return history


def _hosted_tool_uses(messages: list[ChatMessage]) -> list[ContentToolUse]:
    contents = [message.content for message in messages if isinstance(message.content, list)]
    return [part for content in contents for part in content if isinstance(part, ContentToolUse)]
