//! Bedrock's Converse. A block has no type, and its one key says what it is.

use serde_json::Value;

use super::parts::{CallKeys, Parts, result, result_part};
use crate::record::import::content;
use crate::record::import::notes::Notes;
use crate::record::import::turn::Part;

const CALL: CallKeys = CallKeys { name: "name", arguments: &["input"], id: &["toolUseId"] };

/// A whole response stands for its message.
pub fn unwrap(message: &Value) -> Option<Result<Vec<Value>, String>> {
    let inner = &message["output"]["message"];
    (inner["role"].is_string() && message["type"].is_null()).then(|| Ok(vec![inner.clone()]))
}

pub fn part(block: &Value, notes: &mut Notes) -> Option<Parts> {
    if !block["type"].is_null() || !block["text"].is_null() {
        return None;
    }
    if block["toolUse"].is_object() {
        return Some(CALL.part(&block["toolUse"], notes));
    }
    if block["toolResult"].is_object() {
        let logged = &block["toolResult"];
        let result = result(&logged["toolUseId"], &Value::Null, logged.get("content")?);
        return Some(result_part(result, logged["status"] == "error"));
    }
    if let Some(text) = block["guardContent"]["text"]["text"].as_str() {
        return Some(Ok(vec![Part::Text(text.into())]));
    }
    let attached = &block["document"]["source"];
    if let Some(text) = attached.get("text").or(attached.get("content")) {
        return Some(Ok(vec![Part::Document(content::of_result(text))]));
    }
    let quoted = block.get("citationsContent").or(block.get("searchResult"))?;
    Some(Ok(vec![Part::Document(quoted.to_string())]))
}
