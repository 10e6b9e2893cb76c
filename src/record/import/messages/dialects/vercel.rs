//! The messages of Vercel's AI SDK: those for the model, and those for the user's interface.

use std::collections::HashSet;

use serde_json::Value;

use super::parts::{CallKeys, Parts, first, object, result, result_part, type_of};
use crate::record::import::notes::Notes;
use crate::record::import::turn::Part;

const CALL: CallKeys =
    CallKeys { name: "toolName", arguments: &["input", "args", "rawInput"], id: &["toolCallId"] };

/// Version 4 lists a message's calls beside its content, and again among its parts if it has any.
pub fn unwrap(message: &Value) -> Option<Result<Vec<Value>, String>> {
    let invocations = message["toolInvocations"].as_array()?;
    let mut plain = message.as_object()?.clone();
    plain.shift_remove("toolInvocations");
    let as_part = |invocation: &Value| {
        object([("type", "tool-invocation".into()), ("toolInvocation", invocation.clone())])
    };
    let mut parts = message["parts"].as_array().cloned().unwrap_or_default();
    let ids = HashSet::<String>::from_iter(
        parts.iter().filter_map(|part| Some(part.get("toolInvocation")?["toolCallId"].to_string())),
    );
    let others = invocations.iter().filter(|made| !ids.contains(&made["toolCallId"].to_string()));
    let place = if ids.is_empty() { 0 } else { parts.len() };
    parts.splice(place..place, others.map(as_part));
    plain.insert("parts".into(), parts.into());
    Some(Ok(vec![plain.into()]))
}

pub fn part(part: &Value, notes: &mut Notes) -> Option<Parts> {
    let kind = type_of(part);
    let returned = |content| result(&part["toolCallId"], &part["toolName"], content);
    // Here the type names the tool, which may well be called `call` or `result`.
    if let Some(tool) = kind.strip_prefix("tool-")
        && part["state"].is_string()
        && part["toolName"].is_null()
    {
        return Some(invocation(tool, part, notes));
    }
    Some(match kind {
        "tool-call" => CALL.part(part, notes),
        "tool-result" => {
            let (content, has_failed) = output(part.get("output").or(part.get("result"))?);
            result_part(returned(content), has_failed || part["isError"] == true)
        }
        "tool-error" => result_part(returned(&part["error"]), true),
        "dynamic-tool" => invocation(part["toolName"].as_str()?, part, notes),
        "tool-invocation" => {
            let logged = &part["toolInvocation"];
            invocation(logged["toolName"].as_str()?, logged, notes)
        }
        "tool-approval-request" | "tool-approval-response" => Ok(Vec::new()),
        // These are shown to the user, and never sent to the model.
        "source-url" | "source-document" => Ok(Vec::new()),
        _ if kind.starts_with("data-") => Ok(Vec::new()),
        _ => return None,
    })
}

/// The content of an output that says what kind it is, and whether it tells of a failure.
fn output(output: &Value) -> (&Value, bool) {
    let is_wrapper = output.as_object().is_some_and(|keys| {
        keys.keys().all(|key| ["type", "value", "providerOptions"].contains(&key.as_str()))
    });
    match type_of(output) {
        "text" | "json" | "content" if is_wrapper => (&output["value"], false),
        "error-text" | "error-json" if is_wrapper => (&output["value"], true),
        kind => (output, kind == "execution-denied"),
    }
}

/// A call, with its result once it has one.
fn invocation(tool: &str, logged: &Value, notes: &mut Notes) -> Parts {
    let mut parts = vec![Part::Call(CALL.read_as(tool, logged, notes)?)];
    let content = first(logged, &["output", "result", "errorText"]);
    if !content.is_null() {
        let result = result(&logged["toolCallId"], &tool.into(), content);
        parts.extend(result_part(result, logged["state"] == "output-error")?);
    }
    Ok(parts)
}
