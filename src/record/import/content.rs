//! A message's content as text. A part that may hold a call or a result is read, or refused.

use serde_json::{Map, Value};

use super::notes::Notes;
use super::unread::{self, Suspicion, fault, has_data, inside};
use crate::policy::transcript::Speaker;
use crate::support::input::{FieldError, json};

const TEXT_TYPES: [&str; 3] = ["text", "input_text", "output_text"];
/// A call that the model only thought about is no call.
const REASONING_TYPES: [&str; 2] = ["reasoning", "thinking"];
const MEDIA_TYPES: [&str; 8] = [
    "image",
    "image_url",
    "input_image",
    "audio",
    "audio_url",
    "input_audio",
    "video",
    "video_url",
];
/// Other parts that are no call. Where a part has no `type`, its key is one of these.
const OTHER_TYPES: [&str; 20] = [
    "file",
    "input_file",
    "document",
    "data",
    "inline_data",
    "inlineData",
    "file_data",
    "fileData",
    "refusal",
    "redacted_thinking",
    "redacted-reasoning",
    "reasoning_content",
    "reasoningContent",
    "reasoning_text",
    "summary_text",
    "citation",
    "reference",
    "source",
    "step-start",
    "cachePoint",
];
/// Keys beside a part's text that the model does not read.
const SETTING_KEYS: [&str; 9] = [
    "type",
    "annotations",
    "cache_control",
    "cache_breakpoint",
    "citations",
    "internal",
    "refusal",
    "logprobs",
    "_meta",
];
const MEDIA_KEYS: [&str; 7] =
    ["source", "data", "detail", "format", "mimeType", "mime_type", "file_id"];

/// The text of a message's `content`: text, null, a list of parts, or any data if it is a result.
pub fn text(content: &Value, role: Speaker, notes: &mut Notes) -> Result<String, FieldError> {
    match content {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        _ if role == Speaker::Tool => Ok(of_result(content)),
        Value::Array(parts) => {
            let mut texts = Vec::new();
            for (number, part) in parts.iter().enumerate() {
                let place = |error| inside(format_args!("content[{number}]"), error);
                texts.extend(part_text(part, notes).map_err(place)?);
            }
            Ok(texts.join("\n"))
        }
        other if unread::suspicion(other) != Suspicion::None => Err(unread::refusal("content")),
        other => Ok(other.to_string()),
    }
}

/// The text of a result: text, null, a list of parts, or any data.
pub fn of_result(content: &Value) -> String {
    match content {
        Value::Array(parts) => result_text(parts),
        other => json::text_of(other),
    }
}

/// The text of one part of a message that is not a tool's, if the part has any.
pub fn part_text<'a>(part: &'a Value, notes: &mut Notes) -> Result<Option<&'a str>, FieldError> {
    match part {
        Value::String(text) => Ok(Some(text.as_str())),
        Value::Object(part) => object_text(part, notes),
        other if has_data(other) => Err(unread::refusal("")),
        _ => Ok(None),
    }
}

fn object_text<'a>(
    part: &'a Map<String, Value>,
    notes: &mut Notes,
) -> Result<Option<&'a str>, FieldError> {
    let kind = type_of(part);
    if kind.is_some_and(|kind| REASONING_TYPES.contains(&kind)) {
        return Ok(None);
    }
    let is_known = |word: &str| {
        TEXT_TYPES.contains(&word) || MEDIA_TYPES.contains(&word) || OTHER_TYPES.contains(&word)
    };
    let text = text_entry(part);
    match kind {
        Some(kind) if !is_known(kind) => {
            return Err(fault(
                "",
                format!(
                    "a part of type `{kind:.60}` is not read, and may be a tool call or a result"
                ),
            ));
        }
        None if text.is_none() && !part.is_empty() && !part.keys().any(|key| is_known(key)) => {
            return Err(unread::refusal(""));
        }
        _ if unread::of_shape(part) == Suspicion::Likely => return Err(unread::refusal("")),
        _ => {}
    }
    let is_read = |key: &str| SETTING_KEYS.contains(&key) || text.is_some_and(|text| text.0 == key);
    unread::check_keys(part, is_read, notes)?;
    if text.is_none()
        && kind.is_some_and(|kind| TEXT_TYPES.contains(&kind))
        && let Some((key, _)) = part.iter().find(|(key, value)| !is_read(key) && has_data(value))
    {
        return Err(fault(key, "a part's text must be a string under `text` or `content`"));
    }
    Ok(text.map(|(_, text)| text))
}

fn type_of(part: &Map<String, Value>) -> Option<&str> {
    part.get("type")?.as_str()
}

/// The key that a part's text is under, and the text.
fn text_entry(part: &Map<String, Value>) -> Option<(&'static str, &str)> {
    ["text", "content"].into_iter().find_map(|key| Some((key, part.get(key)?.as_str()?)))
}

enum ResultPart<'a> {
    Text(&'a str),
    Media,
    /// Such as a row of a table. All of it is kept, since any of it may reach a later call.
    Data,
}

fn result_text(parts: &[Value]) -> String {
    let kinds: Vec<ResultPart<'_>> = parts.iter().map(result_part).collect();
    if !parts.is_empty() && kinds.iter().all(|kind| matches!(kind, ResultPart::Data)) {
        return serde_json::to_string(parts).expect("a value is JSON");
    }
    let texts = parts.iter().zip(kinds).filter_map(|(part, kind)| match kind {
        ResultPart::Text(text) => Some(text.to_owned()),
        ResultPart::Media => None,
        ResultPart::Data => Some(part.to_string()),
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn result_part(part: &Value) -> ResultPart<'_> {
    let part = match part {
        Value::String(text) => return ResultPart::Text(text),
        Value::Object(part) => part,
        _ => return ResultPart::Data,
    };
    let has_only = |is_expected: &dyn Fn(&str) -> bool| {
        part.iter().all(|(key, value)| {
            value.is_null() || SETTING_KEYS.contains(&key.as_str()) || is_expected(key)
        })
    };
    let kind = type_of(part).unwrap_or("text");
    if let Some((text_key, text)) = text_entry(part)
        && TEXT_TYPES.contains(&kind)
        && has_only(&|key| key == text_key)
    {
        ResultPart::Text(text)
    } else if MEDIA_TYPES.contains(&kind)
        && has_only(&|key| MEDIA_TYPES.contains(&key) || MEDIA_KEYS.contains(&key))
    {
        ResultPart::Media
    } else {
        ResultPart::Data
    }
}
