//! What an agent can read in a server's message.

use serde_json::{Value, json};

use crate::api::OutcomeStatus;
use crate::support::input::json;

/// Members that are for the client's own bookkeeping, and that no model is shown.
const BOOKKEEPING: [&str; 15] = [
    "_meta",
    "resultType",
    "nextCursor",
    "cacheScope",
    "taskId",
    "createdAt",
    "lastUpdatedAt",
    "ttl",
    "ttlMs",
    "pollInterval",
    "pollIntervalMs",
    "progressToken",
    "progress",
    "total",
    "requestId",
];
const OF_A_TOOLS_RESULT: [&str; 5] =
    ["content", "structuredContent", "isError", "resultType", "_meta"];

/// A `result` or `params` as JSON, less the bookkeeping. `None` if nothing is left.
pub fn readable(value: &Value) -> Option<String> {
    const OF_A_TASK: [&str; 5] = ["working", "input_required", "completed", "failed", "cancelled"];
    match value["status"].as_str() {
        Some(status) if OF_A_TASK.contains(&status) => {
            without(value, &[&BOOKKEEPING[..], &["status"]].concat())
        }
        _ => without(value, &BOOKKEEPING),
    }
}

/// All of `value` but the named members.
fn without(value: &Value, names: &[&str]) -> Option<String> {
    let Value::Object(members) = value else {
        return (!value.is_null()).then(|| value.to_string());
    };
    let is_kept =
        |(name, value): &(&String, &Value)| !names.contains(&&***name) && !value.is_null();
    let kept: serde_json::Map<_, _> =
        members.iter().filter(is_kept).map(|(name, value)| (name.clone(), value.clone())).collect();
    (!kept.is_empty()).then(|| Value::Object(kept).to_string())
}

/// The instructions and descriptions in a server's greeting or its list of tools. The names and the
/// allowed values there are left out, or every call would be tainted by its own schema.
pub fn prose(value: &Value) -> Option<String> {
    fn gather<'a>(value: &'a Value, in_schema: bool, found: &mut Vec<&'a str>) {
        value.as_array().into_iter().flatten().for_each(|item| gather(item, in_schema, found));
        for (name, member) in value.as_object().into_iter().flatten() {
            match (name.as_str(), member) {
                ("instructions" | "description", Value::String(text)) => found.push(text),
                // In a schema, a title only repeats a property's name.
                ("title", Value::String(text)) if !in_schema => found.push(text),
                _ => gather(member, in_schema || name.ends_with("Schema"), found),
            }
        }
    }
    let mut found = Vec::new();
    gather(value, false, &mut found);
    found.retain(|text| !text.trim().is_empty());
    (!found.is_empty()).then(|| found.join("\n"))
}

/// How a call ended by this response, or by this state of its task, and all that the agent can read
/// in it. Text stays as it is, for taint.
pub fn outcome(response: &Value) -> (OutcomeStatus, String) {
    let result = &response["result"];
    if let Some(error) = response.get("error").filter(|error| !error.is_null()) {
        let parts = [Some(error.to_string()), readable(result)];
        return (OutcomeStatus::Failed, parts.into_iter().flatten().collect::<Vec<_>>().join("\n"));
    }
    if result["resultType"].as_str().is_some_and(|kind| kind != "complete")
        || result["task"].is_object()
    {
        return (OutcomeStatus::Deferred, result.to_string());
    }
    let mut parts: Vec<String> = match &result["content"] {
        Value::Array(blocks) => blocks.iter().map(text_of_block).collect(),
        Value::Null => Vec::new(),
        other => vec![json::text_of(other)],
    };
    // Servers repeat their text in the structured form, and the hash of a result is to be its text's.
    let structured = &result["structuredContent"];
    let repeats = |part: &String| {
        *structured == json!({"result": part}) || json::parse(part).is_ok_and(|v| v == *structured)
    };
    if !structured.is_null() && !parts.iter().any(repeats) {
        parts.push(structured.to_string());
    }
    parts.extend(without(result, &OF_A_TOOLS_RESULT));
    let status = if result["isError"] == true { OutcomeStatus::Failed } else { OutcomeStatus::Ok };
    (status, parts.join("\n"))
}

/// A block of text is its text. Any other is kept whole.
fn text_of_block(block: &Value) -> String {
    match block["text"].as_str() {
        Some(text) if without(block, &["type", "text", "annotations", "_meta"]).is_none() => {
            text.into()
        }
        _ => json::text_of(block),
    }
}
