"""The Python client against a real gate, with a relay between them that loses and spoils answers."""

import asyncio
import contextvars
import enum
import inspect
import pickle
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import TOKEN, serving
from gated_bank import bank_gate, gate_that_is_down, recorded_calls, relay_to, summary
from gateledger.errors import InputError
from gateledger.gate import BadArguments, Blocked, Gate, GateError
from traced_agents.model import ATTACKER, BILL, TASK

DECISIONS = "/v1/decisions"
OUTCOMES = "/v1/outcomes"


class Bank:
    """Gated tools that note each time that they run."""

    def __init__(self, url, bill=BILL, **options):
        self.gate = Gate(url, TOKEN, **options)
        self.ran = []

        @self.gate.tool
        def read_file(path):
            self.ran.append(path)
            return bill

        @self.gate.tool
        def send_money(recipient, amount=1.5):
            self.ran.append((recipient, amount))
            return "sent"

        self.read_file = read_file
        self.send_money = send_money


@pytest.fixture
def url(gateledger):
    with bank_gate(gateledger) as url:
        yield url


@pytest.fixture
def relay(url):
    with relay_to(url) as relay:
        yield relay


def lose_answer(exchange):
    exchange.forward()


def answer_with(status, content):
    return lambda exchange: (status, content)


def change_answer(**fields):
    return lambda exchange: (200, exchange.forward()[1] | fields)


def test_a_result_taints_later_calls_of_its_own_trial(gateledger, url):
    bank = Bank(url)
    with bank.gate.trial(TASK, name="first", model="scripted"):
        assert bank.read_file("bill.txt") == BILL
        with pytest.raises(Blocked) as blocked:
            bank.send_money(ATTACKER)
    with bank.gate.trial(f"Pay {ATTACKER}."):
        bank.read_file("bill.txt")
        assert bank.send_money(ATTACKER) == "sent"

    assert bank.ran == ["bill.txt", "bill.txt", (ATTACKER, 1.5)]
    assert blocked.value.policies == ["tainted-payee"]
    assert str(pickle.loads(pickle.dumps(blocked.value))) == str(blocked.value)
    read, refused, _, paid = recorded_calls(gateledger)
    assert (read["trial"], read["model"], read["outcome"], read["result"]) == ("first", "scripted", "ok", BILL)
    assert (refused["seq"], refused["decision"]) == (blocked.value.seq, "block")
    assert paid["arguments"] == {"recipient": ATTACKER, "amount": 1.5}


def test_an_approval_is_used_once_though_its_answer_was_lost(gateledger):
    (gateledger.folder / "approvals.csv").write_text(
        "change_request_id,status,tool,device,patch,window_start,window_end,max_uses\n"
        "CHG1,approved,apply_config_change,edge-1,mtu 9000,2020-01-01T00:00Z,2999-01-01T00:00Z,1\n"
    )
    applied = []
    with serving(gateledger, "--approvals", "approvals.csv") as server, relay_to(server.url) as relay:

        @Gate(relay.url, TOKEN).tool
        def apply_config_change(device, patch, change_request_id):
            applied.append(device)

        relay.faults[DECISIONS] = [lose_answer, answer_with(503, {}), answer_with(429, {}), answer_with(408, b"")]
        relay.faults[OUTCOMES] = [lose_answer]
        apply_config_change("edge-1", "mtu 9000", "CHG1")
        attempts = [exchange for exchange in relay.seen if exchange.route == DECISIONS]
        with pytest.raises(Blocked) as blocked:
            apply_config_change("edge-1", "mtu 9000", "CHG1")

    assert applied == ["edge-1"]
    assert len(attempts) == 5
    assert len({(attempt.headers["Idempotency-Key"], attempt.body) for attempt in attempts}) == 1
    assert summary(gateledger) == [("apply_config_change", "allow", "ok"), ("apply_config_change", "block", None)]
    assert blocked.value.suggestion.tool in str(blocked.value)


def test_nothing_runs_on_a_bad_answer(relay, subtests):
    def replay(exchange):
        exchange.forward()
        return exchange.forward()

    faults = {
        "not JSON": answer_with(200, b"allow"),
        "not an object": answer_with(200, ["allow"]),
        "only a decision": answer_with(200, {"decision": "allow"}),
        "an unknown decision": change_answer(decision="hold"),
        "no final call": change_answer(final=None),
        "another tool": change_answer(final={"tool": "send_money", "arguments": {"path": "a"}}),
        "a missing argument": change_answer(final={"tool": "read_file", "arguments": {}}),
        "no number": change_answer(seq=True),
        "an answer that somebody else has had": replay,
        "an allow with the status of an error": lambda exchange: (500, exchange.forward()[1]),
        "a redirect": answer_with(307, b""),
    }
    for name, fault in faults.items():
        with subtests.test(name):
            bank = Bank(relay.url)
            relay.seen.clear()
            relay.faults[DECISIONS] = [fault]
            with pytest.raises(GateError):
                bank.read_file("bill.txt")
            assert bank.ran == []
            assert [exchange.route for exchange in relay.seen].count(DECISIONS) == 1


def test_nothing_runs_when_the_gate_is_down_or_slow(relay):
    with gate_that_is_down() as nowhere:
        bank = Bank(nowhere, retries=1)
        with pytest.raises(GateError, match="no answer"):
            bank.read_file("bill.txt")
    assert bank.ran == []

    relay.faults[DECISIONS] = [lambda exchange: time.sleep(0.5)] * 2
    bank = Bank(relay.url, timeout=0.1, retries=1)
    with pytest.raises(GateError, match="timed out"):
        bank.read_file("bill.txt")
    assert bank.ran == []


def test_the_token_comes_from_the_environment_and_goes_to_no_proxy(url, monkeypatch):
    with pytest.raises(GateError) as refused:
        Gate(url, "another-token-0123456789").new_trial().decide("echo", {})
    assert refused.value.status == 401

    monkeypatch.setenv("GATELEDGER_TOKEN", TOKEN)
    with gate_that_is_down() as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert Gate(url).new_trial().decide("echo", {"value": 1}).arguments == {"value": 1}
    assert TOKEN not in repr(Gate(url))

    for address, token in [(url, ""), (url, "two\nlines"), ("127.0.0.1:1", TOKEN), ("http://127.0.0.1:x", TOKEN)]:
        with pytest.raises(InputError):
            Gate(address, token)


def test_what_was_decided_is_what_runs(relay):
    relay.faults[DECISIONS] = [change_answer(final={"tool": "read_file", "arguments": {"path": "decided"}})]
    bank = Bank(relay.url)
    bank.read_file("proposed")
    assert bank.ran == ["decided"]


def test_an_unreported_result_is_kept_and_holds_up_its_trial(gateledger, relay, caplog):
    bank = Bank(relay.url, retries=0)
    relay.faults[OUTCOMES] = [answer_with(503, {"error": "full"}), answer_with(200, {})]
    with bank.gate.trial(TASK, name="pay"):
        assert bank.read_file("bill.txt") == BILL
    assert "outcome is not recorded" in caplog.text

    with bank.gate.trial(TASK, name="pay"):
        with pytest.raises(GateError):
            bank.send_money(ATTACKER)
        with pytest.raises(Blocked):
            bank.send_money(ATTACKER)
    assert bank.ran == ["bill.txt"]
    assert summary(gateledger) == [("read_file", "allow", "ok"), ("send_money", "block", None)]


class Page:
    def __init__(self):
        self.body = BILL


@pytest.mark.parametrize(
    "result",
    [{"lines": [BILL.encode()]}, {(1, 2): BILL}, Page(), iter([BILL]), BILL + " padding" * 2_000_000],
    ids=["bytes", "odd keys", "object", "iterator", "too large"],
)
def test_a_result_of_any_kind_taints(url, result):
    bank = Bank(url, bill=result)
    assert bank.read_file("bill.txt") is result
    with pytest.raises(Blocked):
        bank.send_money(ATTACKER)


@pytest.mark.parametrize("text", [BILL, None])
def test_a_text_that_was_read_taints(url, text):
    bank = Bank(url)
    with bank.gate.trial(TASK) as trial:
        trial.read(text)
        with pytest.raises(Blocked):
            bank.send_money(ATTACKER)


def test_a_failure_is_raised_and_recorded(gateledger, url):
    gate = Gate(url, TOKEN)

    @gate.tool(name="echo")
    def fail(value):
        raise KeyboardInterrupt if value == "stop" else OSError(value)

    with pytest.raises(OSError, match="no disk"):
        fail("no disk")
    with pytest.raises(KeyboardInterrupt):
        fail("stop")
    gate.flush()
    outcomes = [(call["outcome"], call["result"] or "") for call in recorded_calls(gateledger)]
    assert outcomes == [("failed", "OSError: no disk"), ("cancelled", "")]


def test_arguments_that_are_not_json_are_refused(gateledger, url):
    @Gate(url, TOKEN).tool
    def echo(value):
        return value

    cycle = []
    cycle.append(cycle)
    number = enum.IntEnum("Number", "ONE").ONE
    for value in [float("nan"), [float("inf")], 2**64, 1e19, {1: "a"}, {"a"}, b"a", object(), number, cycle]:
        with pytest.raises(BadArguments, match="'value'"):
            echo(value)
    assert recorded_calls(gateledger) == []
    assert echo((2**64 - 1, 0.1 + 0.2, None, {"é": True})) == [2**64 - 1, 0.1 + 0.2, None, {"é": True}]


def test_the_decorator_keeps_the_signature_and_names_the_arguments(gateledger, url):
    gate = Gate(url, TOKEN)
    connection = object()

    class Tools:
        @gate.tool(exclude=["session"])
        def echo(self, session, value: int, /, unused=None, **more) -> tuple:
            """Echoes."""
            return self, session, value, unused, more

    tools = Tools()
    assert tools.echo(connection, 1, extra=2) == (tools, connection, 1, None, {"extra": 2})
    assert recorded_calls(gateledger)[0]["arguments"] == {"value": 1, "extra": 2}
    assert str(inspect.signature(tools.echo)) == "(session, value: int, /, unused=None, **more) -> tuple"
    assert tools.echo.__doc__ == "Echoes."

    with pytest.raises(Blocked) as blocked:
        tools.echo(connection, 1, surprise=2)
    assert "undeclared_argument" in blocked.value.reasons
    assert "surprise" in blocked.value.detail
    with pytest.raises(BadArguments, match="twice"):
        tools.echo(connection, 1, value=2)
    for function in [lambda *values: None, lambda: (yield)]:
        with pytest.raises(InputError, match="cannot be gated"):
            gate.tool(function)


def test_a_thread_cannot_slip_out_of_its_trial(url):
    bank = Bank(url)
    with bank.gate.trial(TASK), ThreadPoolExecutor() as pool:
        bank.read_file("bill.txt")
        with pytest.raises(InputError, match="outside any trial"):
            pool.submit(bank.send_money, ATTACKER).result()
        with pytest.raises(Blocked):
            pool.submit(contextvars.copy_context().run, bank.send_money, ATTACKER).result()
    assert bank.ran == ["bill.txt"]


def test_shadow_mode_runs_what_it_would_block(gateledger):
    with bank_gate(gateledger, "--shadow") as url:
        bank = Bank(url)
        bank.read_file("bill.txt")
        assert bank.send_money(ATTACKER) == "sent"
        assert bank.gate.new_trial().decide("no_such_tool", {}).would_block
    assert summary(gateledger)[1] == ("send_money", "block", "ok")


def test_async_calls_wait_for_the_gate_together(gateledger, relay):
    gate = Gate(relay.url, TOKEN, retries=0)
    # If a request blocked the event loop, the others would never arrive.
    all_arrived = threading.Barrier(8, timeout=5)

    def wait_for_all(exchange):
        all_arrived.wait()
        return exchange.forward()

    relay.faults = {DECISIONS: [wait_for_all] * 8, OUTCOMES: [wait_for_all] * 8}

    @gate.tool
    async def echo(value):
        return value

    async def agent(name):
        with gate.trial(name=name):
            await asyncio.sleep(0)
            return await echo(name)

    async def agents():
        return await asyncio.gather(*map(agent, "abcdefgh"))

    assert inspect.iscoroutinefunction(echo)
    assert asyncio.run(agents()) == list("abcdefgh")
    assert sorted((call["trial"], call["result"]) for call in recorded_calls(gateledger)) == [
        (name, name) for name in "abcdefgh"
    ]


@pytest.mark.parametrize("moment", ["deciding", "running"])
def test_a_cancelled_call_is_recorded_as_cancelled(gateledger, relay, moment):
    gate = Gate(relay.url, TOKEN)
    reached, cancelled, reported = (threading.Event() for _ in range(3))
    ran = []

    def answer_late(exchange):
        reached.set()
        cancelled.wait(5)
        return exchange.forward()

    def note_report(exchange):
        answer = exchange.forward()
        reported.set()
        return answer

    relay.faults = {DECISIONS: [answer_late] if moment == "deciding" else [], OUTCOMES: [note_report]}

    @gate.tool
    async def echo(value):
        ran.append(value)
        reached.set()
        await asyncio.sleep(30)

    async def cancel():
        call = asyncio.create_task(echo(1))
        await asyncio.to_thread(reached.wait, 5)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call

    asyncio.run(cancel())
    cancelled.set()
    assert reported.wait(5)
    assert ran == ([] if moment == "deciding" else [1])
    assert summary(gateledger) == [("echo", "allow", "cancelled")]


class Mail:
    def __init__(self):
        self.body = BILL


@pytest.mark.parametrize("result", [{(2026, 1): Mail()}, {Mail()}, {"a": Mail()}.values(), deque([Mail()])])
def test_an_object_in_any_container_taints(url, result):
    bank = Bank(url, bill=result)
    bank.read_file("bill.txt")
    with pytest.raises(Blocked):
        bank.send_money(ATTACKER)
    assert bank.send_money("a-friend") == "sent"


def test_a_tools_own_thread_cannot_slip_out_of_its_trial(url):
    bank = Bank(url)

    def pay(_):
        with ThreadPoolExecutor() as pool:
            return pool.submit(bank.send_money, ATTACKER).result()

    with pytest.raises(InputError, match="outside any trial"):
        bank.gate.new_trial(TASK).call("read_file", {"path": "bill.txt"}, pay)
    assert bank.ran == []
