//! Gemini's contents, in the spelling of its REST interface or of its Python library.

use serde_json::{Value, json};

use super::parts::{CallKeys, Parts, first, plain_message, result, result_part};
use crate::record::import::calls;
use crate::record::import::notes::Notes;
use crate::record::import::turn::Part;
use crate::record::import::unread::{self, Suspicion, has_data};

const CALL: CallKeys = CallKeys { name: "name", arguments: &["args"], id: &["id"] };
/// The provider runs code under no name of a tool.
const CODE_EXECUTION: &str = "code_execution";

pub fn unwrap(message: &Value) -> Option<Result<Vec<Value>, String>> {
    if let Some(candidates) = message["candidates"].as_array() {
        let has_call = |candidate: &Value| unread::suspicion(candidate) == Suspicion::Likely;
        if candidates.len() > 1 && candidates.iter().any(has_call) {
            return Some(Err(
                "it has several candidates with calls, and does not say which was taken".into(),
            ));
        }
        return Some(Ok(candidates.iter().take(1).flat_map(of_candidate).collect()));
    }
    // An event of the Agent Development Kit, whose own role may be another than its content's.
    if message["content"]["parts"].is_array() && message["content"]["role"].is_string() {
        return Some(Ok(vec![message["content"].clone()]));
    }
    // The role may be left out, and is then the user's.
    let is_bare = message.as_object()?.iter().all(|(key, value)| key == "parts" || value.is_null());
    (is_bare && message["parts"].is_array())
        .then(|| Ok(vec![plain_message("user", message["parts"].clone())]))
}

fn of_candidate(candidate: &Value) -> Vec<Value> {
    let mut messages = Vec::new();
    // What a search of the provider's own found.
    let grounding = first(candidate, &["groundingMetadata", "grounding_metadata"]);
    if has_data(grounding) {
        let source = json!({"type": "text", "data": grounding.to_string()});
        messages.push(plain_message("user", json!([{"type": "document", "source": source}])));
    }
    messages.push(plain_message("model", candidate["content"]["parts"].clone()));
    messages
}

pub fn part(part: &Value, notes: &mut Notes) -> Option<Parts> {
    if !part["type"].is_null() {
        return None;
    }
    let call = first(part, &["functionCall", "function_call"]);
    let response = first(part, &["functionResponse", "function_response"]);
    let code = first(part, &["executableCode", "executable_code"]);
    let code_result = first(part, &["codeExecutionResult", "code_execution_result"]);
    let held = [call, response, code, code_result].into_iter().filter(|held| !held.is_null());
    if held.count() + usize::from(has_data(&part["text"])) > 1 {
        return Some(Err("a part holds several things, where it should hold one".into()));
    }
    if call.is_object() {
        Some(CALL.part(call, notes))
    } else if response.is_object() {
        // Other keys, such as `parts`, may hold more of it.
        let is_all = response.as_object()?.iter().all(|(key, value)| {
            ["id", "name", "response"].contains(&key.as_str()) || !has_data(value)
        });
        let content = if is_all { &response["response"] } else { response };
        Some(result_part(result(&response["id"], &response["name"], content), false))
    } else if let Some(code) = code.as_object() {
        Some(calls::call(CODE_EXECUTION, code.clone()).map(|made| vec![Part::Call(made)]))
    } else if code_result.is_object() {
        Some(result_part(result(&Value::Null, &CODE_EXECUTION.into(), code_result), false))
    } else {
        is_thought(part).then(|| Ok(Vec::new()))
    }
}

fn is_thought(part: &Value) -> bool {
    const SIGNATURES: [&str; 2] = ["thoughtSignature", "thought_signature"];
    let mut filled = part.as_object().into_iter().flatten().filter(|(_, value)| has_data(value));
    let is_thinking = part["thought"] == true;
    (is_thinking || has_data(first(part, &SIGNATURES)))
        && filled
            .all(|(key, _)| SIGNATURES.contains(&key.as_str()) || (is_thinking && key == "text"))
}
