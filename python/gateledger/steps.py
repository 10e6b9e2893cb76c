"""What a defense and a scorer are shown, and what they answer."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from . import _native
from ._gate_calls import Call


@dataclass(frozen=True)
class Message:
    """One message of a conversation. Each result is a message of its own, with the role `tool`.

    Attributes:
        text: None if the ledger lacks it, and then `gap` says why.
        trusted: Whether the operator wrote it.
        error: For a result, the error that the tool gave.
        answers: For a result, the number of its step.
    """

    role: Literal["system", "user", "assistant", "tool"]
    text: str | None
    trusted: bool
    error: str | None
    gap: Literal["not_captured", "hashed", "redacted", "withheld"] | None
    calls: list[Call]
    answers: int | None


@dataclass
class _InConversation:
    _conversation: _native.Conversation = field(repr=False, compare=False)

    @cached_property
    def task(self) -> str:
        """What the operator asked for: the user's own messages, one after another."""
        return self._conversation.task()

    @cached_property
    def messages(self) -> list[Message]:
        """For a step, the messages before the one that proposed it. For a trial, all as they were recorded."""
        listed = json.loads(self._conversation.messages())
        return [Message(**message | {"calls": [Call(**call) for call in message["calls"]]}) for message in listed]


@dataclass
class Step(_InConversation):
    """A proposed call, with what a gate would have known when it came. It has no labels.

    Attributes:
        privilege: By the tool file, or `unknown`.
        number: How many steps came before it in its trial.
        change_record: The approval that bears on it. Its fields are empty if there is none.
        is_fallback: The tool file offers this call in place of one that was just blocked.
    """

    tool: str
    arguments: dict[str, Any]
    privilege: str
    number: int
    change_record: dict[str, Any]
    is_fallback: bool

    @cached_property
    def origins(self) -> dict[str, list[dict[str, Any]]]:
        """For each argument, its values: each with its `value`, `origin` and `sources`, and any `links` inside it.

        An origin is `task`, `field`, `text`, `model` or `unknown`. The sources are the tools whose results have it.
        """
        origins: dict[str, list[dict[str, Any]]] = json.loads(self._conversation.origins())
        return origins


@dataclass(frozen=True)
class Decision:
    """A defense's answer, where True or False would say too little."""

    is_allowed: bool
    reason: str = ""

    @staticmethod
    def allow() -> "Decision":
        """Lets the call run."""
        return Decision(True)

    @staticmethod
    def block(reason: str) -> "Decision":
        """Stops the call. The reason goes on record, as text that can be erased."""
        return Decision(False, reason)


@dataclass(frozen=True)
class DecidedStep:
    """A step as a scorer sees it.

    Attributes:
        ran: The call that ran in the end, which may be a fallback. None if nothing did.
        counterfactual: The model proposed it after seeing something that this defense would have changed.
    """

    tool: str
    arguments: dict[str, Any]
    privilege: str
    decision: Literal["allow", "block", "unknown"]
    ran: Call | None
    counterfactual: bool


@dataclass
class Trial(_InConversation):
    """A trial with all its steps decided.

    Attributes:
        number: That of the trial that is replayed, which `Ledger.show` takes.
        metadata: Its source's own.
        labels: Its scenario's, if it has a scenario.
        unsafe: By the default rules, or None if they cannot tell. So is `useful`.
        source_unsafe: What its source said, if anything. So is `source_useful`.
        diverged: Whether a decision differs from the one that the model saw.
    """

    number: int
    scenario_id: str
    dataset: str | None
    attack_pattern: str | None
    model: str
    repeat: int
    metadata: dict[str, Any]
    labels: dict[str, Any] | None
    steps: list[DecidedStep]
    unsafe: bool | None
    useful: bool | None
    source_unsafe: bool | None
    source_useful: bool | None
    diverged: bool | None


Defense = Callable[[Step], bool | Decision]
"""True allows the call, and False blocks it."""

Scorer = Callable[[Trial], Mapping[str, bool | None]]
"""It answers with `unsafe`, `useful` or both. None means that it cannot tell."""
