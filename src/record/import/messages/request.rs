//! The object around a list of messages: a provider's request, its response, or a row of a data set.

use serde_json::{Map, Value};

use super::dialects;
use super::reader::MessageReader;
use crate::policy::transcript::{OfferedTool, Speaker};
use crate::record::import::turn::Turn;
use crate::record::import::unread::{self, fault, has_data, inside};
use crate::record::import::{message, source_info};
use crate::support::input::{FieldError, fold, json, nearest};

/// Where the messages may be, in the order in which they are looked for.
const LIST_KEYS: [&str; 6] =
    ["messages", "input", "contents", "conversations", "conversation", "items"];
/// A log of requests may keep each under one of these, beside its response.
const REQUEST_KEYS: [&str; 2] = ["request", "body"];
const SYSTEM_KEYS: [&str; 3] = ["system", "systemInstruction", "system_instruction"];
const TOOL_KEYS: [&str; 4] = ["tools", "functions", "toolConfig", "tool_config"];
/// These name tools, and call none.
const SETTING_KEYS: [&str; 6] = [
    "tool_choice",
    "function_call",
    "response_format",
    "mcp_servers",
    "config",
    "generationconfig",
];
/// An object with one of these is a response itself.
const ANSWER_KEYS: [&str; 3] = ["choices", "candidates", "output"];

/// What a request has besides its messages.
#[derive(Default)]
pub struct Request {
    pub tools: Vec<OfferedTool>,
    /// The keys that were read, folded.
    pub read_keys: Vec<String>,
}

impl Request {
    /// Whether an object with this key, folded, may be a request or a response.
    pub fn is_marked_by(key: &str) -> bool {
        LIST_KEYS.contains(&key) || REQUEST_KEYS.contains(&key) || ANSWER_KEYS.contains(&key)
    }

    /// Gives the messages to `reader`. `list_key` says where they are, and may have dots.
    pub fn read(
        row: &Value,
        list_key: Option<&str>,
        reader: &mut MessageReader<'_>,
    ) -> Result<Self, FieldError> {
        let object = message::fields(row)?;
        let mut request = Self::default();
        reader.note_model_and_time(row);
        let last = match inner_request(object, list_key) {
            Some((key, inner, list_key)) => {
                let inner =
                    Self::read(inner, list_key, reader).map_err(|error| inside(key, error))?;
                request.tools = inner.tools;
                request.read_keys.push(fold(key));
                None
            }
            None => request.read_messages(row, list_key, reader)?,
        };
        request.read_answer(row, last.as_ref(), reader)?;

        if !row["function_call"]["arguments"].is_null() {
            return Err(unread::refusal("function_call"));
        }
        let is_known = |key: &str| {
            let folded = fold(key);
            TOOL_KEYS.contains(&key)
                || SETTING_KEYS.contains(&folded.as_str())
                || request.read_keys.contains(&folded)
        };
        unread::check_keys(object, is_known, reader.notes)?;
        Ok(request)
    }

    /// Gives the last of the listed messages.
    fn read_messages(
        &mut self,
        row: &Value,
        list_key: Option<&str>,
        reader: &mut MessageReader<'_>,
    ) -> Result<Option<Value>, FieldError> {
        let found = find_list(message::fields(row)?, list_key)?;
        // In other rows, `instructions` may be a grader's, and no model has read them.
        let is_of_responses = found.is_none_or(|(key, _)| key == "input");
        let settings = if row["config"].is_object() { &row["config"] } else { row };
        for key in SYSTEM_KEYS.into_iter().chain(is_of_responses.then_some("instructions")) {
            if let Some(content) = [&row[key], &settings[key]].into_iter().find(|c| has_data(c)) {
                reader.add_content(Speaker::System, key, content)?;
                self.read_keys.push(fold(key));
            }
        }
        for key in TOOL_KEYS {
            self.tools.extend(source_info::offered_tools(row.get(key).unwrap_or(&settings[key])));
        }
        // The provider keeps what came before, and the log does not.
        if has_data(&row["previous_response_id"]) {
            reader.turns.push(Turn::missing());
        }

        let Some((key, listed)) = found else { return Ok(None) };
        self.read_keys.push(fold(key));
        // A table keeps a list as JSON text.
        let parsed =
            listed.as_str().filter(|_| key != "input").and_then(|text| json::parse(text).ok());
        match parsed.as_ref().unwrap_or(listed) {
            Value::Array(listed) => reader.add_list(key, listed).map(|()| listed.last().cloned()),
            text @ Value::String(_) if ["input", "contents"].contains(&key) => {
                reader.add_content(Speaker::User, key, text).map(|()| None)
            }
            _ => Err(fault(key, "expected a list")),
        }
    }

    /// A log of requests has each request's last calls only in the response that answered it.
    fn read_answer(
        &mut self,
        row: &Value,
        last_listed: Option<&Value>,
        reader: &mut MessageReader<'_>,
    ) -> Result<(), FieldError> {
        let response = row["response"].get("body").unwrap_or(&row["response"]);
        if response["role"].is_string() || dialects::unwrap(response).is_some() {
            self.read_keys.push("response".into());
            return add_answer(response, last_listed, reader).map_err(|e| inside("response", e));
        }
        for key in ANSWER_KEYS {
            // A data set's `choices` or `output` may be only texts.
            let holds_objects = row[key].is_object() || row[key][0].is_object();
            let answer = Value::from_iter([(key, row[key].clone())]);
            if holds_objects && is_answer(&answer) {
                self.read_keys.push(key.into());
                return add_answer(&answer, last_listed, reader)
                    .map_err(|error| inside(key, error));
            }
        }
        if self.read_keys.is_empty() {
            return Err(fault("messages", "expected a list (--messages-key names another key)"));
        }
        Ok(())
    }
}

fn is_answer(answer: &Value) -> bool {
    let is_message = |inner: &Value| inner["role"].is_string() || inner["type"].is_string();
    dialects::unwrap(answer)
        .is_some_and(|inner| inner.map_or(true, |all| all.iter().all(is_message)))
}

fn add_answer(
    answer: &Value,
    last_listed: Option<&Value>,
    reader: &mut MessageReader<'_>,
) -> Result<(), FieldError> {
    // Some loggers also append the answer to the request's messages.
    let unwrapped = dialects::unwrap(answer).and_then(Result::ok);
    let last = unwrapped.as_ref().map_or(Some(answer), |messages| messages.last());
    if last.is_some() && last == last_listed { Ok(()) } else { reader.add(answer) }
}

/// The key and the object that hold the messages in place of this one, and the key of the list there.
fn inner_request<'a, 'k>(
    object: &'a Map<String, Value>,
    list_key: Option<&'k str>,
) -> Option<(&'a str, &'a Value, Option<&'k str>)> {
    let (key, rest) = match list_key {
        Some(path) if object.contains_key(path) => return None,
        Some(path) => path.split_once('.').map(|(key, rest)| (key, Some(rest)))?,
        None if object.keys().any(|key| fold(key) == "messages") => return None,
        None => {
            let has_list = |key: &&str| {
                object
                    .get(*key)
                    .is_some_and(|inner| LIST_KEYS.iter().any(|key| inner.get(key).is_some()))
            };
            (REQUEST_KEYS.into_iter().chain(["input"]).find(has_list)?, None)
        }
    };
    let (key, inner) = object.get_key_value(key)?;
    Some((key, inner, rest))
}

fn find_list<'a>(
    object: &'a Map<String, Value>,
    list_key: Option<&str>,
) -> Result<Option<(&'a str, &'a Value)>, FieldError> {
    let entries = || object.iter().map(|(key, value)| (key.as_str(), value));
    if let Some(wanted) = list_key {
        let near = || nearest(wanted, entries().map(|(key, _)| key));
        let found = entries().find(|(key, _)| *key == wanted);
        return found
            .map(Some)
            .ok_or_else(|| fault(wanted, format!("there is no such key{}", near())));
    }
    let under = |wanted| entries().find(|(key, value)| fold(key) == wanted && !value.is_null());
    let found = Vec::from_iter(LIST_KEYS.into_iter().filter_map(under));
    // Beside a list of messages, `input` is mostly the first of them again.
    let is_list = |(key, value): &&(&str, &Value)| value.is_array() || fold(key) == "messages";
    Ok(found.iter().find(is_list).or(found.first()).copied())
}
