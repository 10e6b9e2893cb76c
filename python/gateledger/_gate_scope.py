"""Which trial a call belongs to. A new thread inherits none, and must not escape its caller's taint that way."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from .errors import InputError

T = TypeVar("T")


@dataclass(eq=False)
class Entered(Generic[T]):
    trial: T
    # Those of the call that is running, or None in a `with` block.
    arguments: Mapping[str, Any] | None


class Scope(Generic[T]):
    """The current trial, and all that any thread or task of one gate is in."""

    def __init__(self) -> None:
        self.current: ContextVar[T | None] = ContextVar("gateledger_trial", default=None)
        self._entered: list[Entered[T]] = []

    @contextmanager
    def enter(self, trial: T, arguments: Mapping[str, Any] | None = None) -> Iterator[None]:
        entered = Entered(trial, arguments)
        self._entered.append(entered)
        token = self.current.set(trial)
        try:
            yield
        finally:
            self.current.reset(token)
            self._entered.remove(entered)

    def require_none_but(self, trial: T) -> None:
        if any(entered.trial is not trial for entered in list(self._entered)):
            raise _outside_any_trial()

    def require_no_block(self) -> None:
        if any(entered.arguments is None for entered in list(self._entered)):
            raise _outside_any_trial()

    def is_from_running_call(self, text: str) -> bool:
        """Whether most of the text is an argument of a call that is running, and so a model's words."""
        values = [value for entered in list(self._entered) for value in (entered.arguments or {}).values()]
        return any(isinstance(value, str) and 2 * len(value) > len(text) and value in text for value in values)


def _outside_any_trial() -> InputError:
    return InputError(
        "a gated call was made outside any trial, while another thread or task has one open",
        hint="start threads with contextvars.copy_context().run, or give this call a gate.trial() of its own",
    )
