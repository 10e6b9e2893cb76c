"""Holds from Python, and the webhook under its reference verifier."""

import asyncio
import base64
import json
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from conftest import TOKEN, serving
from gateledger import Blocked, Gate
from jsonschema import validate
from standardwebhooks import Webhook

ANN = {"Authorization": "Bearer ann-0123456789abcdef"}
SECRET = "whsec_" + base64.b64encode(b"a throw-away secret for tests").decode()
CHANGE = {"device": "edge-1", "patch": "password hunter2"}


@contextmanager
def holding(gateledger, *options):
    tokens = f'agent = "{TOKEN}"\nann = {{ token = "ann-0123456789abcdef", role = "approver" }}\n'
    (gateledger.folder / "tokens.toml").write_text(tokens)
    with serving(gateledger, "--tokens", "tokens.toml", "--hold", *options) as gate:
        yield gate


def as_ann(gate, path, body=None):
    response = httpx2.request(
        "GET" if body is None else "POST", gate.url + path, json=body, headers=ANN, trust_env=False
    )
    return response.raise_for_status().json()


def answer_next(gate, verdict):
    deadline = time.monotonic() + 30
    while not (holds := as_ann(gate, "/v1/holds")["holds"]):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return as_ann(gate, f"/v1/holds/{holds[0]['id']}/{verdict}", {"reason": "Not tonight"})


def test_a_function_waits_for_its_approval_and_runs_once(gateledger):
    ran = []
    with holding(gateledger) as gate, ThreadPoolExecutor() as pool:
        client = Gate(gate.url, TOKEN, hold_wait=60)

        @client.tool
        def apply_config_change(device, patch):
            ran.append(device)

        pool.submit(answer_next, gate, "approve")
        apply_config_change(**CHANGE)
        pool.submit(answer_next, gate, "reject")
        with pytest.raises(Blocked, match="is rejected. ann said: Not tonight"):
            apply_config_change(**CHANGE)

        with pytest.raises(Blocked, match="People have been asked") as unanswered:
            Gate(gate.url, TOKEN, hold_wait=0.1).new_trial().decide("apply_config_change", CHANGE)
        assert unanswered.value.hold["status"] == "pending"
        with pytest.raises(Blocked, match="too few people may approve"):
            client.new_trial(on_behalf_of="Ann@example.com").decide("apply_config_change", CHANGE)
    assert ran == ["edge-1"]


def test_a_cancelled_wait_spends_no_approval(gateledger):
    async def cancel(gate, trial):
        asking = asyncio.create_task(trial.adecide("apply_config_change", CHANGE))
        while not as_ann(gate, "/v1/holds")["holds"]:
            await asyncio.sleep(0.02)
        asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)

    with holding(gateledger) as gate:
        trial = Gate(gate.url, TOKEN, hold_wait=60).new_trial()
        asyncio.run(cancel(gate, trial))
        answer_next(gate, "approve")
        for waiter in [thread for thread in threading.enumerate() if thread.name.startswith("gateledger_")]:
            waiter.join()
        trial.hold_wait = 0
        assert trial.decide("apply_config_change", CHANGE).arguments == CHANGE


def test_holds_keep_to_the_openapi_document(gateledger):
    with holding(gateledger) as gate:
        spec = json.loads(gate.fetch("/openapi.json"))
        held = gate.post("/v1/decisions", {"trial": "t", "call": {"tool": "apply_config_change", "arguments": CHANGE}})
        path = f"/v1/holds/{held['hold']['id']}"
        for route, method, answer in [
            ("/v1/decisions", "post", held),
            ("/v1/holds", "get", as_ann(gate, "/v1/holds")),
            ("/v1/holds/{id}", "get", json.loads(gate.fetch(path))),
            ("/v1/holds/{id}/approve", "post", as_ann(gate, path + "/approve", {})),
            ("/v1/holds/{id}/reject", "post", as_ann(gate, path + "/reject", {})),
            ("/v1/caller", "get", as_ann(gate, "/v1/caller")),
        ]:
            schema = spec["paths"][route][method]["responses"]["200"]["content"]["application/json"]["schema"]
            validate(answer, schema | {"components": spec["components"]})


@contextmanager
def receiver():
    """Yields its address, what it has taken, and an event that says whether it takes anything."""
    taken, is_up = queue.Queue(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            notice = Webhook(SECRET).verify(body, dict(self.headers))
            if is_taken := is_up.is_set():
                taken.put((self.headers["webhook-id"], notice))
            self.send_response(204 if is_taken else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook", taken, is_up
        finally:
            server.shutdown()


def test_the_webhook_hears_all_in_order_across_an_outage_and_a_restart(gateledger):
    gateledger.env["GATELEDGER_WEBHOOK_SECRET"] = SECRET
    with receiver() as (url, taken, is_up):
        with holding(gateledger, "--webhook", url) as gate:
            for tool, arguments in [("fetch_logs", {"device": "a"}), ("wipe", {}), ("apply_config_change", CHANGE)]:
                gate.post("/v1/decisions", {"trial": "t", "call": {"tool": tool, "arguments": arguments}})
            answer_next(gate, "approve")
        with holding(gateledger, "--webhook", url):
            tokens = gateledger.folder / "tokens.toml"
            good = tokens.read_text()
            tokens.write_text(good + "broken")
            is_up.set()
            heard = [taken.get(timeout=60) for _ in range(4)]
            tokens.write_text(good)
            heard.append(taken.get(timeout=60))
    types = ["call.blocked", "call.held", "hold.approval", "gate.unhealthy", "gate.healthy"]
    assert [notice["type"] for _, notice in heard] == types
    assert len({id for id, _ in heard}) == 5
    assert heard[1][1]["data"]["devices"] == ["edge-1"]
    assert "hunter2" not in json.dumps(heard) and TOKEN not in json.dumps(heard)
