//! Messages spread over numbered attributes: OpenInference's, and OpenLLMetry's older ones.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::reading::{Reading, Side, add_flattened};
use crate::policy::transcript::Speaker;
use crate::record::import::otel::record::Record;
use crate::record::import::turn::{Part, Turn};
use crate::record::import::unread::{fault, inside};
use crate::support::input::{FieldError, json};

type Turns = Result<Option<Vec<Turn>>, FieldError>;
/// Attributes, each by what is left of its key.
type Entries<'a> = Vec<(&'a str, &'a Value)>;

/// The attributes `PREFIX.N.REST`, by `N`.
pub fn numbered<'a>(
    entries: impl IntoIterator<Item = (&'a str, &'a Value)>,
    prefix: &str,
) -> BTreeMap<usize, Entries<'a>> {
    let mut groups = BTreeMap::<usize, Entries<'a>>::new();
    for (key, value) in entries {
        if let Some((number, rest)) =
            key.strip_prefix(prefix).and_then(|key| key.strip_prefix('.')?.split_once('.'))
            && let Ok(number) = number.parse()
        {
            groups.entry(number).or_default().push((rest, value));
        }
    }
    groups
}

pub fn entries_of(record: &Record) -> impl Iterator<Item = (&str, &Value)> {
    record.attributes.iter().map(|(key, value)| (key.as_str(), value))
}

/// An object of the entries, each by its key less any of the `wrappers` that begin it.
pub fn object_of(entries: &Entries<'_>, wrappers: &[&str]) -> Map<String, Value> {
    let unwrapped = |key: &str| {
        wrappers
            .iter()
            .fold(key, |key, wrapper| key.strip_prefix(wrapper).unwrap_or(key))
            .to_owned()
    };
    entries.iter().map(|(key, value)| (unwrapped(key), (*value).clone())).collect()
}

pub fn openinference(record: &Record, side: Side, reading: &mut Reading<'_>) -> Turns {
    messages(record, side.choose("llm.input_messages", "llm.output_messages"), side, reading)
}

pub fn openllmetry(record: &Record, side: Side, reading: &mut Reading<'_>) -> Turns {
    messages(record, side.choose("gen_ai.prompt", "gen_ai.completion"), side, reading)
}

fn messages(record: &Record, prefix: &str, side: Side, reading: &mut Reading<'_>) -> Turns {
    let groups = numbered(entries_of(record), prefix);
    if groups.is_empty() {
        return Ok(None);
    }
    let turns = reading.turns(|reader| {
        let mut due = 0;
        for (number, entries) in groups {
            // An SDK that holds only so many attributes drops the oldest. An output may begin at 1.
            if side == Side::Input && number > due {
                let more_lost = u32::try_from(number - due - 1).unwrap_or(u32::MAX);
                reader.turns.push(Turn { more_lost, ..Turn::missing() });
            }
            due = number.saturating_add(1);
            let place = |error| inside(format_args!("{prefix}.{number}"), error);
            match plain_message(&entries, side).map_err(place)? {
                Some(message) => add_flattened(message, reader).map_err(place)?,
                None => reader.turns.push(Turn::missing()),
            }
        }
        Ok(())
    });
    turns.map(Some)
}

/// `None` if it has lost its role, or has no content.
fn plain_message(entries: &Entries<'_>, side: Side) -> Result<Option<Value>, FieldError> {
    let entries: Entries<'_> = entries
        .iter()
        .map(|(key, value)| (key.strip_prefix("message.").unwrap_or(key), *value))
        .collect();
    let mut message = object_of(&entries, &[]);
    message.retain(|key, _| {
        !["tool_calls.", "contents.", "function_call"].iter().any(|list| key.starts_with(list))
    });

    let mut calls = Vec::new();
    for call in numbered(entries.iter().copied(), "tool_calls").values() {
        calls.push(Value::from(object_of(call, &["tool_call.", "function."])));
    }
    if calls.is_empty() && entries.iter().any(|(key, _)| key.starts_with("tool_calls.")) {
        return Err(fault("tool_calls", "its calls are not numbered"));
    }
    let older: Entries<'_> =
        entries.iter().filter(|(key, _)| key.starts_with("function_call")).copied().collect();
    if calls.is_empty() && !older.is_empty() {
        let mut call = object_of(&older, &["function_call.", "function_call_"]);
        if let Some(arguments) = call.shift_remove("arguments_json") {
            call.insert("arguments".into(), arguments);
        }
        calls.push(call.into());
    }
    let mut parts = Vec::from_iter(message.get("content").filter(|text| *text != "").cloned());
    let contents = numbered(entries.iter().copied(), "contents");
    for part in contents.values() {
        let part = object_of(part, &["message_content."]);
        // A call among the contents is listed under `tool_calls` as well.
        if part.get("type").is_none_or(|kind| kind != "tool_use") || calls.is_empty() {
            parts.push(part.into());
        }
    }
    if !contents.is_empty() {
        message.insert("content".into(), parts.into());
    }
    if !calls.is_empty() {
        message.insert("tool_calls".into(), calls.into());
    }
    if side == Side::Output {
        message.entry("role").or_insert("assistant".into());
    }
    let has_content = message.contains_key("content")
        || message.get("role").is_some_and(|role| role == "assistant" || role == "model");
    Ok((message.contains_key("role") && (has_content || message.contains_key("tool_calls")))
        .then(|| message.into()))
}

/// What a retriever found.
pub fn documents(record: &Record) -> Vec<Turn> {
    let groups = numbered(entries_of(record), "retrieval.documents");
    let contents = groups.values().flatten().filter(|(key, _)| *key == "document.content");
    let found = contents.map(|(_, text)| *text).chain(record.get("gen_ai.retrieval.documents"));
    let parts: Vec<Part> = found.map(|text| Part::Document(json::text_of(text))).collect();
    vec![if parts.is_empty() { Turn::missing() } else { Turn::new(Speaker::Tool, parts) }]
}
