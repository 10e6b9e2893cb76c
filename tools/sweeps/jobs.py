"""The commands that faults interrupt, and what must hold afterwards."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from .case import Case, require
from .fixtures import CONVERSATIONS, Fixtures, Start
from .ledger import RECOMPUTE_UNREDACTED, Event, Exit, Ledger, Running, require_kept
from .mock import MockModel
from .secret import SECRET, files_with_secret


class Job(ABC):
    """One command, on a copy of a ledger."""

    name: str
    erasable: str | None = None

    def __init__(self, fixtures: Fixtures, start: Start, place: Path | Ledger) -> None:
        """`place` is a folder for the copy, or the copy that another job has made."""
        self.fixtures = fixtures
        self.began_with = start
        self.ledger = place if isinstance(place, Ledger) else start.ledger.copy_to(place / "ledger")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:  # noqa: B027
        pass

    def __str__(self) -> str:
        return f"`{self.name}` on {self.began_with.name}"

    @abstractmethod
    def arguments(self) -> list[str]: ...

    @abstractmethod
    def require_done(self, events: list[Event]) -> None: ...

    def require_acknowledged(self, ended: Exit, events: list[Event]) -> None:
        """What the command had reported as done by the time that it ended is in `events`."""
        if ended.code == 0:
            self.require_done(events)

    def start(self, under: Sequence[str] = ()) -> Running:
        return self.ledger.start(*self.arguments(), under=under)

    def rerun(self, survivors: list[Event]) -> Exit:
        return self.start().wait().require_success()

    def require_recovery(self, case: Case, ended: Exit) -> None:
        self.ledger.copy_to(case.folder / "after-fault")
        case.story.append(f"it exited with {ended.code}")
        self.ledger.call("verify").require_success()
        survivors = self.ledger.events()
        require_kept(self.began_with.events, survivors, self.erasable)
        self.require_acknowledged(ended, survivors)

        case.story.append("the same command again")
        ended_again = self.rerun(survivors)
        self.ledger.require_both_copies_whole(*(RECOMPUTE_UNREDACTED if self.erasable else ["--recompute"]))
        events = self.ledger.events()
        require_kept(survivors, events, self.erasable)
        self.require_acknowledged(ended_again, events)

    def finished_runs(self, events: list[Event]) -> list[str]:
        return [event["run"] for event in events[len(self.began_with.events) :] if event["kind"] == "run_end"]

    def require_finished_run(self, events: list[Event], expected_trials: int) -> None:
        runs = self.finished_runs(events)
        require(bool(runs), "the command ended well, but no new run is finished")
        trials = [event["data"] for event in events if event["kind"] == "trial" and event["run"] == runs[-1]]
        distinct = {(trial["subject"]["scenario_id"], trial["prompt"], trial["defense"]["name"]) for trial in trials}
        require(
            len(trials) == len(distinct) == expected_trials,
            f"the run has {len(trials)} trials, {len(distinct)} of them distinct, and not {expected_trials}",
        )

    def require_one_new_run(self, events: list[Event]) -> None:
        started = sum(event["kind"] == "run_start" for event in events[len(self.began_with.events) :])
        require(started == 1, f"{started} runs were started, and not one")


class Run(Job):
    name = "run"

    def __enter__(self) -> Self:
        # The padding makes a reply's frame take about a page of the disk.
        self.model = MockModel(padding_bytes=2500).__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.model.__exit__()

    def arguments(self) -> list[str]:
        return self.fixtures.run_arguments(self.model, "swept")

    def require_acknowledged(self, ended: Exit, events: list[Event]) -> None:
        sent = self.model.take_markers()
        # A request is sent only once the reply before it is durable.
        acknowledged = sent if ended.code == 0 else sent[:-1]
        answers = [event for event in events if event["run"] == "swept" and event["kind"] in ("reply", "verdict")]
        recorded = Counter(json.loads(answer["texts"][0])["id"] for answer in answers)
        for number, marker in enumerate(acknowledged, 1):
            require(recorded[marker] == 1, f"acknowledged reply {number} is recorded {recorded[marker]} times")
        requests = {answer["data"]["key"]["prompt_hash"] for answer in answers}
        require(len(requests) == len(answers), f"{len(requests)} requests have {len(answers)} recorded replies")
        super().require_acknowledged(ended, events)

    def require_done(self, events: list[Event]) -> None:
        self.require_one_new_run(events)
        self.require_finished_run(events, self.fixtures.trials_per_run)


class Import(Job):
    name = "import"

    def arguments(self) -> list[str]:
        return ["import", str(self.fixtures.conversations), "--name", "chats"]

    def require_done(self, events: list[Event]) -> None:
        self.require_one_new_run(events)
        self.require_finished_run(events, CONVERSATIONS)


class Replay(Job):
    name = "replay"

    def arguments(self) -> list[str]:
        return ["replay", "chats", "--defense", "static-allowlist"]

    def require_done(self, events: list[Event]) -> None:
        self.require_finished_run(events, CONVERSATIONS)


class NamedReplay(Replay):
    name = "replay --name"

    def arguments(self) -> list[str]:
        return [*super().arguments(), "--name", "replayed"]

    def rerun(self, survivors: list[Event]) -> Exit:
        ended = self.start().wait()
        # To refuse the name is right only if the run that has it is whole.
        if self.finished_runs(survivors) and "already named" in ended.stderr:
            self.require_done(survivors)
            return ended
        return ended.require_success()


class Redact(Job):
    name = "redact"
    erasable = SECRET

    def arguments(self) -> list[str]:
        return ["redact", "--text", SECRET, "--reason", "A password"]

    def require_done(self, events: list[Event]) -> None:
        require(SECRET not in json.dumps(events), "the log still shows the secret")
        leaks = files_with_secret(self.ledger.folder)
        require(not leaks, f"the secret is still in {', '.join(leaks)}")
