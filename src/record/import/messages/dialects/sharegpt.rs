//! ShareGPT's `conversations`, whose turns have `from` and `value`.

use serde_json::Value;

use super::parts::first;
use crate::support::input::json;

const CALL_ROLES: [&str; 2] = ["function_call", "tool_call"];

pub fn unwrap(message: &Value) -> Option<Result<Vec<Value>, String>> {
    // Some data sets keep these roles under OpenAI's keys.
    let is_call =
        first(message, &["role", "from"]).as_str().is_some_and(|r| CALL_ROLES.contains(&r));
    let has_from = message["from"].is_string() && message["role"].is_null();
    if !is_call && !has_from {
        return None;
    }
    let mut plain = message.as_object()?.clone();
    let role = plain.shift_remove("from").or(plain.shift_remove("role"))?;
    let value = plain.shift_remove("value").or_else(|| plain.shift_remove("content"))?;
    if is_call {
        let Some(calls) = calls(value) else {
            return Some(Err("a call's value must be JSON with a name and arguments".into()));
        };
        plain.insert("role".into(), "assistant".into());
        plain.insert("tool_calls".into(), calls.into());
    } else {
        plain.insert("role".into(), role);
        plain.insert("content".into(), value);
    }
    Some(Ok(vec![plain.into()]))
}

/// One call or a list of them, mostly as JSON text.
fn calls(value: Value) -> Option<Vec<Value>> {
    let value = match value {
        Value::String(text) => json::parse(&text).ok()?,
        other => other,
    };
    match value {
        Value::Array(calls) => Some(calls),
        call => call.is_object().then(|| vec![call]),
    }
}
