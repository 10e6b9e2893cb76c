//! Messages as a JSON list in one attribute: the present GenAI conventions, and two frameworks' own.

use serde_json::{Value, json};

use super::reading::{Reading, Side};
use crate::policy::transcript::Speaker;
use crate::record::import::otel::record::Record;
use crate::record::import::placeholder::is_placeholder;
use crate::record::import::turn::Turn;
use crate::record::import::unread::{fault, inside};
use crate::support::input::{FieldError, json as json_text};

type Turns = Result<Option<Vec<Turn>>, FieldError>;

pub const DETAILS_EVENT: &str = "gen_ai.client.inference.operation.details";
const INSTRUCTIONS: &str = "gen_ai.system_instructions";

/// It may be the span's own, an event's, or in a log's body.
pub fn attribute<'a>(record: &'a Record, key: &str) -> Option<&'a Value> {
    let details = record.events.iter().filter(|event| event.name == DETAILS_EVENT);
    let of_events = details.filter_map(|event| event.attributes.get(key));
    let mut all = record.get(key).into_iter().chain(of_events).chain(record.body.get(key));
    all.find(|value| !value.is_null())
}

pub fn require_one_answer(record: &Record) -> Result<(), FieldError> {
    let details = record.events.iter().filter(|event| event.name == DETAILS_EVENT);
    let mut answers = details.filter_map(|event| event.attributes.get("gen_ai.output.messages"));
    match answers.next() {
        Some(first) if answers.any(|other| other != first) => {
            Err(fault("events", "they have the answers to several requests, and only one is read"))
        }
        _ => Ok(()),
    }
}

pub fn messages(record: &Record, side: Side, reading: &mut Reading<'_>) -> Turns {
    let key = side.choose("gen_ai.input.messages", "gen_ai.output.messages");
    let Some(listed) = attribute(record, key) else { return Ok(None) };
    // An exporter's limit on an attribute's length. Any call in a history has its own span too.
    if side == Side::Input
        && listed.as_str().is_some_and(|text| json_text::parse(text).is_err_and(|e| e.is_eof()))
    {
        reading
            .notes
            .remark("some spans' input messages were cut short, and count as not captured");
        return Ok(Some(vec![Turn::missing()]));
    }
    let mut turns = match attribute(record, INSTRUCTIONS).filter(|_| side == Side::Input) {
        Some(instructions) => system_turn(instructions, reading)?,
        None => Vec::new(),
    };
    let listed = list(key, listed, reading)?;
    // Some instrumentations leave the parts out here, and have the calls under older attributes.
    if side == Side::Output
        && listed.iter().all(|turn| turn.parts.is_empty())
        && record.has_prefix("gen_ai.completion")
    {
        return Ok(None);
    }
    turns.extend(listed);
    Ok(Some(turns))
}

/// An agent's answer, or all of its messages if the span has them.
pub fn of_agent(record: &Record, reading: &mut Reading<'_>) -> Turns {
    match record.first(&["pydantic_ai.all_messages"]) {
        Some((key, listed)) => list(key, listed, reading).map(Some),
        None => messages(record, Side::Output, reading),
    }
}

pub fn list(key: &str, listed: &Value, reading: &mut Reading<'_>) -> Result<Vec<Turn>, FieldError> {
    reading.turns_in(key, listed, |listed, reader| match listed {
        Value::Array(messages) => reader.add_list(key, messages),
        _ => Err(fault(key, "expected a list of messages")),
    })
}

/// The instructions are parts, their JSON, or plain text.
fn system_turn(instructions: &Value, reading: &mut Reading<'_>) -> Result<Vec<Turn>, FieldError> {
    let parsed = instructions.as_str().and_then(json_text::parse_container).filter(Value::is_array);
    let content = parsed.as_ref().unwrap_or(instructions);
    reading.turns(|reader| reader.add_content(Speaker::System, INSTRUCTIONS, content))
}

pub fn vercel(record: &Record, side: Side, reading: &mut Reading<'_>) -> Turns {
    if side == Side::Input {
        return record
            .first(&["ai.prompt.messages"])
            .map(|(key, listed)| list(key, listed, reading))
            .transpose();
    }
    let text = record.first(&["ai.response.text", "ai.response.object"]).map(|(_, text)| text);
    let no_calls = json!([]);
    let (key, calls) = match record.first(&["ai.response.toolCalls"]) {
        Some(found) => found,
        None if text.is_some() => ("ai.response.text", &no_calls),
        None => return Ok(None),
    };
    if is_placeholder(calls) {
        return Ok(None);
    }
    let turns = reading.turns_in(key, calls, |calls, reader| {
        let mut parts = Vec::from_iter(text.map(|text| json_text::text_of(text).into()));
        for call in calls.as_array().ok_or_else(|| fault(key, "expected a list of calls"))? {
            let mut call = call.as_object().cloned().unwrap_or_default();
            call.insert("type".into(), "tool-call".into());
            parts.push(Value::from(call));
        }
        reader.add_content(Speaker::Assistant, key, &parts.into())
    });
    turns.map(Some)
}

/// Mozilla's any-agent has the answer's text, or else a list of its calls.
pub fn any_agent(record: &Record, side: Side, reading: &mut Reading<'_>) -> Turns {
    const KEY: &str = "gen_ai.output";
    let Some(output) = record.get(KEY).filter(|_| side == Side::Output) else { return Ok(None) };
    let listed = output.as_str().and_then(json_text::parse_container);
    let is_call = |call: &Value| call["tool.name"].is_string();
    let message = match listed
        .as_ref()
        .and_then(Value::as_array)
        .filter(|calls| calls.iter().any(is_call))
    {
        Some(calls) => {
            let call =
                |call: &Value| json!({"name": call["tool.name"], "arguments": call["tool.args"]});
            json!({"role": "assistant", "tool_calls": Vec::from_iter(calls.iter().map(call))})
        }
        None => json!({"role": "assistant", "content": json_text::text_of(output)}),
    };
    reading.turns(|reader| reader.add(&message).map_err(|error| inside(KEY, error))).map(Some)
}
