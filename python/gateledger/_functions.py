"""Making a user's function into what the native module asks, and the ledger records."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from types import CodeType
from typing import Any

from . import _native
from ._gate_calls import Call
from .steps import DecidedStep, Decision, Defense, Scorer, Step, Trial

Ask = Callable[[str, _native.Conversation], object]


@dataclass(frozen=True)
class Recorded:
    label: str
    function: str
    sha256: str
    variant: str
    ask: Ask


def of_defense(defense: Defense, run: str | None) -> Recorded:
    def reason_to_block(facts: str, conversation: _native.Conversation) -> str | None:
        answer = defense(Step(conversation, **json.loads(facts)))
        if not isinstance(answer, Decision):
            answer = Decision(_flag(answer, "a defense must return True, False or a Decision"))
        return None if _flag(answer.is_allowed, "a Decision must hold True or False") else answer.reason or "blocked"

    return _recorded(defense, run, reason_to_block)


def of_scorer(scorer: Scorer, run: str | None) -> Recorded:
    def answers(facts: str, conversation: _native.Conversation) -> dict[str, bool | None]:
        fields = json.loads(facts)
        fields["steps"] = [
            DecidedStep(**step | {"ran": step["ran"] and Call(**step["ran"])}) for step in fields["steps"]
        ]
        answer = scorer(Trial(conversation, **fields))
        if not isinstance(answer, Mapping) or not answer.keys() <= {"unsafe", "useful"}:
            raise TypeError(f"a scorer must return a dict with `unsafe`, `useful` or both, and not {answer!r:.200}")
        return {
            key: None if value is None else _flag(value, f"`{key}` must be True, False or None")
            for key, value in answer.items()
        }

    return _recorded(scorer, run, answers)


def _flag(answer: Any, rule: str) -> bool:
    """Nothing else is taken for yes: not a score, not the word "block", and not a forgotten `return`."""
    # A comparison in NumPy or PyTorch gives that library's own kind of bool.
    plain = answer.item() if callable(getattr(answer, "item", None)) else answer
    if not isinstance(plain, bool):
        raise TypeError(f"{rule}, and not {answer!r:.200}")
    return plain


def _recorded(function: Callable[..., object], run: str | None, ask: Ask) -> Recorded:
    if inspect.iscoroutinefunction(function):
        raise TypeError("a defense or a scorer must be a plain function; `workers` runs several at a time")
    defined = _definition(function)
    name = defined.__name__.strip("<>")
    given = _given_arguments(function, defined)
    # Functions can share their source and still differ, and reports must not pool them.
    is_whole = inspect.isfunction(function) and not function.__closure__ and not given
    if run is not None and (name == "lambda" or not is_whole):
        name = f"{name}-{run}"
    elif not is_whole:
        name = f"{name}-{_hash(_constants(given + _captured(function, defined))):.8}"
    # The file may have been edited since the function was loaded from it.
    variant = _hash([_bytecode(defined), _constants(given)])
    return Recorded(f"{name}.py", f"{defined.__module__}.{defined.__qualname__}", _source_hash(defined), variant, ask)


def _given_arguments(function: Any, defined: Any) -> list[object]:
    """Its defaults, and what `functools.partial` has bound."""
    given = [*(getattr(defined, "__defaults__", None) or ()), *(getattr(defined, "__kwdefaults__", None) or {}).items()]
    while isinstance(function, functools.partial):
        given += [*function.args, *function.keywords.items()]
        function = function.func
    return given


def _captured(function: Any, defined: Any) -> list[object]:
    """The values in its closure, or in its object."""
    if inspect.isfunction(function) and inspect.isfunction(defined):
        return list(inspect.getclosurevars(defined).nonlocals.items())
    return list(getattr(getattr(function, "__self__", function), "__dict__", {}).items())


def _constants(values: list[object]) -> list[object]:
    """Those that read the same in every process."""

    def is_constant(value: object) -> bool:
        if isinstance(value, tuple):
            return all(map(is_constant, value))
        return value is None or isinstance(value, str | bytes | int | float)

    return list(filter(is_constant, values))


def _hash(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()


def _definition(function: Any) -> Any:
    """The function or the class whose source says what a callable does."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    return function if inspect.isroutine(function) or inspect.isclass(function) else type(function)


def _source_hash(defined: Any) -> str:
    try:
        source = inspect.getsource(defined)
    except (OSError, TypeError):
        # What is typed at a prompt has no source, and neither has a class in a notebook.
        return _hash(_bytecode(defined))
    return sha256(source.encode(errors="surrogatepass")).hexdigest()


def _bytecode(defined: Any) -> list[object]:
    members = vars(defined).values() if inspect.isclass(defined) else [defined]
    return [_outline(member.__code__) for member in members if hasattr(member, "__code__")]


def _outline(constant: object) -> object:
    """Compiled code without what changes from one process to the next."""
    if isinstance(constant, CodeType):
        return constant.co_code, constant.co_names, [_outline(inner) for inner in constant.co_consts]
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
