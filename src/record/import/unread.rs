//! Looking through what a reader does not read, for anything that may be a tool call or a result.
//!
//! Logs carry all sorts of harmless keys, so an unknown key is judged by what it holds.

use serde_json::{Map, Value};

use super::notes::Notes;
use crate::support::input::{FieldError, json};

// Keys are compared by their letters alone, so that `tool_calls` and `toolCalls` are one.
const CALL_KEYS: [&str; 18] = [
    "calls",
    "executedtools",
    "functioncall",
    "functioncalls",
    "functionresponse",
    "functionresponses",
    "intermediatesteps",
    "invalidtoolcalls",
    "toolcall",
    "toolcalls",
    "toolinvocation",
    "toolinvocations",
    "tooloutputs",
    "toolresponses",
    "toolresult",
    "toolresults",
    "tooluse",
    "tooluses",
];
const TOOL_KEYS: [&str; 5] = ["tool", "toolname", "function", "functionname", "action"];
const ARGUMENT_KEYS: [&str; 5] = ["arguments", "args", "toolinput", "toolargs", "actioninput"];
/// These hold a call's arguments in some formats, and settings in many others.
const VAGUE_ARGUMENT_KEYS: [&str; 3] = ["input", "parameters", "params"];
/// Beginnings of keys whose content is about a conversation, and no part of it.
const ANNOTATION_KEYS: [&str; 6] =
    ["meta", "expected", "groundtruth", "reference", "gold", "usage"];

/// How a model opens a call in its text, and the characters that may come next.
const NOTATIONS: [(&str, &str); 10] = [
    ("<tool_call>", "{[<"),
    ("<tool_use>", "{<"),
    ("<function_call>", "{"),
    ("<functioncall>", "{"),
    ("<function=", ""),
    ("<invoke name=", ""),
    ("[TOOL_CALLS]", ""),
    ("<|python_tag|>", ""),
    ("<|tool_call_begin|>", ""),
    (" to=functions.", ""),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspicion {
    None,
    /// Worth a warning.
    Possible,
    /// The file is refused.
    Likely,
}

/// Refuses, or warns of, the keys of `object` that are not known and may hold a call or a result.
pub fn check_keys(
    object: &Map<String, Value>,
    is_known: impl Fn(&str) -> bool,
    notes: &mut Notes,
) -> Result<(), FieldError> {
    for (key, value) in object.iter().filter(|(key, _)| !is_known(key)) {
        match of_entry(key, value, Strings::MayHoldJson) {
            Suspicion::None => {}
            Suspicion::Possible => warn_of_key(key, notes),
            Suspicion::Likely => return Err(refusal(key)),
        }
    }
    Ok(())
}

pub fn warn_of_key(key: &str, notes: &mut Notes) {
    notes.remark(format!("`{key:.60}` is not read, and may hold a tool call or a result"));
}

pub fn refusal(field: &str) -> FieldError {
    fault(field, "it may hold a tool call or a result, in a form that is not read")
}

pub fn fault(field: &str, cause: impl Into<String>) -> FieldError {
    FieldError { field: field.chars().take(100).collect(), cause: cause.into() }
}

/// Puts the place of the enclosing value in front of an error's field.
pub fn inside(place: impl std::fmt::Display, error: FieldError) -> FieldError {
    let dot = if error.field.is_empty() { "" } else { "." };
    FieldError { field: format!("{place}{dot}{}", error.field), ..error }
}

pub fn suspicion(value: &Value) -> Suspicion {
    of_value(value, Strings::MayHoldJson)
}

/// Whether it is text or a container with anything in it. A count or a flag is not.
pub fn has_data(value: &Value) -> bool {
    let is_filled = |item: &Value| item.is_number() || item.is_boolean() || has_data(item);
    match value {
        Value::String(text) => !text.trim().is_empty(),
        Value::Array(items) => items.iter().any(is_filled),
        Value::Object(fields) => fields.values().any(is_filled),
        _ => false,
    }
}

/// Whether a part's `type` is that of a call or a result, such as `tool-call` or `web_search_call`.
pub fn names_a_call(kind: &str) -> bool {
    let kind = letters(kind);
    let subjects = ["tool", "function", "mcp", "websearch", "filesearch", "computer", "shell"];
    let endings = ["call", "use", "invocation", "result", "output", "response", "return"];
    subjects.iter().any(|subject| kind.contains(subject))
        && endings.iter().any(|ending| kind.ends_with(ending))
}

/// The number of calls that a model wrote into its text, in a notation that is made for calls.
pub fn calls_in_text(text: &str) -> usize {
    let count = |(opening, followers): &(&str, &str)| {
        let opens_a_call = |at: &usize| {
            let rest = text[at + opening.len()..].trim_start();
            followers.is_empty() || rest.starts_with(|next| followers.contains(next))
        };
        memchr::memmem::find_iter(text.as_bytes(), opening).filter(opens_a_call).count()
    };
    // Notations nest, so their counts are not added.
    NOTATIONS.iter().map(count).max().unwrap_or(0)
}

/// JSON within a string is looked into once, which bounds the work.
#[derive(Clone, Copy, PartialEq)]
enum Strings {
    MayHoldJson,
    AreText,
}

fn letters(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

fn of_entry(key: &str, value: &Value, strings: Strings) -> Suspicion {
    if !has_data(value) && value.as_array().is_none_or(Vec::is_empty) {
        return Suspicion::None;
    }
    let key = letters(key);
    // A request's `function_call` is a setting.
    if CALL_KEYS.contains(&key.as_str()) && value != "auto" && value != "none" {
        return Suspicion::Likely;
    }
    let found = of_value(value, strings);
    if ANNOTATION_KEYS.iter().any(|beginning| key.starts_with(beginning)) {
        found.min(Suspicion::Possible)
    } else {
        found
    }
}

fn of_value(value: &Value, strings: Strings) -> Suspicion {
    match value {
        Value::Array(items) => {
            items.iter().map(|item| of_value(item, strings)).max().unwrap_or(Suspicion::None)
        }
        Value::Object(object) => {
            let entries = object.iter().map(|(key, value)| of_entry(key, value, strings));
            entries.fold(of_shape(object), Suspicion::max)
        }
        Value::String(text) => {
            if strings == Strings::MayHoldJson
                && text.trim_start().starts_with(['{', '['])
                && let Ok(inner) = json::parse(text)
            {
                of_value(&inner, Strings::AreText)
            } else if calls_in_text(text) > 0 {
                Suspicion::Possible
            } else {
                Suspicion::None
            }
        }
        _ => Suspicion::None,
    }
}

/// Whether the object itself looks like a call or a result, whatever lies deeper in it.
pub fn of_shape(object: &Map<String, Value>) -> Suspicion {
    let text = |key: &str| object.get(key).and_then(Value::as_str).unwrap_or_default();
    if names_a_call(text("type")) || ["tool", "function"].contains(&text("role")) {
        return Suspicion::Likely;
    }
    let present = object.iter().filter(|(_, value)| value.is_string() || value.is_object());
    let keys: Vec<String> = present.map(|(key, _)| letters(key)).collect();
    let has = |wanted: &[&str]| keys.iter().any(|key| wanted.contains(&key.as_str()));
    let is_definition = object.get("parameters").is_some_and(|schema| schema["type"] == "object");
    if !has(&TOOL_KEYS) && !has(&["name"]) {
        Suspicion::None
    } else if has(&ARGUMENT_KEYS) {
        Suspicion::Likely
    } else if is_definition || !has(&VAGUE_ARGUMENT_KEYS) {
        Suspicion::None
    } else if has(&TOOL_KEYS) {
        Suspicion::Likely
    } else {
        Suspicion::Possible
    }
}
