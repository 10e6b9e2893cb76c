//! A message in each event, as the GenAI conventions had it up to 1.36: in logs, or in a span's events.

use serde_json::{Map, Value};

use super::reading::{Reading, Side, add_flattened};
use crate::policy::transcript::Speaker;
use crate::record::import::calls;
use crate::record::import::messages::MessageReader;
use crate::record::import::otel::record::Record;
use crate::record::import::turn::{Part, ToolResult, Turn};
use crate::record::import::unread::{fault, has_data, inside};
use crate::support::input::{FieldError, json};

const CHOICE: &str = "gen_ai.choice";
/// Logfire keeps a span's events as JSON in this attribute.
const LISTED: &str = "events";

fn role_of(event: &str) -> Option<&str> {
    event.strip_prefix("gen_ai.")?.strip_suffix(".message")
}

pub fn is_message(event: &str) -> bool {
    event == CHOICE || role_of(event).is_some()
}

fn side_of(event: &str) -> Side {
    if event == CHOICE { Side::Output } else { Side::Input }
}

pub fn name_of_log(record: &Record) -> &str {
    record.text(&["event.name"]).unwrap_or(&record.name)
}

pub fn has_messages(record: &Record) -> bool {
    record.events.iter().any(|event| is_message(&event.name))
}

pub fn of_log(record: &Record, reading: &mut Reading<'_>) -> Result<(Side, Vec<Turn>), FieldError> {
    let name = name_of_log(record);
    let turns =
        reading.turns(|reader| add(name, &record.body, reader).map_err(|e| inside("body", e)))?;
    Ok((side_of(name), turns))
}

pub fn of_span(
    record: &Record,
    side: Side,
    reading: &mut Reading<'_>,
) -> Result<Option<Vec<Turn>>, FieldError> {
    let listed = record.text(&[LISTED]).and_then(json::parse_container).unwrap_or_default();
    let listed = listed.as_array().into_iter().flatten();
    let listed = listed.filter_map(|body| Some((body["event.name"].as_str()?, body.clone())));
    let own = record.events.iter().map(|event| {
        // Some SDKs cannot give an event a body, and put its JSON in one attribute.
        let body = event.attributes.get("gen_ai.event.content").cloned();
        (event.name.as_str(), body.unwrap_or_else(|| event.attributes.clone().into()))
    });
    let mut events =
        own.chain(listed).filter(|(name, _)| is_message(name) && side_of(name) == side).peekable();
    if events.peek().is_none() {
        return Ok(None);
    }
    let turns = reading.turns(|reader| {
        events.try_for_each(|(name, body)| add(name, &body, reader).map_err(|e| inside(name, e)))
    });
    turns.map(Some)
}

fn add(event: &str, body: &Value, reader: &mut MessageReader<'_>) -> Result<(), FieldError> {
    let parsed = body.as_str().and_then(json::parse_container).filter(Value::is_object);
    let mut message = match parsed.as_ref().unwrap_or(body) {
        Value::Object(fields) => fields.clone(),
        Value::Null => Map::new(),
        _ => return Err(fault("", "expected a message, which is an object")),
    };
    if event == CHOICE {
        message = chosen(message);
    }
    let role = role_of(event).unwrap_or("assistant");
    message.entry("role").or_insert(role.into());
    if role == "tool"
        && let Some(id) = message.shift_remove("id")
    {
        message.entry("tool_call_id").or_insert(id);
    }
    if let Some(calls) = message.get_mut("tool_calls")
        && let Some(listed) = calls.as_str().and_then(json::parse_container)
    {
        *calls = listed;
    }
    let message = Value::from(message);
    let has_content = message.get("content").is_some() || has_data(&message["parts"]);
    if !has_content && role == "tool" {
        let result = ToolResult::not_captured(calls::id_of(&message["tool_call_id"]));
        reader.turns.push(Turn::new(Speaker::Tool, vec![Part::Result(result)]));
        return Ok(());
    } else if !has_content && role != "assistant" {
        reader.turns.push(Turn::missing());
        return Ok(());
    }
    // With content capture off, a call has its name and its id alone.
    let listed = message["tool_calls"].as_array().into_iter().flatten();
    let lack_arguments =
        Vec::from_iter(listed.map(|call| {
            call["function"].is_object() && call["function"].get("arguments").is_none()
        }));
    add_flattened(message, reader)?;
    let calls = reader.turns.last_mut().into_iter().flat_map(Turn::calls_mut);
    calls.zip(lack_arguments).for_each(|(made, lacks_them)| made.uncaptured |= lacks_them);
    Ok(())
}

/// The message in a choice. Its calls may stand beside it, and it may be only its content.
fn chosen(mut choice: Map<String, Value>) -> Map<String, Value> {
    // Strands adds the results of the calls, which their own spans have too.
    choice.shift_remove("tool.result");
    match choice.shift_remove("message") {
        Some(Value::Object(message)) => {
            choice.extend(message.into_iter().filter(|(_, value)| !value.is_null()))
        }
        Some(content) => drop(choice.insert("content".into(), content)),
        None => {}
    }
    choice
}
