//! JSON-RPC lines: reading them so that the server cannot read them otherwise, and making our own.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use rmcp::model::{CallToolResult, ContentBlock, ErrorCode};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::event::OutcomeStatus;
use crate::gateway::wire::Answer;
use crate::input::json;

pub const CALL: &str = "tools/call";
pub const LIST: &str = "tools/list";
pub const LIST_CHANGED: &str = "notifications/tools/list_changed";
pub const CANCELLED: &str = "notifications/cancelled";

const MEMBERS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

/// A client's message. What is passed on is `line`, so that no field or digit is lost.
pub struct Message {
    pub value: Value,
    pub line: String,
}

impl Message {
    /// Refuses all that could hide a call: a batch, a key twice, or a key that a parser which
    /// ignores letter case would take for another.
    pub fn from_client(line: Vec<u8>) -> Result<Self, Value> {
        let unreadable =
            |cause: &dyn ToString| error(&Value::Null, ErrorCode::PARSE_ERROR, &cause.to_string());
        let line = String::from_utf8(line).map_err(|cause| unreadable(&cause))?;
        let value = json::parse(&line)
            .map_err(|cause| error(&id_in(&line), ErrorCode::PARSE_ERROR, &cause.to_string()))?;
        let invalid = |cause| Err(error(&value["id"], ErrorCode::INVALID_REQUEST, cause));
        let is_plain =
            |members: &Map<_, _>| members.keys().all(|key: &String| MEMBERS.contains(&&**key));
        let is_lookalike = |key: &String| {
            let folded = key.to_uppercase().replace(['_', '-'], "");
            ["name", "arguments"].iter().any(|ours| key != ours && folded == ours.to_uppercase())
        };
        let method = value["method"].as_str().unwrap_or_default();
        if !value.as_object().is_some_and(is_plain) {
            return invalid("expected one JSON-RPC message, with no other members");
        } else if method != CALL && method.trim().eq_ignore_ascii_case(CALL) {
            return invalid("the method is spelled tools/call");
        } else if method == CALL
            && value["params"].as_object().is_some_and(|all| all.keys().any(is_lookalike))
        {
            return invalid("a parameter could be taken for `name` or `arguments`");
        }
        // In valid JSON this is only white space, but some servers end a line at it.
        Ok(Self { line: line.replace('\r', " "), value })
    }
}

/// A server's message, read as leniently as a client may: with the invalid UTF-8, `NaN` and halves of
/// surrogate pairs that real servers write. If even that fails, it gives the id.
pub fn from_server(line: &[u8]) -> Result<Value, Value> {
    static SURROGATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}").expect("it is a pattern"));
    let line = String::from_utf8_lossy(line);
    let line = json::without_non_finite(&line);
    let value = line.parse().or_else(|_| SURROGATE.replace_all(&line, r"\ufffd").parse());
    value.ok().filter(Value::is_object).ok_or_else(|| id_in(&line))
}

/// The id of a message that cannot be read whole, or null.
fn id_in(line: &str) -> Value {
    let members = serde_json::from_str::<HashMap<String, &RawValue>>(line).unwrap_or_default();
    members.get("id").and_then(|id| id.get().parse().ok()).unwrap_or_default()
}

pub fn error(id: &Value, code: ErrorCode, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code.0, "message": format!("gateledger: {message}")}})
}

/// A failure that the model gets to read.
pub fn tool_error(id: &Value, text: String) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": CallToolResult::error(vec![ContentBlock::text(text)])})
}

pub fn why_blocked(answer: &Answer) -> String {
    let reasons =
        answer.reasons.iter().map(ToString::to_string).chain(answer.policies.iter().cloned());
    let suggestion = answer
        .suggested
        .as_ref()
        .map(|call| format!(" You could propose this instead: {}", call.to_json()));
    format!(
        "gateledger blocked this call, and it did not run: {} (event {}).{}",
        reasons.collect::<Vec<_>>().join(", "),
        answer.seq,
        suggestion.unwrap_or_default()
    )
}

/// How a call ended, and all that its response lets the agent read. Text stays as it is, for taint.
pub fn outcome(response: &Value) -> (OutcomeStatus, String) {
    let result = &response["result"];
    if let Some(error) = response.get("error").filter(|error| !error.is_null()) {
        return (OutcomeStatus::Failed, error.to_string());
    } else if result["resultType"].as_str().is_some_and(|kind| kind != "complete")
        || result["task"].is_object()
    {
        return (OutcomeStatus::Deferred, result.to_string());
    }
    let text = |block: &Value| {
        json::text_of(block.get("text").or(block["resource"].get("text")).unwrap_or(block))
    };
    let mut parts: Vec<String> =
        result["content"].as_array().into_iter().flatten().map(text).collect();
    // Servers repeat their text in the structured form, and the hash of a result is to be its text's.
    let repeats = |data: &Value| {
        let is_same = |part: &String| {
            *data == json!({"result": part}) || part.parse::<Value>().is_ok_and(|v| v == *data)
        };
        parts.iter().any(is_same)
    };
    let structured =
        result.get("structuredContent").filter(|data| !data.is_null() && !repeats(data));
    parts.extend(structured.map(Value::to_string));
    (
        if result["isError"] == true { OutcomeStatus::Failed } else { OutcomeStatus::Ok },
        parts.join("\n"),
    )
}
