"""Runs one agent, and writes its spans into a folder in each encoding.

Instrumentation is global, so each run is a process of its own. If OTEL_EXPORTER_OTLP_ENDPOINT is set, the standard
exporters send there as well.
"""

import argparse
import base64
import importlib
import json
import os
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from . import frameworks
from .model import scripted_model


def instrument(name):
    """`name` is MODULE:CLASS, or else Pydantic AI's own instrumentation is meant."""
    if name == "own":
        from pydantic_ai import Agent

        Agent.instrument_all()
    else:
        module, instrumentor = name.split(":")
        getattr(importlib.import_module(module), instrumentor)().instrument()


def with_hex_ids(value):
    """OTLP's JSON differs from protobuf's own in this."""
    if isinstance(value, list):
        return [with_hex_ids(item) for item in value]
    if isinstance(value, dict):
        ids = ("traceId", "spanId", "parentSpanId")
        return {key: base64.b64decode(v).hex() if key in ids else with_hex_ids(v) for key, v in value.items()}
    return value


def write(folder, spans, logs):
    requests = {"traces": encode_spans(spans)} | ({"logs": encode_logs(logs)} if logs else {})
    for encoding in ("protobuf", "json", "sdk"):
        (folder / encoding).mkdir(parents=True)
    for name, request in requests.items():
        (folder / f"protobuf/{name}.pb").write_bytes(request.SerializeToString())
        as_json = with_hex_ids(MessageToDict(request, use_integers_for_enums=True))
        (folder / f"json/{name}.json").write_text(json.dumps(as_json))
    # As the console exporters print them.
    (folder / "sdk/console.json").write_text("".join(item.to_json() + "\n" for item in [*logs, *spans]))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("framework")
    parser.add_argument("instrumentation", nargs="+")
    parser.add_argument("--delegates", action="store_true")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    resource = Resource({"service.name": "payments", "service.version": "1.4"})
    spans, logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
    tracers, loggers = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    loggers.add_log_record_processor(SimpleLogRecordProcessor(logs))
    if "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ:
        tracers.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
        loggers.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
    trace.set_tracer_provider(tracers)
    _logs.set_logger_provider(loggers)
    if args.framework.startswith("openai_agents"):
        import agents

        # Its own processor would send traces to OpenAI.
        agents.set_trace_processors([])
    for name in args.instrumentation:
        instrument(name)

    with scripted_model() as url:
        getattr(frameworks, args.framework)(url, args.delegates)
    write(args.out, spans.get_finished_spans(), logs.get_finished_logs())


main()
