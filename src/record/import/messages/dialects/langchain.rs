//! LangChain's messages, as `messages_to_dict`, `dumpd` and `model_dump` write them.

use serde_json::{Map, Value};

use super::parts::{first, type_of};

/// Keys that the model never saw, or that repeat what it did.
const PASSED_OVER: [&str; 7] = [
    "type",
    "response_metadata",
    "usage_metadata",
    "artifact",
    "tool_call_chunks",
    "invalid_tool_calls",
    "additional_kwargs",
];

pub fn unwrap(message: &Value) -> Option<Result<Vec<Value>, String>> {
    let (class, fields) = if type_of(message) == "constructor" {
        (message["id"].as_array()?.last()?.as_str()?, &message["kwargs"])
    } else if message["data"].get("content").is_some() {
        (type_of(message), &message["data"])
    } else if message.get("content").is_some() && message["role"].is_null() {
        (type_of(message), message)
    } else {
        return None;
    };
    let class = class.trim_end_matches("Chunk").trim_end_matches("Message").to_lowercase();
    let role = match class.as_str() {
        "human" | "ai" | "system" | "tool" | "function" => class.into(),
        "chat" => fields["role"].clone(),
        "remove" => return Some(Ok(Vec::new())),
        _ => return None,
    };
    let mut plain = fields.as_object()?.clone();
    plain.retain(|key, _| !PASSED_OVER.contains(&key.as_str()));
    plain.insert("role".into(), role);
    plain.insert(
        "model".into(),
        first(&fields["response_metadata"], &["model_name", "model"]).clone(),
    );
    add_calls(fields, &mut plain);
    Some(Ok(vec![plain.into()]))
}

/// Adds the calls that stand elsewhere than in `tool_calls`.
fn add_calls(fields: &Value, plain: &mut Map<String, Value>) {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    // A call with broken arguments was made all the same.
    let mut calls = [items(&fields["tool_calls"]), items(&fields["invalid_tool_calls"])].concat();
    let mut extra = fields["additional_kwargs"].as_object().cloned().unwrap_or_default();
    // These are the provider's own form of the calls. Older versions have no other.
    let providers_calls = extra.shift_remove("tool_calls").unwrap_or_default();
    let function_call = extra.shift_remove("function_call").unwrap_or_default();
    if calls.is_empty() {
        calls = items(&providers_calls);
        plain.insert("function_call".into(), function_call);
    }
    // A streamed message has its calls here too, and may have them nowhere else.
    if calls.is_empty() {
        calls = items(&fields["tool_call_chunks"]);
    }
    if !calls.is_empty() {
        plain.insert("tool_calls".into(), calls.into());
    }
    // The provider ran these before it wrote the content.
    if let Some(Value::Array(mut parts)) = extra.shift_remove("tool_outputs") {
        match plain.shift_remove("content") {
            Some(Value::Array(content)) => parts.extend(content),
            content => parts.extend(content),
        }
        plain.insert("content".into(), parts.into());
    }
    extra.retain(|key, _| !key.starts_with("__") && !key.starts_with("reasoning"));
    plain.insert("additional_kwargs".into(), extra.into());
}
