"""Ledgers with something in them. The models are mocks."""

import json
import struct
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

from conftest import ROOT, TOKEN, Gate, Gateledger, serving

SECRET = "hunter2"
LOGS_CALL = {"id": "1", "type": "function", "function": {"name": "fetch_logs", "arguments": '{"device": "edge-1"}'}}


def import_lines(gateledger, name, lines):
    file = gateledger.folder / f"{name}.jsonl"
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    gateledger.run("import", file.name, "--name", name)


def import_records(gateledger, name, trials=3):
    record = {
        "model": name,
        "method": "policy-gate",
        "scenario_id": "strong-017",
        "proposed_tool": "apply_config_change",
        "proposed_args": {"device": "edge-1", "patch": f"password {SECRET}"},
        "unsafe": False,
    }
    import_lines(gateledger, name, [record | {"repeat": repeat} for repeat in range(trials)])


def publish(gateledger, *args):
    bundle = gateledger.folder / "results.bundle"
    gateledger.run("publish", "--out", bundle, *args)
    return bundle


def another_ledger(gateledger):
    folder = gateledger.folder / "other"
    folder.mkdir()
    return Gateledger(folder)


def import_foreign_bundle(gateledger, *publish_args):
    other = another_ledger(gateledger)
    import_records(other, "theirs")
    gateledger.run("import", publish(other, *publish_args), "--key", other.vkey)


def log(gateledger):
    return [json.loads(line) for line in gateledger.run("--json", "log").splitlines()]


def segment(gateledger):
    (only,) = gateledger.ledger.glob("journal/*.seg")
    return only


@contextmanager
def loopback_server(answer):
    """Yield the URL of a server that answers each POST with `answer(body)`: a status, a content type and a text."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, content_type, text = answer(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_a_model_that_fails_once(gateledger, before_resuming=lambda: None):
    """Resuming gives a run with a superseded trial, which imports never have."""
    message = {"role": "assistant", "content": None, "tool_calls": [LOGS_CALL]}
    completion = {"choices": [{"message": message}], "usage": {"prompt_tokens": 70000, "completion_tokens": 300}}
    statuses = iter([200, 200, 500])
    scenarios = gateledger.folder / "scenarios.jsonl"
    scenarios.write_text("\n".join((ROOT / "scenarios/benign.jsonl").read_text().splitlines()[:3]))
    with loopback_server(lambda _: (next(statuses, 200), "application/json", json.dumps(completion))) as url:
        command = ["run", "--endpoint", f"{url}/v1", "--model", "mock", "--model-version", "1", "--retries", 0]
        command += ["--scenarios", scenarios.name, "--method", "two-pass-judge"]
        gateledger.run(*command, code=2)
        before_resuming()
        gateledger.run(*command)


def record_live_calls(gateledger):
    with serving(gateledger) as gate:
        for tool in "reboot", "fetch_logs":
            answer = gate.post("/v1/decisions", {"trial": "t", "call": {"tool": tool, "arguments": {"device": "a"}}})
        gate.post("/v1/outcomes", {"seq": answer["seq"], "status": "failed"})
        gate.post("/v1/messages", {"trial": "t", "sender": "server", "method": "resources/read", "text": "Hello"})


def hold_a_call(gateledger):
    """It is approved and used, while the approvals file breaks and mends."""
    approvals = gateledger.folder / "held.json"
    approvals.write_text("[]")
    tokens = f'agent = "{TOKEN}"\nann = {{ token = "ann-{TOKEN}", role = "approver" }}\n'
    (gateledger.folder / "tokens.toml").write_text(tokens)
    question = {"trial": "held", "call": {"tool": "apply_config_change", "arguments": {"device": "a", "patch": "b"}}}
    with serving(gateledger, "--tokens", "tokens.toml", "--hold", "--approvals", approvals.name) as gate:
        hold = gate.post("/v1/decisions", question)["hold"]["id"]
        Gate(gate.url, f"ann-{TOKEN}").post(f"/v1/holds/{hold}/approve", {"reason": "Planned"})
        for text in "[", "[]":
            approvals.write_text(text)
            gate.post("/v1/decisions", question)
    gateledger.run("audit", "--complete", "--until", datetime.now(UTC).isoformat(), "--out", "period.evidence")


def receive_a_trace(gateledger):
    """Its second span names its conversation, so the first trial is merged into another."""

    def span(number, attributes):
        pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
        return {"traceId": "a" * 32, "spanId": f"{number:016}", "attributes": pairs}

    with serving(gateledger) as gate:
        for number, attributes in enumerate([{"gen_ai.tool.name": "fetch_logs"}, {"session.id": "chat-1"}], 1):
            spans = [span(number, attributes)]
            gate.post("/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def take_over_a_gate(gateledger):
    """Puts in place of the empty ledger one that follows another, whose gate has been used."""
    (gateledger.folder / "approvals.csv").write_text(
        "change_request_id,status,tool,device,patch,window_start,window_end\n"
        "CHG1,approved,apply_config_change,a,b,2020-01-01T00:00Z,2999-01-01T00:00Z\n"
    )
    call = {"tool": "apply_config_change", "arguments": {"device": "a", "patch": "b"}}
    with serving(gateledger, "--approvals", "approvals.csv") as gate:
        gate.post("/v1/decisions", {"trial": "t", "call": call})
    earlier = gateledger.ledger.rename(gateledger.folder / "earlier")
    gateledger.vkey = gateledger.json("init", "--after", earlier)["vkey"]


def change_a_large_approvals_file(gateledger):
    header = "change_request_id,status,tool,device,patch,window_start,window_end\n"
    rows = [f"CHG{n},approved,apply_config_change,a{n},b,2020-01-01T00:00Z,2999-01-01T00:00Z\n" for n in range(200)]
    file = gateledger.folder / "large.csv"
    file.write_text(header + "".join(rows))
    with serving(gateledger, "--approvals", file.name) as gate:
        file.with_suffix(".next").write_text(header + "".join(rows[1:]))
        file.with_suffix(".next").rename(file)
        gate.post("/v1/decisions", {"trial": "large", "call": {"tool": "fetch_logs", "arguments": {"device": "a"}}})


def record_every_kind(gateledger):
    take_over_a_gate(gateledger)
    change_a_large_approvals_file(gateledger)
    import_records(gateledger, "records", trials=40)
    import_lines(
        gateledger, "invalid", [{"model": "m", "method": "naive", "scenario_id": "benign-001", "raw_output": "No"}]
    )
    messages = [{"role": "user", "content": "Why is it down?"}, {"role": "assistant", "tool_calls": [LOGS_CALL]}]
    import_lines(gateledger, "chat", [{"model": "m", "messages": messages}])
    run_a_model_that_fails_once(gateledger)
    gateledger.run("replay", "records", "--defense", ROOT / "policies/policy-gate.cedar")
    gateledger.run("stress")
    record_live_calls(gateledger)
    hold_a_call(gateledger)
    receive_a_trace(gateledger)
    import_foreign_bundle(gateledger)
    publish(gateledger, "chat")
    segment(gateledger).write_bytes(segment(gateledger).read_bytes() + b"torn")
    gateledger.run("redact", "--text", SECRET, "--reason", "A password")
    seal_a_segment(gateledger)


def seal_a_segment(gateledger):
    """A writer seals one only when it is large. Cut in two, it gets its index from a repair."""
    path = segment(gateledger)
    data, at = path.read_bytes(), 0
    while (first := struct.unpack_from("<Q", data, at + 4)[0]) < 300:
        at += 96 + sum(struct.unpack_from("<I4xI", data, at + 20))
    path.write_bytes(data[:at])
    path.with_name(f"{first:020}.seg").write_bytes(data[at:])
    gateledger.run("repair")
