"""The live gate in agent frameworks. Each module here imports its own framework, and nothing else does.

In every adapter, a block goes to the model as the tool's error, and the agent goes on. A `GateError` ends the run.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from .._gate_calls import result_text
from ..errors import InputError
from ..gate import Gate, Trial


@dataclass
class History:
    """What an agent had been told when it made a run's first call.

    Attributes:
        user_texts: The user's messages, which make up the task.
        results: Tools' results from earlier in the conversation. None stands for some that cannot be seen.
    """

    user_texts: list[str] = field(default_factory=list)
    results: list[str | None] = field(default_factory=list)

    @property
    def task(self) -> str:
        """The user's messages as one text."""
        return "\n\n".join(self.user_texts)

    def add_result(self, result: object) -> None:
        """Adds the text of a tool's result."""
        self.results.append(result_text(result))


def trial_for_run(gate: Gate, history: History, model: str | None, name: str | None = None) -> Trial:
    """The enclosing trial if there is one, or else a new one, tainted by the conversation's earlier results.

    An agent that a tool starts must join its caller's trial: its input is a model's text, and vouches for nothing.
    """
    trial = gate.current_trial
    if trial is None:
        gate._scope.require_no_block()
        # If a tool has started it on another thread, nobody can say what its caller had read.
        is_delegated = any(map(gate._scope.is_from_running_call, history.user_texts))
        trial = gate.new_trial(None if is_delegated else history.task, name=name, model=model or None)
        if is_delegated:
            trial.read(None)
    for result in history.results:
        trial.read(result)
    return trial


def refuse_ungated(tools: Iterable[str], accepted: Collection[str]) -> None:
    """Raises unless the user has accepted each of these tools, whose calls the adapter cannot stop."""
    if names := sorted(set(tools) - set(accepted)):
        raise InputError(
            f"calls to {', '.join(names)} would not pass through the gate",
            hint=f"use function tools instead, or accept that with ungated={names}",
        )
