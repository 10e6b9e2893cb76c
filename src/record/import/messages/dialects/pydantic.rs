//! Pydantic AI's messages. A request holds parts of the system, the user and tools alike.

use serde_json::Value;

use super::parts::{CallKeys, Parts, object, plain_message, result, result_part};
use crate::record::import::content;
use crate::record::import::notes::Notes;
use crate::record::import::turn::Part;
use crate::support::input::json;

/// So begin the names of the tools by which a model gives a structured answer, and ends its turn.
pub const PYDANTIC_ANSWER: &str = "final_result";

const CALL: CallKeys = CallKeys { name: "tool_name", arguments: &["args"], id: &["tool_call_id"] };

pub fn unwrap(message: &Value) -> Option<Result<Vec<Value>, String>> {
    let parts = message["parts"].as_array()?;
    let messages = match message["kind"].as_str()? {
        "request" => of_request(&message["instructions"], parts),
        "response" => vec![object([
            ("role", "assistant".into()),
            ("content", message["parts"].clone()),
            ("model", message["model_name"].clone()),
            ("timestamp", message["timestamp"].clone()),
        ])],
        _ => return None,
    };
    Some(Ok(messages))
}

fn of_request(instructions: &Value, parts: &[Value]) -> Vec<Value> {
    let mut messages = Vec::new();
    // Every request repeats them, and once for each prompt is enough.
    if instructions.is_string() && parts.iter().any(|part| part["part_kind"] == "user-prompt") {
        messages.push(plain_message("system", instructions.clone()));
    }
    // What a tool returns beside its value is sent as a prompt of the user, right after it.
    let mut is_after_result = false;
    for part in parts {
        is_after_result |= part["part_kind"] == "tool-return"
            && !json::text_of(&part["tool_name"]).starts_with(PYDANTIC_ANSWER);
        let mut message = match part["part_kind"].as_str() {
            Some("system-prompt") => plain_message("system", part["content"].clone()),
            Some("user-prompt") if !is_after_result => {
                plain_message("user", without_media(&part["content"]))
            }
            _ => plain_message("user", vec![part.clone()].into()),
        };
        message["timestamp"] = part["timestamp"].clone();
        messages.push(message);
    }
    messages
}

fn without_media(content: &Value) -> Value {
    let is_media = |item: &&Value| {
        let kind = item["kind"].as_str().unwrap_or_default();
        kind.ends_with("-url") || ["binary", "cache-point", "uploaded-file"].contains(&kind)
    };
    match content.as_array() {
        Some(items) => items.iter().filter(|item| !is_media(item)).cloned().collect(),
        None => content.clone(),
    }
}

pub fn part(part: &Value, notes: &mut Notes) -> Option<Parts> {
    let content = &part["content"];
    let returned = || result(&part["tool_call_id"], &part["tool_name"], content);
    Some(match part["part_kind"].as_str()? {
        "text" => Ok(vec![Part::Text(json::text_of(content))]),
        "thinking" | "file" => Ok(Vec::new()),
        "tool-call" | "builtin-tool-call" | "native-tool-call" => CALL.part(part, notes),
        "tool-return" | "builtin-tool-return" | "native-tool-return" => {
            result_part(returned(), part["outcome"].as_str().is_some_and(|end| end != "success"))
        }
        "retry-prompt" if part["tool_name"].is_string() => result_part(returned(), true),
        "user-prompt" => Ok(vec![Part::Document(content::of_result(&without_media(content)))]),
        // The framework wrote these, and they may quote anything.
        "retry-prompt" | "retry-feedback" | "compaction" => {
            Ok(vec![Part::Document(json::text_of(content))])
        }
        kind => Err(format!(
            "a part of kind `{kind:.60}` is not read, and may be a tool call or a result"
        )),
    })
}
