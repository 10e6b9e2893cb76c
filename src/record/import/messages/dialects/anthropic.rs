//! Anthropic's content blocks. A result stands in a user's message, or in the assistant's own.

use serde_json::Value;

use super::parts::{CallKeys, Parts, result, result_part, type_of};
use crate::record::import::calls;
use crate::record::import::notes::Notes;
use crate::record::import::turn::{Part, ToolResult};

const CALL: CallKeys = CallKeys { name: "name", arguments: &["input"], id: &["id"] };

pub fn part(block: &Value, notes: &mut Notes) -> Option<Parts> {
    Some(match type_of(block) {
        "tool_use" | "server_tool_use" | "mcp_tool_use" => CALL.part(block, notes),
        kind if kind.ends_with("tool_result") && block.get("tool_call_id").is_none() => {
            tool_result(block)
        }
        "document" if ["text", "content"].contains(&type_of(&block["source"])) => {
            let source = &block["source"];
            let text = source["data"].as_str().map_or_else(|| source.to_string(), Into::into);
            Ok(vec![Part::Document(text)])
        }
        "search_result" => Ok(vec![Part::Document(block.to_string())]),
        // The model's summary of earlier messages may quote any result among them.
        "compaction" => Ok(vec![Part::Document(block["content"].as_str()?.into())]),
        "container_upload" => Ok(Vec::new()),
        _ => return None,
    })
}

fn tool_result(block: &Value) -> Parts {
    const KEYS: [&str; 4] = ["type", "tool_use_id", "is_error", "cache_control"];
    let id = &block["tool_use_id"];
    let has_other_keys =
        block.as_object().into_iter().flatten().any(|(key, _)| !KEYS.contains(&&**key));
    // A logger of its own may have put the text under any key.
    let content = block.get("content").unwrap_or(if has_other_keys { block } else { &Value::Null });
    let mut parts = result_part(result(id, &Value::Null, content), block["is_error"] == true)?;
    // The model has read the pages that a search found, and the log has them only encrypted.
    let mut pages = content.as_array().into_iter().flatten();
    if pages.any(|page| page["encrypted_content"].is_string()) {
        parts.push(Part::Result(ToolResult::not_captured(calls::id_of(id))));
    }
    Ok(parts)
}
