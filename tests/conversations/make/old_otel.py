"""Spans under older conventions, from instrumentations that need an older SDK. Give it `events` or `openllmetry`."""

import os
import sys
from pathlib import Path

from opentelemetry import _events, _logs, trace
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk._events import EventLoggerProvider
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

FOLDER = Path(__file__).resolve().parents[1]


def main(conventions: str) -> None:
    sys.path.append(str(FOLDER.parent / "python"))
    from traced_agents import frameworks, model

    os.environ |= {"TRACELOOP_TELEMETRY": "false", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
    spans, logs = InMemorySpanExporter(), InMemoryLogExporter()
    tracers, loggers = TracerProvider(), LoggerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    loggers.add_log_record_processor(SimpleLogRecordProcessor(logs))
    trace.set_tracer_provider(tracers)
    _logs.set_logger_provider(loggers)
    _events.set_event_logger_provider(EventLoggerProvider(loggers))
    if conventions == "events":
        from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
    else:
        from opentelemetry.instrumentation.openai import OpenAIInstrumentor
    OpenAIInstrumentor().instrument()

    with model.scripted_model() as url:
        frameworks.openai(url, delegates=False)
    if conventions == "events":
        (FOLDER / "otel-events-traces.pb").write_bytes(encode_spans(spans.get_finished_spans()).SerializeToString())
        (FOLDER / "otel-events-logs.pb").write_bytes(encode_logs(logs.get_finished_logs()).SerializeToString())
    else:
        printed = "".join(span.to_json() + "\n" for span in spans.get_finished_spans())
        (FOLDER / "otel-openllmetry.json").write_text(printed)


main(sys.argv[1])
