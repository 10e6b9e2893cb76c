//! A provider's whole request or response, as JSON in one attribute.

use serde_json::Value;

use super::genai;
use super::reading::{Reading, Side};
use crate::policy::transcript::Speaker;
use crate::record::import::messages::Request;
use crate::record::import::otel::record::Record;
use crate::record::import::placeholder::is_placeholder;
use crate::record::import::turn::{Part, Turn};
use crate::record::import::unread::{has_data, inside};
use crate::support::input::{FieldError, fold, json};

type Turns = Result<Option<Vec<Turn>>, FieldError>;

// Those of Google's Agent Development Kit, of OpenInference, of Logfire, and of the first GenAI conventions.
const REQUEST_KEYS: [&str; 4] =
    ["gcp.vertex.agent.llm_request", "input.value", "request_data", "gen_ai.prompt"];
const RESPONSE_KEYS: [&str; 4] =
    ["gcp.vertex.agent.llm_response", "output.value", "response_data", "gen_ai.completion"];

/// The numbered attributes beside one of OpenAI's Responses leave out the calls of hosted tools.
pub fn response_items(record: &Record, side: Side, reading: &mut Reading<'_>) -> Turns {
    let has_items = |text: &&str| {
        text.contains("_call\"")
            && json::parse_container(text).is_some_and(|body| body["object"] == "response")
    };
    match record.text(&["output.value"]).filter(|_| side == Side::Output).filter(has_items) {
        Some(_) => request_or_response(record, side, reading),
        None => Ok(None),
    }
}

pub fn request_or_response(record: &Record, side: Side, reading: &mut Reading<'_>) -> Turns {
    let Some((key, value)) = record.first(side.choose(&REQUEST_KEYS, &RESPONSE_KEYS)) else {
        return Ok(None);
    };
    let parsed = value.as_str().and_then(json::parse_container);
    let body = parsed.as_ref().unwrap_or(value);
    if is_placeholder(body) || !has_data(body) {
        return Ok(None);
    }
    let role = side.choose(Speaker::User, Speaker::Assistant);
    let is_request = body
        .as_object()
        .is_some_and(|body| body.keys().any(|key| Request::is_marked_by(&fold(key))));
    let turns = match body {
        // One text has the whole prompt, with any results in it, so it vouches for nothing.
        Value::String(text) if side == Side::Input => {
            vec![Turn::new(role, vec![Part::Document(text.clone())])]
        }
        Value::String(_) => reading.turns(|reader| reader.add_content(role, key, body))?,
        Value::Array(_) => genai::list(key, value, reading)?,
        _ if is_request && side == Side::Input => {
            reading.turns_in(key, value, |body, reader| {
                Request::read(body, None, reader).map(drop).map_err(|error| inside(key, error))
            })?
        }
        _ if is_request || is_message(body) => reading.turns_in(key, value, |body, reader| {
            reader.add(body.get("message").unwrap_or(body)).map_err(|error| inside(key, error))
        })?,
        _ => return Ok(None),
    };
    Ok(Some(turns))
}

fn is_message(body: &Value) -> bool {
    [body, &body["content"], &body["message"]].iter().any(|message| message["role"].is_string())
}

/// What an agent was asked, where its span has that as plain text.
pub fn task(record: &Record) -> Option<Vec<Turn>> {
    let text =
        record.text(&["input.value"]).filter(|text| json::parse_container(text).is_none())?;
    Some(vec![Turn::new(Speaker::User, vec![Part::Text(text.into())])])
}
