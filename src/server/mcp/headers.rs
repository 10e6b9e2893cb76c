//! The headers of Streamable HTTP. From revision 2026-07-28 on, some repeat a part of the message.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";

/// The revision that a message names for itself. Only those that have no sessions do.
pub fn own_revision(message: &Value) -> Option<&str> {
    message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str()
}

/// What the header `Mcp-Name` repeats.
pub fn name_in(message: &Value) -> Option<&str> {
    let key = match message["method"].as_str()? {
        "tools/call" | "prompts/get" => "name",
        "resources/read" => "uri",
        method if method.starts_with("tasks/") => "taskId",
        _ => return None,
    };
    message["params"][key].as_str()
}

/// Any text as a header's value.
pub fn encoded(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && base64_in(text).is_none();
    if is_plain { text.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}

pub fn decoded(value: &[u8]) -> Option<String> {
    let value = str::from_utf8(value).ok()?;
    match base64_in(value) {
        Some(digits) => String::from_utf8(BASE64_STANDARD.decode(digits).ok()?).ok(),
        None => Some(value.into()),
    }
}

fn base64_in(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// The `Mcp-Param-` headers that a tool's schema asks for. They are made from the call that was
/// decided, and never copied from the client, since a server or its balancer may act on them.
pub fn of_arguments(schema: &Value, arguments: &Value) -> Vec<(String, String)> {
    let mut headers = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let text = match &arguments[name] {
            Value::String(text) => text.clone(),
            value @ (Value::Number(_) | Value::Bool(_)) => value.to_string(),
            inner @ Value::Object(_) => {
                headers.extend(of_arguments(property, inner));
                continue;
            }
            Value::Null | Value::Array(_) => continue,
        };
        if let Some(header) = property["x-mcp-header"].as_str() {
            headers.push((format!("mcp-param-{header}"), encoded(&text)));
        }
    }
    headers
}
