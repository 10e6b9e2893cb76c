"""`serve` under faults, alone or with a job beside it: no answer is lost, and no use is granted twice."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random

from .case import require
from .fixtures import APPROVED_DEVICES, OUTCOME_BYTES, Fixtures, Start
from .gate_client import GateClient, GateGone, Json, serve_arguments, stop
from .jobs import Import, Job, Redact
from .ledger import Event, Exit, Running


class Serve(Job):
    """An agent makes each approved change, reports it, and tries it again. Halfway, a segment is sealed."""

    name = "serve"
    beside_kind: type[Job] | None = None

    def __init__(self, fixtures: Fixtures, start: Start, folder: Path) -> None:
        super().__init__(fixtures, start, folder)
        self.beside = None if self.beside_kind is None else self.beside_kind(fixtures, start, self.ledger)
        self.beside_ended: Exit | None = None
        # Gets the number of each change, from 1, before the agent asks for it.
        self.on_change: Callable[[int], None] = lambda number: None
        # Gets the job beside the gate, as soon as that has started.
        self.on_job: Callable[[Running], None] = lambda job: None
        self.starts = 0
        self.answers: dict[str, Json] = {}
        self.reported: set[str] = set()

    def arguments(self) -> list[str]:
        return serve_arguments(self.fixtures.approvals)

    def start(self, under: Sequence[str] = ()) -> Running:
        self.starts += 1
        gate = super().start(under)
        pool = ThreadPoolExecutor(1)
        client = pool.submit(self._use_and_stop, gate)
        pool.shutdown(wait=False)
        return replace(gate, client=client)

    def _use_and_stop(self, gate: Running) -> None:
        try:
            client = GateClient(gate)
        except GateGone:
            # It could not start, and is ending by itself.
            return
        job = self.beside.start() if self.beside else None
        try:
            if job:
                self.on_job(job)
            with contextlib.suppress(GateGone):
                for number, device in enumerate(APPROVED_DEVICES, 1):
                    self.on_change(number)
                    self._change_twice(client, device)
        finally:
            try:
                self.beside_ended = job.wait(may_be_killed=True) if job else None
            finally:
                stop(gate)

    def _change_twice(self, client: GateClient, device: str) -> None:
        # After a restart this is a retry, since the key is the same.
        answer = client.change(device, key=device)
        require(answer["decision"] == "allow", f"the first change of {device} got {answer}")
        if earlier := self.answers.get(device):
            require(answer["replayed"] and answer["seq"] == earlier["seq"], f"{earlier} became {answer}")
        self.answers[device] = answer

        client.report(answer, _result_of(device))
        self.reported.add(device)

        key = f"{device} again {self.starts}"
        again = self.answers[key] = client.change(device, key)
        require(again["reasons"] == ["approval_used_up"], f"the second change of {device} got {again}")

    def require_acknowledged(self, ended: Exit, events: list[Event]) -> None:
        for answer in self.answers.values():
            event = events[answer["seq"]] if answer["seq"] < len(events) else None
            is_kept = event is not None and event["data"].get("verdict") == answer["decision"]
            require(is_kept, f"the answer {answer} is on record as {event}")

        new_events = events[len(self.began_with.events) :]
        results = Counter(event["texts"][0] for event in new_events if event["kind"] == "outcome")
        for device in self.reported:
            count = results[_result_of(device)]
            require(count == 1, f"the outcome of {device} is recorded {count} times")

        # Each device has a trial of its own.
        decisions = [event["data"] for event in new_events if event["kind"] == "decision" and event["run"] == "live"]
        uses = Counter(decision["trial"] for decision in decisions if decision["verdict"] == "allow")
        require(all(count == 1 for count in uses.values()), f"a single use was granted twice: {uses}")

        if self.beside and self.beside_ended:
            self.beside.require_acknowledged(self.beside_ended, events)
        super().require_acknowledged(ended, events)

    def require_done(self, events: list[Event]) -> None:
        require(self.reported == set(APPROVED_DEVICES), "the gate ended well, but had not answered every call")
        require(len(list(self.ledger.folder.glob("journal/*.idx"))) > 0, "no segment was sealed")

    def rerun(self, survivors: list[Event]) -> Exit:
        ended = super().rerun(survivors)
        if self.beside_ended:
            self.beside_ended.require_success()
        return ended


class ServeAndImport(Serve):
    name = "serve, with import"
    beside_kind = Import


class ServeAndRedact(Serve):
    name = "serve, with redact"
    beside_kind = Redact
    erasable = Redact.erasable


def _result_of(device: str) -> str:
    return Random(device).randbytes(OUTCOME_BYTES).hex()
