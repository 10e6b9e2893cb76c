//! The parts of OpenTelemetry's GenAI conventions, and LangChain's standard blocks, which share
//! their names.

use serde_json::Value;

use super::parts::{CallKeys, Parts, first, result, result_part, type_of};
use crate::record::import::calls;
use crate::record::import::notes::Notes;
use crate::record::import::turn::{Part, ToolResult};

const CALL: CallKeys =
    CallKeys { name: "name", arguments: &["arguments", "args", "server_tool_call"], id: &["id"] };
const RESULT_KEYS: [&str; 4] = ["response", "result", "output", "server_tool_call_response"];

pub fn part(part: &Value, notes: &mut Notes) -> Option<Parts> {
    Some(match type_of(part) {
        "tool_call" | "server_tool_call" | "invalid_tool_call" => call(part, notes),
        "tool_call_response" | "server_tool_call_response" | "server_tool_result" => {
            tool_result(part)
        }
        // With content capture off, only the shape of a message is kept.
        "text" if part.as_object()?.len() == 1 => Ok(vec![Part::Missing]),
        "text-plain" => {
            Ok(part["text"].as_str().map(|text| Part::Document(text.into())).into_iter().collect())
        }
        "blob" | "uri" | "binary" | "image-url" | "audio-url" | "video-url" | "document-url" => {
            Ok(Vec::new())
        }
        _ => return None,
    })
}

fn call(part: &Value, notes: &mut Notes) -> Parts {
    // LangChain calls every tool of an MCP server `remote_mcp`.
    let mut made = match part["extras"]["tool_name"].as_str() {
        Some(name) => CALL.read_as(name, part, notes)?,
        None => CALL.read(part, notes)?,
    };
    made.uncaptured = CALL.arguments.iter().all(|key| part.get(key).is_none());
    Ok(vec![Part::Call(made)])
}

fn tool_result(part: &Value) -> Parts {
    const OTHER_KEYS: [&str; 7] =
        ["type", "id", "tool_call_id", "name", "builtin", "status", "extras"];
    let id = first(part, &["tool_call_id", "id"]);
    if RESULT_KEYS.iter().any(|key| part.get(key).is_some()) {
        let result = result(id, &part["name"], first(part, &RESULT_KEYS));
        return result_part(result, part["status"] == "error");
    }
    match part
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, _)| !OTHER_KEYS.contains(&key.as_str()))
    {
        Some((key, _)) => {
            Err(format!("a result has no `response`, but `{key:.60}`, which is not read"))
        }
        None => result_part(ToolResult::not_captured(calls::id_of(id)), false),
    }
}
