//! Spans and logs as JSON: OTLP's encoding, Tempo's and Jaeger's, and what the Python SDK prints.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::record::{Attributes, Event, Record, SPAN_ID_BYTES, TRACE_ID_BYTES, hex_id, of_bytes};
use crate::record::import::mended::Mended;
use crate::record::import::source_info;
use crate::support::input::{self, JsonRecord, fold, json, spans};
use crate::{Error, Result};

/// The keys that lead down to the spans and logs, as [`letters`] has them.
const LIST_KEYS: [&str; 13] = [
    "resourcespans",
    "batches",
    "scopespans",
    "instrumentationlibraryspans",
    "spans",
    "resourcelogs",
    "scopelogs",
    "instrumentationlibrarylogs",
    "logrecords",
    "data",
    "traces",
    "trace",
    "result",
];
/// What an object around an empty list may have instead. Metrics hold no call.
const OTHER_KEYS: [&str; 5] =
    ["resource", "scope", "instrumentationlibrary", "schemaurl", "resourcemetrics"];
/// Only a span or a log has one of these.
const RECORD_KEYS: [&str; 7] =
    ["spanid", "context", "attributes", "body", "name", "timeunixnano", "observedtimeunixnano"];
const MOST_LEVELS: usize = 12;

fn letters(key: &str) -> String {
    fold(key).replace('_', "")
}

/// Gives `take` each record, with its twin if it has one. Only one record at a time is parsed.
pub fn each_record(
    text: &str,
    first_line: usize,
    take: &mut dyn FnMut(Record, Option<Record>) -> Result<()>,
) -> Result<()> {
    let Mended { text, twin } = Mended::new(text);
    let mut twins = Vec::new();
    if let Some(twin) = &twin {
        each_source(twin, first_line, &mut |source, _| {
            twins.push(source.to_owned());
            Ok(())
        })?;
    }
    let mut twins = twins.into_iter();
    each_source(&text, first_line, &mut |source, resource| {
        let parse = |source: &str| json::parse(source).map_err(Error::input);
        let twin = twins.next().filter(|twin| twin != source);
        let twin = twin.as_deref().map(parse).transpose()?;
        take(record(parse(source)?, resource), twin.map(|twin| record(twin, resource)))
    })
}

type TakeSource<'a> = &'a mut dyn FnMut(&str, &Arc<Attributes>) -> Result<()>;

fn each_source(text: &str, first_line: usize, take: TakeSource<'_>) -> Result<()> {
    for top in input::json_records(text, first_line)? {
        let JsonRecord { line, source } = top?;
        walk(source, &Arc::default(), MOST_LEVELS, take).map_err(|(part, error)| {
            let before = &source[..part.as_ptr().addr() - source.as_ptr().addr()];
            error.within(format_args!("line {}", line + before.matches('\n').count()))
        })?;
    }
    Ok(())
}

/// On a failure, gives the part of `source` that it is about.
fn walk<'a>(
    source: &'a str,
    resource: &Arc<Attributes>,
    levels_left: usize,
    take: TakeSource<'_>,
) -> Result<(), (&'a str, Error)> {
    let no_span = || (source, Error::input("it is no span, log record or list of them"));
    let levels_left = levels_left.checked_sub(1).ok_or_else(no_span)?;
    if source.starts_with('[') {
        return spans::members(source).try_for_each(|item| walk(item, resource, levels_left, take));
    } else if !source.starts_with('{') {
        return Err(no_span());
    }
    let mut members = spans::members(source);
    let entries = Vec::from_iter(std::iter::from_fn(|| {
        Some((letters(members.next()?.trim_matches('"')), members.next()?))
    }));
    let has = |keys: &[&str]| entries.iter().any(|(key, _)| keys.contains(&key.as_str()));
    if has(&RECORD_KEYS) && !has(&["spans"]) {
        return take(source, resource).map_err(|error| (source, error));
    } else if !entries.is_empty() && !has(&LIST_KEYS) && !has(&OTHER_KEYS) {
        return Err(no_span());
    }
    let is_list_of_objects = |value: &str| value.starts_with('[') && value.contains('{');
    if !has(&LIST_KEYS)
        && !has(&["resourcemetrics"])
        && let Some((key, _)) = entries.iter().find(|(_, value)| is_list_of_objects(value))
    {
        return Err((source, Error::input(format!("`{key:.60}` is not read, and may hold spans"))));
    }
    let mut resource = Arc::clone(resource);
    if let Some((_, own)) = entries.iter().find(|(key, _)| key == "resource") {
        let own = json::parse(own).map_err(|cause| (*own, Error::input(cause)))?;
        resource = Arc::new(resource_attributes(own));
    }
    let lists =
        entries.iter().filter(|(key, list)| LIST_KEYS.contains(&key.as_str()) && *list != "null");
    lists.into_iter().try_for_each(|(_, list)| walk(list, &resource, levels_left, take))
}

fn resource_attributes(mut resource: Value) -> Attributes {
    attributes(take_first(&mut resource, &["attributes"]))
}

/// Takes out the value under the first of `keys` that has one.
fn take_first(object: &mut Value, keys: &[&str]) -> Value {
    let key = keys.iter().find(|key| !object[key].is_null());
    key.map(|key| object[key].take()).unwrap_or_default()
}

fn record(mut logged: Value, resource: &Arc<Attributes>) -> Record {
    const START_KEYS: [&str; 2] = ["startTimeUnixNano", "start_time_unix_nano"];
    const LOG_TIME_KEYS: [&str; 4] =
        ["timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano"];
    let is_log = ["body", "eventName", "event_name", "severityNumber", "severity_number"]
        .iter()
        .chain(&LOG_TIME_KEYS)
        .any(|key| logged.get(key).is_some());
    // Only OTLP says of each value what its type is.
    let is_typed = logged["attributes"].is_array()
        || LOG_TIME_KEYS.iter().any(|key| logged.get(key).is_some());
    let start = nanoseconds(&logged, &START_KEYS)
        .or_else(|| nanoseconds(&logged, &LOG_TIME_KEYS))
        .or_else(|| {
            any_time(&logged, &["start_time", "startTime", "timestamp", "observed_timestamp"])
        })
        .unwrap_or_default();
    // Jaeger gives a duration in microseconds.
    let end = nanoseconds(&logged, &["endTimeUnixNano", "end_time_unix_nano"])
        .or_else(|| any_time(&logged, &["end_time", "endTime"]))
        .or_else(|| start.checked_add(logged["duration"].as_i64()?.checked_mul(1000)?))
        .unwrap_or_default();
    let id_at = |places: &[&str], bytes| {
        let mut given = places.iter().filter_map(|place| logged.pointer(place));
        given.find(|id| !id.is_null()).map(|given| id(given, bytes)).unwrap_or_default()
    };
    let trace = id_at(&["/traceId", "/trace_id", "/traceID", "/context/trace_id"], TRACE_ID_BYTES);
    let span = id_at(&["/spanId", "/span_id", "/spanID", "/context/span_id"], SPAN_ID_BYTES);
    let parent_places = [
        "/parentSpanId",
        "/parent_span_id",
        "/parent_id",
        "/parentId",
        "/parent/span_id",
        "/references/0/spanID",
    ];
    let parent = id_at(&parent_places, SPAN_ID_BYTES);
    let body = take_first(&mut logged, &["body"]);
    let name = take_first(&mut logged, &["name", "operationName", "eventName", "event_name"]);
    let events = take_first(&mut logged, &["events", "span_events", "logs"]);
    Record {
        is_log,
        trace,
        span,
        parent,
        name: json::text_of(&name),
        start,
        end,
        attributes: attributes(take_first(&mut logged, &["attributes", "tags"])),
        events: into_items(events).map(event).collect(),
        error: failure(&logged["status"]),
        body: if is_typed { typed(body) } else { body },
        resource: match take_first(&mut logged, &["resource"]) {
            Value::Null => Arc::clone(resource),
            own => Arc::new(resource_attributes(own)),
        },
    }
}

fn into_items(list: Value) -> impl Iterator<Item = Value> {
    match list {
        Value::Array(items) => items.into_iter(),
        _ => Vec::new().into_iter(),
    }
}

fn event(mut logged: Value) -> Event {
    let mut attributes = attributes(take_first(&mut logged, &["attributes", "fields"]));
    let name = match take_first(&mut logged, &["name", "event_name"]) {
        // Jaeger has it among the fields.
        Value::Null => attributes.shift_remove("event").unwrap_or_default(),
        name => name,
    };
    Event { name: json::text_of(&name), attributes }
}

fn failure(status: &Value) -> Option<String> {
    let code = json::text_of(status.get("code").or(status.get("status_code"))?).to_lowercase();
    let message = status.get("message").or(status.get("description")).unwrap_or(&Value::Null);
    (code == "2" || code.ends_with("error")).then(|| json::text_of(message))
}

fn nanoseconds(logged: &Value, keys: &[&str]) -> Option<i64> {
    let count = |time: &Value| {
        time.as_i64()
            .or_else(|| time.as_str()?.parse().ok())
            .or(time.as_f64().map(|time| time as i64))
    };
    keys.iter().find_map(|key| count(&logged[key]).filter(|time| *time > 0))
}

/// A count that is no plausible time is still good for the order.
fn any_time(logged: &Value, keys: &[&str]) -> Option<i64> {
    let read = keys.iter().find_map(|key| source_info::time(&logged[key])?.timestamp_nanos_opt());
    read.or_else(|| nanoseconds(logged, keys))
}

/// OTLP writes ids in hex, and protobuf's own JSON in base64. Some tools drop leading zeros.
fn id(given: &Value, bytes: usize) -> String {
    let text = json::text_of(given);
    let digits = text.strip_prefix("0x").unwrap_or(&text);
    let padded = format!("{digits:0>width$}", width = 2 * bytes);
    let from_base64 = || STANDARD.decode(&text).ok().filter(|decoded| decoded.len() == bytes);
    hex::decode(padded).ok().or_else(from_base64).map_or_else(|| text.clone(), |id| hex_id(&id))
}

/// From an object, or from a list of keys and values.
fn attributes(listed: Value) -> Attributes {
    let pair = |mut pair: Value| {
        let key = json::text_of(&take_first(&mut pair, &["key"]));
        (key, typed(take_first(&mut pair, &["value"])))
    };
    match listed {
        Value::Object(object) => object,
        list => into_items(list).map(pair).collect(),
    }
}

/// What one of OTLP's `AnyValue`s holds. Anything else is taken as it stands.
fn typed(any: Value) -> Value {
    let Value::Object(mut object) = any else { return any };
    let Some((key, held)) = object.iter_mut().next() else { return Value::Null };
    match letters(key).as_str() {
        "stringvalue" | "boolvalue" | "doublevalue" => held.take(),
        "bytesvalue" => STANDARD.decode(json::text_of(held)).map_or_else(|_| held.take(), of_bytes),
        "intvalue" => held
            .as_str()
            .and_then(|digits| digits.parse::<i64>().ok())
            .map_or(held.take(), Into::into),
        "arrayvalue" => into_items(take_first(held, &["values"])).map(typed).collect(),
        "kvlistvalue" => attributes(take_first(held, &["values"])).into(),
        _ => object.into(),
    }
}
