//! The span of a tool that ran.

use serde_json::Value;

use super::genai;
use super::reading::Reading;
use crate::policy::transcript::{MadeCall, Speaker};
use crate::record::import::notes::Notes;
use crate::record::import::otel::record::Record;
use crate::record::import::placeholder::is_placeholder;
use crate::record::import::turn::{Part, ToolResult, Turn};
use crate::record::import::unread::fault;
use crate::record::import::{calls, content};
use crate::support::input::{FieldError, json};

pub const NAME_KEYS: [&str; 4] = ["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "tool_name"];
const ID_KEYS: [&str; 5] =
    ["gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id", "tool_use_id"];
const ARGUMENT_KEYS: [&str; 9] = [
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "tool_arguments",
    "tool_input",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "input.value",
    "traceloop.entity.input",
];
const RESULT_KEYS: [&str; 8] = [
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "output.value",
    "traceloop.entity.output",
];

pub fn name(record: &Record) -> Option<&str> {
    let in_span_name = || match record.get("openinference.span.kind") {
        Some(_) => Some(record.name.as_str()),
        None => record.name.strip_prefix("execute_tool "),
    };
    let name =
        record.text(&NAME_KEYS).or(record.text(&["traceloop.entity.name"])).or_else(in_span_name);
    name.filter(|name| !name.is_empty())
}

pub fn call_id(record: &Record) -> Option<String> {
    calls::id_of(record.first(&ID_KEYS)?.1)
}

type Turns = Option<Vec<Turn>>;

/// The call as the span's input and the result as its output, each if it was captured.
pub fn call_and_result(
    record: &Record,
    reading: &mut Reading<'_>,
) -> Result<(Turns, Turns), FieldError> {
    let name = name(record)
        .ok_or_else(|| fault("gen_ai.tool.name", "a tool's span does not name its tool"))?;
    // Google's Agent Development Kit writes this for whatever it was told not to keep.
    let is_hidden = record.text(&["gcp.vertex.agent.tool_response"]) == Some("{}");
    let attribute = |keys: &'static [&str]| {
        let found = record.first(keys).filter(|(key, _)| !(is_hidden && key.starts_with("gcp.")));
        found.filter(|(_, value)| !is_placeholder(value))
    };
    let in_event = |event: &str, key: &'static str| {
        let event = record.events.iter().find(|logged| logged.name == event)?;
        Some((key, event.attributes.get(key)?))
    };

    let mut call = match attribute(&ARGUMENT_KEYS).or(in_event("gen_ai.tool.message", "content")) {
        Some((key, arguments)) => {
            Some(call(name, arguments, record).map_err(|cause| fault(key, cause))?)
        }
        None => call_among_messages(record, reading)?,
    };
    let id = call_id(record).or_else(|| call.as_ref()?.id.clone());
    if let Some(made) = &mut call {
        made.id.clone_from(&id);
        // The tool did run, with arguments whose names the span has not kept.
        made.uncaptured |= made.call.arguments.contains_key(calls::UNPARSED);
    }
    let logged = attribute(&RESULT_KEYS)
        .or(in_event("gen_ai.choice", "message"))
        .or(in_event("tool.output", "output"));
    let text = match logged {
        Some((_, result)) => Some(content::of_result(result)),
        None => result_among_messages(record, reading)?,
    };
    let exception =
        in_event("exception", "exception.message").map(|(_, message)| json::text_of(message));
    let error = record.error.clone().filter(|error| !error.is_empty()).or(exception);
    let result = (text.is_some() || error.is_some()).then(|| ToolResult {
        id,
        tool: Some(name.into()),
        text: text.unwrap_or_default(),
        error,
        gap: None,
    });
    Ok((
        call.map(|made| vec![Turn::new(Speaker::Assistant, vec![Part::Call(made)])]),
        result.map(|result| vec![Turn::new(Speaker::Tool, vec![Part::Result(result)])]),
    ))
}

fn call(name: &str, logged: &Value, record: &Record) -> Result<MadeCall, String> {
    // Arguments that are no object are usual here, and the model's span mostly has the real ones.
    let notes = &mut Notes::default();
    let made = calls::call_as_logged(name, logged, notes)?;
    let given = &made.call.arguments;
    // OpenLLMetry and OpenInference may log all that the Python function was given.
    let is_of_python =
        record.has_prefix("traceloop.") || record.get("openinference.span.kind").is_some();
    let Some(keywords) = given.get("kwargs").filter(|_| is_of_python) else { return Ok(made) };
    let inner = match (given.get("input_str"), given.get("args")) {
        (Some(text), _) => {
            given.get("inputs").filter(|inputs| inputs.is_object()).unwrap_or(text).clone()
        }
        (None, Some(Value::Array(positional))) if positional.is_empty() => keywords.clone(),
        (None, Some(Value::Array(_))) => vec![logged.clone()].into(),
        _ => return Ok(made),
    };
    Ok(MadeCall {
        id: calls::id_of(&keywords["tool_call_id"]),
        half_surrogate: made.half_surrogate,
        ..calls::call_as_logged(name, &inner, notes)?
    })
}

/// Strands gives a tool's span the attributes of a model's, with the call in a message of the tool.
fn call_among_messages(
    record: &Record,
    reading: &mut Reading<'_>,
) -> Result<Option<MadeCall>, FieldError> {
    const KEY: &str = "gen_ai.input.messages";
    let Some(listed) = genai::attribute(record, KEY) else { return Ok(None) };
    let turns = reading.turns_in(KEY, listed, |listed, reader| {
        reader.add_content(Speaker::Assistant, KEY, &listed[0]["parts"])
    })?;
    Ok(turns.iter().flat_map(Turn::calls).next().cloned())
}

fn result_among_messages(
    record: &Record,
    reading: &mut Reading<'_>,
) -> Result<Option<String>, FieldError> {
    const KEY: &str = "gen_ai.output.messages";
    let Some(listed) = genai::attribute(record, KEY) else { return Ok(None) };
    let mut parts = genai::list(KEY, listed, reading)?.into_iter().flat_map(|turn| turn.parts);
    Ok(parts.find_map(|part| match part {
        Part::Result(ToolResult { text, gap: None, .. }) | Part::Text(text) => Some(text),
        _ => None,
    }))
}
