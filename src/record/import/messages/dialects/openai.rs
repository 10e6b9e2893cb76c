//! OpenAI's Chat Completions, and the items of its Responses.

use serde_json::Value;

use super::parts::{CallKeys, Parts, first, result, result_part, type_of};
use crate::policy::tool::Arguments;
use crate::policy::transcript::MadeCall;
use crate::record::import::notes::Notes;
use crate::record::import::turn::{Part, ToolResult};
use crate::record::import::unread::{self, Suspicion, has_data};
use crate::record::import::{calls, message};

const CALL: CallKeys = CallKeys { name: "name", arguments: &["arguments"], id: &["call_id", "id"] };
/// As LangChain and many loggers write an entry of `tool_calls`.
const FLAT_CALL: CallKeys = CallKeys {
    name: "name",
    arguments: &["arguments", "args", "input", "parameters"],
    id: &["id"],
};

/// Tools that the provider runs. Each item is the call, and has the result if that was asked for.
const HOSTED_TOOLS: [&str; 4] =
    ["web_search", "file_search", "code_interpreter", "image_generation"];
/// Tools that the provider defines and the client runs. Another item has the result.
const CLIENT_TOOLS: [&str; 5] = ["computer", "shell", "local_shell", "apply_patch", "tool_search"];
/// Where those items have their arguments.
const ACTION_KEYS: [&str; 7] =
    ["action", "actions", "operation", "arguments", "queries", "code", "revised_prompt"];

/// A whole completion or response stands for the messages in it.
pub fn unwrap(message: &Value) -> Option<Result<Vec<Value>, String>> {
    if let Some(choices) = message["choices"].as_array() {
        let has_call = |choice: &Value| unread::suspicion(choice) == Suspicion::Likely;
        if choices.len() > 1 && choices.iter().any(has_call) {
            return Some(Err(
                "it has several choices with calls, and does not say which was taken".into(),
            ));
        }
        return Some(Ok(choices.iter().take(1).map(|choice| choice["message"].clone()).collect()));
    }
    let is_response = message["role"].is_null() && ["", "response"].contains(&type_of(message));
    message["output"].as_array().filter(|_| is_response).cloned().map(Ok)
}

/// An entry of a message's `tool_calls`.
pub fn tool_call(listed: &Value, notes: &mut Notes) -> Result<MadeCall, String> {
    let made = if has_data(&listed["function"]) {
        if listed["function"]["arguments"].is_null() {
            calls::require_no_other_arguments(listed, &["function", "extra_content"])?;
        }
        function_call(&listed["function"], notes)?
    } else if listed["custom"].is_object() {
        custom_call(&listed["custom"])?
    } else {
        FLAT_CALL.read(listed, notes)?
    };
    Ok(MadeCall { id: calls::id_of(&listed["id"]), ..made })
}

pub fn function_call(function: &Value, notes: &mut Notes) -> Result<MadeCall, String> {
    CALL.read(function, notes)
}

/// A custom tool takes free text, and no named arguments.
fn custom_call(custom: &Value) -> Result<MadeCall, String> {
    let name = custom["name"].as_str().ok_or("a custom call has no name")?;
    let input = custom.get("input").ok_or("a custom call has no input")?;
    let made = calls::call(name, Arguments::from_iter([("input".into(), input.clone())]))?;
    Ok(MadeCall { id: calls::id_of(first(custom, CALL.id)), ..made })
}

pub fn part(item: &Value, notes: &mut Notes) -> Option<Parts> {
    let kind = type_of(item);
    let own_tool = kind.strip_suffix("_call").unwrap_or_default();
    Some(match kind {
        "function_call" => CALL.part(item, notes),
        "custom_tool_call" => custom_call(item).map(|made| vec![Part::Call(made)]),
        "mcp_call" => CALL.read(item, notes).map(|made| with_result(made, item, &item["output"])),
        _ if HOSTED_TOOLS.contains(&own_tool) => own_call(own_tool, item)
            .map(|made| with_result(made, item, first(item, &["results", "outputs"]))),
        _ if CLIENT_TOOLS.contains(&own_tool) => {
            own_call(own_tool, item).map(|made| vec![Part::Call(made)])
        }
        _ if kind.ends_with("_call_output") || kind == "tool_search_output" => {
            let output = item.get("output").or(item.get("tools"))?;
            result_part(result(first(item, CALL.id), &item["name"], output), false)
        }
        "mcp_approval_request" => {
            notes.remark("some MCP calls waited for approval; only those that then ran are steps");
            Ok(Vec::new())
        }
        "mcp_approval_response" | "mcp_list_tools" | "reasoning" => Ok(Vec::new()),
        // Both stand for items that only the provider has.
        "item_reference" | "compaction" if item["content"].is_null() => {
            Ok(vec![Part::Result(ToolResult::not_captured(None))])
        }
        _ => return None,
    })
}

fn own_call(tool: &str, item: &Value) -> Result<MadeCall, String> {
    let mut arguments = Arguments::new();
    for key in ACTION_KEYS {
        match &item[key] {
            Value::Null => {}
            Value::Object(action) => arguments.extend(action.clone()),
            other => drop(arguments.insert(key.into(), other.clone())),
        }
    }
    Ok(MadeCall { id: calls::id_of(first(item, CALL.id)), ..calls::call(tool, arguments)? })
}

fn with_result(made: MadeCall, item: &Value, output: &Value) -> Vec<Part> {
    let error = message::error_text(&item["error"]);
    let result = match output {
        Value::Null if error.is_none() => ToolResult::not_captured(made.id.clone()),
        _ => ToolResult { error, ..result(first(item, CALL.id), &Value::Null, output) },
    };
    vec![Part::Call(made), Part::Result(result)]
}
