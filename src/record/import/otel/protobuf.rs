//! OTLP's binary encoding.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Held;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::{DecodeError, Message};
use serde_json::Value;

use super::record::{Attributes, Event, Record, hex_id, of_bytes};

pub fn spans(bytes: &[u8]) -> Result<impl Iterator<Item = Record> + use<>, DecodeError> {
    let groups = ExportTraceServiceRequest::decode(bytes)?.resource_spans.into_iter();
    Ok(groups.flat_map(|group| {
        let resource = resource(group.resource);
        let spans = group.scope_spans.into_iter().flat_map(|scope| scope.spans);
        spans.map(move |span| Record { resource: Arc::clone(&resource), ..of_span(span) })
    }))
}

pub fn logs(bytes: &[u8]) -> Result<impl Iterator<Item = Record> + use<>, DecodeError> {
    let groups = ExportLogsServiceRequest::decode(bytes)?.resource_logs.into_iter();
    Ok(groups.flat_map(|group| {
        let resource = resource(group.resource);
        let logs = group.scope_logs.into_iter().flat_map(|scope| scope.log_records);
        logs.map(move |log| Record { resource: Arc::clone(&resource), ..of_log(log) })
    }))
}

fn resource(resource: Option<Resource>) -> Arc<Attributes> {
    Arc::new(attributes(resource.unwrap_or_default().attributes))
}

fn of_span(span: Span) -> Record {
    let events = span.events.into_iter();
    let failure = span.status.filter(|status| status.code() == StatusCode::Error);
    Record {
        trace: hex_id(&span.trace_id),
        span: hex_id(&span.span_id),
        parent: hex_id(&span.parent_span_id),
        name: span.name,
        start: nanoseconds(span.start_time_unix_nano),
        end: nanoseconds(span.end_time_unix_nano),
        attributes: attributes(span.attributes),
        events: events
            .map(|e| Event { name: e.name, attributes: attributes(e.attributes) })
            .collect(),
        error: failure.map(|status| status.message),
        ..Record::default()
    }
}

fn of_log(log: LogRecord) -> Record {
    let time =
        if log.time_unix_nano > 0 { log.time_unix_nano } else { log.observed_time_unix_nano };
    Record {
        is_log: true,
        trace: hex_id(&log.trace_id),
        span: hex_id(&log.span_id),
        name: log.event_name,
        start: nanoseconds(time),
        attributes: attributes(log.attributes),
        body: value(log.body),
        ..Record::default()
    }
}

fn nanoseconds(time: u64) -> i64 {
    time.try_into().unwrap_or_default()
}

fn attributes(pairs: Vec<KeyValue>) -> Attributes {
    pairs.into_iter().map(|pair| (pair.key, value(pair.value))).collect()
}

/// The decoder has bounded the depth.
fn value(any: Option<AnyValue>) -> Value {
    match any.and_then(|any| any.value) {
        Some(Held::StringValue(text)) => text.into(),
        Some(Held::BoolValue(flag)) => flag.into(),
        Some(Held::IntValue(number)) => number.into(),
        Some(Held::DoubleValue(number)) if number.is_finite() => number.into(),
        // JSON has no such number, and null would say that there was no value.
        Some(Held::DoubleValue(number)) => number.to_string().into(),
        Some(Held::ArrayValue(list)) => {
            list.values.into_iter().map(|item| value(Some(item))).collect()
        }
        Some(Held::KvlistValue(list)) => attributes(list.values).into(),
        Some(Held::BytesValue(bytes)) => of_bytes(bytes),
        _ => Value::Null,
    }
}
