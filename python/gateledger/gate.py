"""A client for the live gate, `gateledger serve`. Unless the gate clearly allows a call, it does not run."""

import functools
import inspect
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, overload

from ._gate_backlog import Backlog
from ._gate_calls import Allowed, BadArguments, Blocked, Call
from ._gate_http import Endpoint, GateError
from ._gate_scope import Scope
from ._gate_trial import Status, Trial
from .errors import InputError

__all__ = ["Allowed", "BadArguments", "Blocked", "Call", "Gate", "GateError", "Status", "Trial"]

F = TypeVar("F", bound=Callable[..., Any])


class Gate:
    """A running gate, which decides on tool calls and records them. Threads and tasks can share one.

    Args:
        url: Where `gateledger serve` listens. Nothing is sent until the first call.
        token: The caller's bearer token. The default is the environment variable `GATELEDGER_TOKEN`.
        timeout: How many seconds to wait for a connection, and for each read from it.
        retries: How often to try again after a connection error, a timeout, or the status 408, 429 or 503.
        hold_wait: How many seconds a call that the gate holds waits for people's approval. It is then proposed again.
    """

    def __init__(
        self, url: str, token: str | None = None, *, timeout: float = 10.0, retries: int = 4, hold_wait: float = 0
    ) -> None:
        self._hold_wait = hold_wait
        if token is None:
            token = os.environ.get("GATELEDGER_TOKEN", "")
        self._endpoint = Endpoint(url, token, timeout, retries)
        self._backlog = Backlog(self._endpoint)
        self._scope: Scope[Trial] = Scope()
        self._default_trial = self.new_trial()

    def __repr__(self) -> str:
        return f"Gate({self._endpoint.url!r})"

    def new_trial(
        self,
        task: str | None = None,
        *,
        name: str | None = None,
        model: str | None = None,
        on_behalf_of: str | None = None,
    ) -> Trial:
        """Makes a trial to pass around yourself. The arguments are those of `trial`."""
        return Trial(
            self._endpoint,
            self._backlog,
            self._scope,
            name=name,
            task=task,
            model=model,
            on_behalf_of=on_behalf_of,
            hold_wait=self._hold_wait,
        )

    @contextmanager
    def trial(
        self,
        task: str | None = None,
        *,
        name: str | None = None,
        model: str | None = None,
        on_behalf_of: str | None = None,
    ) -> Iterator[Trial]:
        """Puts the gated calls of a `with` block in one trial.

        Args:
            task: What the operator asked for. It vouches for the values in it, so give no untrusted text.
            name: The trial's name in the ledger; a new one by default. A name that is there already goes on
                with that trial, whose task and model cannot change.
            model: The model's name, for the record.
            on_behalf_of: The person whom the agent acts for, who cannot approve its calls.
        """
        trial = self.new_trial(task, name=name, model=model, on_behalf_of=on_behalf_of)
        with self._scope.enter(trial):
            yield trial

    @property
    def current_trial(self) -> Trial | None:
        """The trial of the enclosing `with gate.trial()` block or gated call, if there is one."""
        return self._scope.current.get()

    def flush(self) -> None:
        """Sends every outcome that is not recorded yet, and raises `GateError` if one still is not."""
        failures = []
        for trial in self._backlog.trials():
            try:
                self._backlog.flush(trial)
            except GateError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    @overload
    def tool(self, function: F, /, *, name: str | None = None, exclude: Collection[str] = ()) -> F: ...

    @overload
    def tool(self, /, *, name: str | None = None, exclude: Collection[str] = ()) -> Callable[[F], F]: ...

    def tool(
        self, function: F | None = None, /, *, name: str | None = None, exclude: Collection[str] = ()
    ) -> F | Callable[[F], F]:
        """Decorates a function, sync or async, so that it runs only when the gate allows the call.

        A call that does not run raises `Blocked`, `BadArguments` or `GateError`. Calls outside any
        `with gate.trial()` block share one trial, which has no task.

        Args:
            function: The tool.
            name: Its name in the gate's tool file. The default is the function's name.
            exclude: Parameters that the model does not choose, such as a connection. They are passed on as
                they are, and the gate does not see them. Nor does it see `self` or `cls`.
        """
        if function is None:
            return lambda function: self.tool(function, name=name, exclude=exclude)
        tool = name or function.__name__
        parameters = _Parameters(function, tool, exclude)

        @functools.wraps(function)
        def gated(*args: Any, **kwargs: Any) -> Any:
            arguments, run = parameters.bind(args, kwargs)
            return self._trial_for_call().call(tool, arguments, run)

        @functools.wraps(function)
        async def gated_async(*args: Any, **kwargs: Any) -> Any:
            arguments, run = parameters.bind(args, kwargs)
            return await self._trial_for_call().acall(tool, arguments, run)

        return cast(F, gated_async if inspect.iscoroutinefunction(function) else gated)

    def _trial_for_call(self) -> Trial:
        if trial := self.current_trial:
            return trial
        self._scope.require_none_but(self._default_trial)
        return self._default_trial


class _Parameters:
    """Turns a Python call into arguments by name, and the arguments that were allowed back into a call."""

    def __init__(self, function: Callable[..., Any], tool: str, exclude: Collection[str]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        kinds = {parameter.kind: name for name, parameter in parameters.items()}
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InputError(f"{tool} cannot be gated, because a generator has no result to report")
        if inspect.Parameter.VAR_POSITIONAL in kinds:
            raise InputError(f"{tool} cannot be gated, because the gate needs a name for each of its *args")
        if unknown := set(exclude) - set(parameters):
            raise InputError(f"{tool} has no parameter {min(unknown)!r} to exclude")

        self._kwargs_name = kinds.get(inspect.Parameter.VAR_KEYWORD)
        self._excluded = set(exclude)
        first = next(iter(parameters), "")
        if first in ("self", "cls"):
            self._excluded.add(first)

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], Callable[[dict[str, Any]], Any]]:
        """Gives the arguments to propose, and a function that runs the tool with those that were allowed."""
        bound = self._signature.bind(*args, **kwargs)
        # The gate must see defaults too, since a default can name the device or the amount.
        bound.apply_defaults()
        hidden = {}
        proposed = {}
        for name, value in bound.arguments.items():
            if name in self._excluded:
                hidden[name] = value
            elif name == self._kwargs_name:
                if repeated := value.keys() & (bound.arguments.keys() - {name}):
                    raise BadArguments(f"the call did not run, because it has the argument {min(repeated)!r} twice")
                proposed.update(value)
            elif value is not None or self._signature.parameters[name].default is not None:
                proposed[name] = value
        return proposed, lambda allowed: self._run(allowed, hidden)

    def _run(self, allowed: dict[str, Any], hidden: dict[str, Any]) -> Any:
        keywords = allowed | hidden
        if self._kwargs_name in hidden:
            keywords.update(keywords.pop(self._kwargs_name))
        # By position where possible, as a decorator beneath ours may expect `self` there.
        positional = []
        for name, parameter in self._signature.parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                break
            if name not in keywords and parameter.default is not None:
                raise GateError(f"the call that the gate allowed lacks the argument {name!r}")
            positional.append(keywords.pop(name, None))
        return self._function(*positional, **keywords)
