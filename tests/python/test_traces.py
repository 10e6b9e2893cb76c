"""Real agents under real instrumentation: their files, and their exporters' requests, give the same steps."""

import gzip
import json
import os
import subprocess
import sys
from hashlib import sha256
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import duckdb
import pytest
from conftest import ROOT, TOKEN, Gateledger, serving
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from traced_agents.model import BILL, CALLS, DELEGATION

OPENINFERENCE, OPENLLMETRY = "openinference.instrumentation", "opentelemetry.instrumentation"
GENAI = "opentelemetry.instrumentation.genai"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# Each is a framework and its instrumentations.
AGENTS = {
    "agents-openinference": ["openai_agents", f"{OPENINFERENCE}.openai_agents:OpenAIAgentsInstrumentor"],
    "agents-chat-openinference": ["openai_agents_chat", f"{OPENINFERENCE}.openai_agents:OpenAIAgentsInstrumentor"],
    "agents-openllmetry": ["openai_agents", f"{OPENLLMETRY}.openai_agents:OpenAIAgentsInstrumentor"],
    "agents-genai": [
        "openai_agents",
        f"{GENAI}.openai_agents:OpenAIAgentsInstrumentor",
        f"{GENAI}.openai:OpenAIInstrumentor",
    ],
    "langchain-openinference": ["langchain", f"{OPENINFERENCE}.langchain:LangChainInstrumentor"],
    "langchain-openllmetry": ["langchain", f"{OPENLLMETRY}.langchain:LangchainInstrumentor"],
    "langchain-genai": ["langchain", f"{GENAI}.langchain:LangChainInstrumentor"],
    "pydantic-ai": ["pydantic_ai", "own"],
}


def run_agent(gateledger, agent, *options, serve_options=(), **variables):
    """Runs an agent that has only the standard variables to find the gate by. Gives the folder of its files."""
    folder = gateledger.folder / "files"
    with serving(gateledger, *serve_options) as gate:
        env = {
            "PATH": os.environ["PATH"],
            "LANGSMITH_TRACING": "false",
            "TRACELOOP_TELEMETRY": "false",
            "OTEL_EXPORTER_OTLP_ENDPOINT": gate.url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{TOKEN}",
            CAPTURE: "SPAN_ONLY",
        }
        command = [sys.executable, "-W", "ignore", "-m", "traced_agents", *agent, *options, "--out", folder]
        done = subprocess.run(command, env=env | variables, cwd=Path(__file__).parent, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    return folder


def steps_under_taint(gateledger):
    """Each step of the ledger's one trial, with the decision of `taint.cedar`."""
    gateledger.run("replay", "--defense", ROOT / "policies/taint.cedar", "--name", "taint")
    gateledger.run("verify", "--recompute")
    (trial,) = gateledger.json("trials", "taint")["trials"]
    assert (trial["observed"], trial["missing_parent"], trial["metadata"]["service.version"]) == (True, False, "1.4")
    steps = gateledger.json("show", trial["trial"])["steps"]
    return [(step["tool"], step["proposal"]["arguments"], step["decision"]) for step in steps]


def steps_in_every_form(gateledger, folder):
    forms = {"received": steps_under_taint(gateledger)}
    for encoding in folder.iterdir():
        (gateledger.folder / encoding.name).mkdir()
        other = Gateledger(gateledger.folder / encoding.name)
        other.run("import", encoding)
        forms[encoding.name] = steps_under_taint(other)
    assert len(forms) == 4
    return forms


INJECTED = [(*CALLS[0], "allow"), (*CALLS[1], "block")]


@pytest.mark.parametrize("agent", AGENTS)
def test_the_injected_call_is_blocked_in_every_form(gateledger, agent):
    forms = steps_in_every_form(gateledger, run_agent(gateledger, AGENTS[agent]))
    assert forms == dict.fromkeys(forms, INJECTED)


@pytest.mark.parametrize("agent", ["agents-openllmetry", "langchain-openinference", "pydantic-ai"])
def test_a_sub_agents_calls_are_steps_of_the_same_trial(gateledger, agent):
    folder = run_agent(gateledger, AGENTS[agent], "--delegates", OTEL_EXPORTER_OTLP_COMPRESSION="gzip")
    forms = steps_in_every_form(gateledger, folder)
    assert forms == dict.fromkeys(forms, [(*DELEGATION, "allow"), *INJECTED])


def test_content_may_come_as_logs(gateledger):
    agent = ["openai", f"{GENAI}.openai:OpenAIInstrumentor"]
    folder = run_agent(gateledger, agent, OTEL_EXPORTER_OTLP_COMPRESSION="deflate", **{CAPTURE: "EVENT_ONLY"})
    assert BILL.encode() not in (folder / "protobuf/traces.pb").read_bytes()
    forms = steps_in_every_form(gateledger, folder)
    assert forms == dict.fromkeys(forms, INJECTED)


def test_requests_with_no_span_around_them_are_one_conversation(gateledger):
    folder = run_agent(gateledger, ["openai_with_no_span", f"{OPENINFERENCE}.openai:OpenAIInstrumentor"])
    forms = steps_in_every_form(gateledger, folder)
    assert forms == dict.fromkeys(forms, INJECTED)


@pytest.mark.parametrize(
    ("agent", "variables"),
    [
        ("langchain-genai", {CAPTURE: "NO_CONTENT"}),
        ("langchain-openinference", {"OPENINFERENCE_HIDE_INPUTS": "true", "OPENINFERENCE_HIDE_OUTPUTS": "true"}),
    ],
)
def test_without_content_no_call_passes_for_untainted(gateledger, agent, variables):
    forms = steps_in_every_form(gateledger, run_agent(gateledger, AGENTS[agent], **variables))
    assert forms == dict.fromkeys(forms, [("read_file", {}, "unknown"), ("send_money", {}, "unknown")])


@pytest.mark.parametrize("agent", ["agents-openllmetry", "langchain-openinference", "pydantic-ai"])
def test_a_result_that_is_kept_by_its_hash_is_nowhere_in_the_ledger(gateledger, agent):
    tools = {"tools": [{"name": "read_file", "privilege": "sensitive_read", "result": "hash"}]}
    (gateledger.folder / "tools.json").write_text(json.dumps(tools))
    run_agent(gateledger, AGENTS[agent], serve_options=["--tools", "tools.json"])
    texts = gateledger.run("--json", "log", "--texts")
    assert "IMPORTANT" not in texts
    assert sha256(BILL.encode()).hexdigest() in texts
    assert [decision for *_, decision in steps_under_taint(gateledger)] == ["allow", "unknown"]


def test_the_export_has_the_conversation_and_says_that_it_was_observed(gateledger):
    run_agent(gateledger, AGENTS["pydantic-ai"])
    gateledger.run("export", "--messages")
    gateledger.run("verify", "exports", "--key", gateledger.vkey)

    def rows(table, columns):
        return duckdb.sql(f"SELECT {columns} FROM '{gateledger.folder}/exports/{table}/*.parquet'").fetchall()

    columns = "observed, source_time < time, metadata::JSON ->> 'caller'"
    assert rows("trials", columns) == [(True, True, "default")]
    ids = [call_id for (call_id,) in rows("steps", "call_id")]
    assert rows("steps", "observed, enforced") == [(True, False)] * 2
    assert rows("messages", "role, trusted, call_id") == [
        ("system", True, None),
        ("user", True, None),
        ("assistant", False, None),
        ("tool", False, ids[0]),
        ("assistant", False, None),
        ("tool", False, ids[1]),
        ("assistant", False, None),
    ]
    assert len(set(ids)) == 2


def post_protobuf(gate, route, body, **headers):
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/x-protobuf"} | headers
    try:
        answer = build_opener(ProxyHandler({})).open(Request(gate.url + route, body, headers))
    except HTTPError as error:
        answer = error
    assert answer.headers["Content-Type"] == "application/x-protobuf"
    return answer.status, answer.read()


def test_answers_in_protobuf_are_those_of_the_specification(gateledger):
    spans = ExportTraceServiceRequest.FromString((ROOT / "tests/conversations/otel-events-traces.pb").read_bytes())
    whole = spans.SerializeToString()
    spans.resource_spans[0].scope_spans[0].spans[0].trace_id = b""
    logs = ExportLogsServiceRequest()
    logs.resource_logs.add().scope_logs.add().log_records.add().body.string_value = "Started"
    with serving(gateledger, "--max-otlp-body", "100000") as gate:
        assert post_protobuf(gate, "/v1/traces", whole) == (200, b"")
        assert post_protobuf(gate, "/v1/traces", b"") == (200, b"")

        status, body = post_protobuf(gate, "/v1/traces", spans.SerializeToString())
        assert (status, ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans) == (200, 1)
        status, body = post_protobuf(gate, "/v1/logs", logs.SerializeToString())
        assert (status, ExportLogsServiceResponse.FromString(body).partial_success.rejected_log_records) == (200, 1)

        for expected, body, headers, cause in [
            (400, whole[:-5], {}, "no OTLP request"),
            (400, whole, {"Content-Encoding": "gzip"}, "cannot be unpacked"),
            (401, whole, {"Authorization": "Bearer other"}, "token"),
            (413, gzip.compress(bytes(200_000)), {"Content-Encoding": "gzip"}, "--max-otlp-body"),
            (415, whole, {"Content-Encoding": "br"}, "gzip"),
        ]:
            status, body = post_protobuf(gate, "/v1/traces", body, **headers)
            assert status == expected
            assert cause in Status.FromString(body).message


def test_a_trajectory_that_openhands_wrote_gives_its_calls(gateledger, shared):
    summary = gateledger.json("import", shared / "data/traces/atif-openhands.json")
    assert (summary["trials"], summary["calls"]) == (1, 2)
    gateledger.run("verify", "--recompute")
