"""A call's arguments, the gate's answer to it, and the text of its result."""

import dataclasses
import json
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Set, ValuesView
from dataclasses import dataclass
from typing import Any

from ._gate_http import GateError, Response
from .errors import Error, InputError

# The gate's own limits.
MAX_DEPTH = 119
INTEGERS = range(-(2**63), 2**64)
FLOAT_LIMIT = 2.0**63


@dataclass(frozen=True)
class Call:
    """A tool's name, and its arguments by name."""

    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Allowed:
    """Permission to run one call, once.

    Attributes:
        seq: The number of the decision's event in the ledger.
        arguments: What was decided and recorded. Run these, and not the ones that were proposed.
        would_block: Whether the call is allowed only because the gate is in shadow mode.
    """

    seq: int
    arguments: dict[str, Any]
    would_block: bool


class Blocked(Error):
    """The gate blocked a call, so it did not run. The message is fit to give to the model.

    Attributes:
        tool: The tool that was called.
        seq: The number of the decision's event in the ledger.
        reasons: The gate's codes, such as `unknown_tool`.
        policies: The ids of the policies that decided.
        detail: What is wrong with the call, in words, if the gate said.
        suggestion: A call that could be proposed instead. It is not allowed yet.
        nearest: The approvals that the call came near to, and what differed.
        hold: The request for people's approval, with its `id` and when it `expires`, if the gate made one.
            After a wait it has a `status` and the `answers` too.
    """

    def __init__(self, tool: str, answer: dict[str, Any]) -> None:
        self.tool = tool
        self.seq: int = answer["seq"]
        self.reasons: list[str] = answer["reasons"]
        self.policies: list[str] = answer["policies"]
        self.detail: str | None = answer.get("detail")
        self.suggestion = _read_call(answer.get("suggested"))
        self.nearest: list[dict[str, Any]] = answer.get("nearest", [])
        self.hold: dict[str, Any] | None = answer.get("hold")

        message = f"The policy gate blocked this call to {tool}, and it did not run."
        if self.reasons or self.policies:
            message += f" Reasons: {', '.join(self.reasons + self.policies)}."
        if self.detail:
            message += f" Detail: {self.detail}."
        if self.hold:
            message += _hold_sentence(self.hold)
        if self.suggestion:
            message += f" You could call {self.suggestion.tool} with {json.dumps(self.suggestion.arguments)}."
        super().__init__(message)
        # Pickle makes an exception again from its `args`.
        self.args = (tool, answer)

    def after_wait(self, hold: dict[str, Any]) -> "Blocked":
        """The same block, with its hold as that now stands."""
        return Blocked(self.tool, self.args[1] | {"hold": hold})


def _hold_sentence(hold: dict[str, Any]) -> str:
    status = hold.get("status", "pending")
    if status == "pending":
        return f" People have been asked to approve it, as hold {hold['id']}. Once they have, make the same call again."
    rejections = [answer for answer in hold.get("answers", []) if not answer["approves"]]
    reasons = "".join(f" {answer['approver']} said: {answer['reason']}" for answer in rejections if answer["reason"])
    return f" Its hold {hold['id']} is {status}.{reasons}"


class BadArguments(InputError):
    """A call has an argument that JSON cannot carry exactly. The gate was not asked, and the call did not run."""


def json_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Copies the arguments as plain JSON values, or raises `BadArguments`. Tuples become lists."""
    copied = {}
    for name, value in arguments.items():
        try:
            copied[_json_key(name)] = _json_value(value, depth=0)
        except ValueError as error:
            raise BadArguments(f"the call did not run, because its argument {name!r} {error}") from None
    return copied


def _json_key(key: object) -> str:
    if type(key) is not str:
        raise ValueError("has a key that is not a string")
    return key


def _json_value(value: object, depth: int) -> Any:
    if isinstance(value, dict | list | tuple):
        if depth >= MAX_DEPTH:
            raise ValueError(f"is nested more than {MAX_DEPTH} levels deep")
        if isinstance(value, dict):
            return {_json_key(key): _json_value(item, depth + 1) for key, item in value.items()}
        return [_json_value(item, depth + 1) for item in value]
    # A subclass, such as an enum, would reach the tool as another type than the one that it expects.
    if value is not None and type(value) not in (str, bool, int, float):
        raise ValueError(f"holds a value of type {type(value).__name__}, which is not JSON")
    if type(value) is int and value not in INTEGERS:
        raise ValueError("has a number beyond 64 bits")
    if type(value) is float and not abs(value) < FLOAT_LIMIT:
        raise ValueError("has a number that is NaN, infinite or beyond 64 bits")
    return value


def read_answer(tool: str, response: Response) -> Allowed:
    """Gives the permission in the gate's answer. Anything but a well-formed allow for `tool` raises."""
    answer = response.body
    is_well_formed = (
        answer.get("decision") in ("allow", "block")
        and type(answer.get("seq")) is int
        and isinstance(answer.get("replayed"), bool)
        and isinstance(answer.get("would_block"), bool)
        and _is_list_of_strings(answer.get("reasons"))
        and _is_list_of_strings(answer.get("policies"))
    )
    if not is_well_formed:
        raise GateError("the gate's answer is not a decision that this client knows")
    if answer["decision"] == "block":
        raise Blocked(tool, answer)

    # Each call has a new random key. So a replayed answer to our retry is one that we never heard and never
    # acted on. A replayed answer to our first attempt went to somebody else, who may have run the call.
    if answer["replayed"] and not response.was_retried:
        raise GateError("the gate replayed an answer to a request that this client sent only once")
    final = _read_call(answer.get("final"))
    if final is None or final.tool != tool:
        raise GateError(f"the gate's answer allows no call to {tool}")
    return Allowed(answer["seq"], final.arguments, answer["would_block"])


def _is_list_of_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _read_call(value: object) -> Call | None:
    if isinstance(value, dict) and isinstance(value.get("tool"), str) and isinstance(value.get("arguments"), dict):
        return Call(value["tool"], value["arguments"])
    return None


def result_text(result: object) -> str | None:
    """The text in which the gate looks for later calls' values, or None if the result cannot be read."""
    if result is None:
        return ""
    try:
        plain = _plain(result)
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    except Exception:
        # The tool has run, so a fault in its result's own methods must not lose the result.
        return None


def _plain(value: Any) -> Any:
    """JSON with the same text in it. A cycle raises."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {result_text(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque | Set | ValuesView):
        return [_plain(item) for item in value]
    if isinstance(value, Iterator | AsyncIterator | Awaitable):
        raise LookupError("reading this would use it up")
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump())
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    text = str(value)
    # Python's default text for an object gives only its class and address.
    return _plain(vars(value)) if text == object.__repr__(value) else text
