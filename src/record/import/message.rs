//! What the formats' messages have in common: a role, content, and keys that are not read.

use serde_json::{Map, Value};

use super::notes::Notes;
use super::unread::{self, Suspicion, fault, has_data};
use crate::policy::transcript::Speaker;
use crate::support::input::FieldError;

pub const UNANSWERED: &str =
    "some tool results answer no call, so calls may be missing from the file";

/// Keys that every reader reads, or that hold neither a call nor a result.
const KNOWN_KEYS: [&str; 17] = [
    "role",
    "content",
    "tool_calls",
    "tool_call_id",
    "error",
    "id",
    "name",
    "refusal",
    "annotations",
    "audio",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking",
    "thinking_blocks",
    "cache_control",
    "logprobs",
];
/// Where other formats keep a message's content, or a tool's result.
const CONTENT_KEYS: [&str; 12] = [
    "parts",
    "contents",
    "blocks",
    "text",
    "value",
    "message",
    "result",
    "results",
    "output",
    "outputs",
    "response",
    "observation",
];
/// A result may repeat the call that it answers.
pub const ECHO_KEYS: [&str; 5] = ["tool_call", "function", "arguments", "args", "input"];

pub fn fields(message: &Value) -> Result<&Map<String, Value>, FieldError> {
    message.as_object().ok_or_else(|| fault("", "expected a message, which is an object"))
}

pub fn role(message: &Value) -> Result<Speaker, FieldError> {
    match message["role"].as_str().ok_or_else(|| fault("", "it has no role"))? {
        "developer" => Ok(Speaker::System),
        "human" => Ok(Speaker::User),
        "ai" | "model" | "gpt" | "chatgpt" | "tool-call" => Ok(Speaker::Assistant),
        "function" | "observation" | "ipython" | "tool-response" | "tool_response"
        | "function_response" => Ok(Speaker::Tool),
        role => role.parse().map_err(|cause| fault("", format!("its role: {cause}"))),
    }
}

pub fn listed_calls(message: &Value) -> Result<&[Value], FieldError> {
    match &message["tool_calls"] {
        Value::Array(calls) => Ok(calls),
        Value::Null => Ok(&[]),
        _ => Err(fault("", "its tool_calls is no list")),
    }
}

/// The text of an error, which may be an object with a `message`.
pub fn error_text(error: &Value) -> Option<String> {
    let message = error.get("message").unwrap_or(error);
    (!error.is_null()).then(|| crate::support::input::json::text_of(message))
}

/// Checks the keys that are neither known to all formats nor among this format's `also_known`.
pub fn check_unread(
    message: &Value,
    role: Speaker,
    also_known: &[&str],
    notes: &mut Notes,
) -> Result<(), FieldError> {
    let fields = fields(message)?;
    let is_known = |key: &str| {
        KNOWN_KEYS.contains(&key)
            || also_known.contains(&key)
            || (role == Speaker::Tool && ECHO_KEYS.contains(&key))
    };
    if fields.keys().all(|key| is_known(key)) {
        return Ok(());
    }
    unread::check_keys(fields, is_known, notes)?;
    if role != Speaker::Tool && unread::of_shape(fields) != Suspicion::None {
        return Err(unread::refusal(""));
    }
    let has_parts = is_known("parts") && fields.contains_key("parts");
    let is_blank = !has_data(&message["content"]) && !has_parts;
    let lacks_content = !fields.contains_key("content") && role != Speaker::Assistant;
    for (key, _) in fields.iter().filter(|(key, value)| !is_known(key) && has_data(value)) {
        let may_be_content = CONTENT_KEYS.contains(&key.as_str());
        if is_blank && (may_be_content || lacks_content) {
            return Err(fault(
                key,
                "the message has no `content`, and this is not read in its place",
            ));
        }
        let may_be_call = key == "action" && !has_data(&message["tool_calls"]);
        if may_be_content || may_be_call {
            unread::warn_of_key(key, notes);
        }
    }
    Ok(())
}
