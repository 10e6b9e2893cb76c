//! JSON-RPC lines: reading them so that the other side cannot read them otherwise, and making ours.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rmcp::model::{CallToolResult, ContentBlock, ErrorCode};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::api::Call;
use crate::api::wire::{DecisionResponse, RequestedCall};
use crate::support::input::json;

pub const CALL: &str = "tools/call";
pub const LIST: &str = "tools/list";
pub const LIST_CHANGED: &str = "notifications/tools/list_changed";
pub const CANCELLED: &str = "notifications/cancelled";
pub const INITIALIZE: &str = "initialize";

const MEMBERS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
const CALL_PARAMETERS: [&str; 4] = ["name", "arguments", "inputResponses", "requestState"];

/// An object's members, each value as the JSON that it was written in.
type Verbatim<'a> = BTreeMap<String, &'a str>;

/// A client's message. What is passed on is `line`, so that no field or digit is lost.
pub struct FromClient {
    pub value: Value,
    pub line: String,
    /// The line had half of a surrogate pair, for which U+FFFD now stands.
    was_mended: bool,
}

impl FromClient {
    /// Refuses all that could hide a call: a batch, a key twice, or a key that a parser which
    /// ignores letter case would take for another. The error is the response to send.
    pub fn read(line: Vec<u8>) -> Result<Self, Value> {
        let unreadable = |id: &Value, cause: &dyn ToString| {
            error(id, ErrorCode::PARSE_ERROR, &cause.to_string())
        };
        let line = String::from_utf8(line).map_err(|cause| unreadable(&Value::Null, &cause))?;
        let line = json::without_half_surrogates(&line);
        let value = json::parse(&line).map_err(|cause| unreadable(&id_in(&line), &cause))?;
        let invalid = |cause| Err(error(&value["id"], ErrorCode::INVALID_REQUEST, cause));
        let is_plain =
            |members: &Map<_, _>| members.keys().all(|key: &String| MEMBERS.contains(&&**key));
        let method = value["method"].as_str().unwrap_or_default();
        if !value.as_object().is_some_and(is_plain) {
            return invalid("expected one JSON-RPC message, with no other members");
        } else if !value["method"].is_null() && !value["method"].is_string() {
            return invalid("the method is not text");
        } else if method != CALL && method.trim().eq_ignore_ascii_case(CALL) {
            return invalid("the method is spelled tools/call");
        } else if method == CALL && has_lookalike(&value["params"], &CALL_PARAMETERS) {
            return invalid("a parameter could be taken for `name`, `arguments` or another");
        }
        let was_mended = matches!(line, Cow::Owned(_));
        // In valid JSON this is only white space, but some servers end a line at it.
        Ok(Self { line: line.replace(['\r', '\n'], " "), value, was_mended })
    }

    /// The call in a `tools/call`.
    pub fn call(&self) -> Result<RequestedCall, &'static str> {
        let params = &self.value["params"];
        let tool = params["name"].as_str().ok_or("the tool's `name` is missing")?.into();
        let arguments = match &params["arguments"] {
            Value::Null => Map::new(),
            Value::Object(arguments) => arguments.clone(),
            _ => return Err("`arguments` is no object"),
        };
        let mut call = RequestedCall { tool, arguments, half_surrogate: false };
        call.note_mending(self.was_mended);
        Ok(call)
    }

    /// This `tools/call` with the call written anew from what was decided. The client's own spelling
    /// could mean more to the server than it did to us: a number with further digits, say.
    pub fn with_call(&self, decided: &Call) -> Option<String> {
        let name = json!(decided.tool).to_string();
        let arguments = decided.arguments_json();
        let mut members = members_of(&self.line)?;
        let mut params = members_of(members.get("params").unwrap_or(&"{}"))?;
        params.insert("name".into(), &name);
        if !self.value["params"]["arguments"].is_null() {
            params.insert("arguments".into(), &arguments);
        }
        let params = object_of(&params);
        members.insert("params".into(), &params);
        Some(object_of(&members))
    }
}

/// One member of a message, as the JSON that it was written in.
pub fn member<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    members_of(line)?.remove(name)
}

/// Whether it is a request or a notification. Some servers give a response a null method.
pub fn has_method(line: &str) -> bool {
    member(line, "method").is_some_and(|method| method.starts_with('"'))
}

/// The member at the end of a path through nested objects, as the JSON that it was written in.
pub fn member_at<'a>(line: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(line, |object, name| member(object, name))
}

/// The message with another value, which is given as JSON, at that path, and all else as it was.
/// `None` if it has no such member.
pub fn with_member(object: &str, path: &[&str], value: &str) -> Option<String> {
    let Some((name, deeper)) = path.split_first() else { return Some(value.into()) };
    let mut members = members_of(object)?;
    let changed = with_member(members.get(*name)?, deeper, value)?;
    members.insert((*name).into(), &changed);
    Some(object_of(&members))
}

/// serde_json's `RawValue` would do this, but it refuses some keys that any other reader takes.
fn members_of(object: &str) -> Option<Verbatim<'_>> {
    let mut members = Verbatim::new();
    let mut rest = object.trim_start().strip_prefix('{')?;
    while !rest.trim_start().starts_with('}') {
        let (name, after_name) = split_off_value(rest)?;
        let (value, after_value) = split_off_value(after_name.trim_start().strip_prefix(':')?)?;
        members.insert(serde_json::from_str(name).ok()?, value.trim_start());
        rest = after_value.trim_start().strip_prefix(',').unwrap_or(after_value);
    }
    Some(members)
}

/// The JSON value that `text` begins with, and what follows it.
fn split_off_value(text: &str) -> Option<(&str, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some(text.split_at(values.byte_offset()))
}

fn object_of(members: &Verbatim<'_>) -> String {
    let members = members.iter().map(|(name, value)| format!("{}:{value}", json!(name)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

/// A server's message, read as leniently as a client may: with the invalid UTF-8, `NaN` and halves of
/// surrogate pairs that real servers write. If it cannot be read, or could be read in two ways, the
/// error is its id.
pub fn from_server(line: &[u8]) -> Result<Value, Value> {
    let line = String::from_utf8_lossy(line);
    let line = json::without_non_finite(&line);
    let line = json::without_half_surrogates(&line);
    let has_one_meaning = |message: &Value| {
        let is_response = message.get("result").is_some() || message.get("error").is_some();
        is_response != message["method"].is_string() && !has_lookalike(message, &MEMBERS)
    };
    let Some(message) = json::parse(&line).ok().filter(has_one_meaning) else {
        let members = members_of(&line).unwrap_or_default();
        // The ids of the server's own requests are no ids of the client's.
        let is_request = members.contains_key("method")
            && !members.contains_key("result")
            && !members.contains_key("error");
        return Err(if is_request { Value::Null } else { id_in(&line) });
    };
    match with_long_integers_as_text(&line) {
        // In a schema, a limit has to stay a number.
        Some(exact) if message["result"]["tools"].is_null() => {
            let Ok(mut exact) = json::parse(&exact) else { return Ok(message) };
            // The request's id was read as a number.
            if let Some(id) = message.get("id") {
                exact["id"] = id.clone();
            }
            Ok(exact)
        }
        _ => Ok(message),
    }
}

/// An account number of twenty digits would be rounded on record, and then taint nothing.
fn with_long_integers_as_text(line: &str) -> Option<String> {
    static LONG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9]{19}").expect("it is a pattern"));
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("it is a pattern")
    });
    let quoted = |token: &Captures<'_>| {
        let token = &token[0];
        let is_integer = token.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        let fits = token.parse::<i64>().is_ok() || token.parse::<u64>().is_ok();
        if is_integer && !fits { format!("\"{token}\"") } else { token.into() }
    };
    LONG.is_match(line).then(|| TOKEN.replace_all(line, quoted).into())
}

/// Whether a key of `object` is one of `names` but for its letter case, hyphens or underscores.
fn has_lookalike(object: &Value, names: &[&str]) -> bool {
    object.as_object().into_iter().flat_map(Map::keys).any(|key| {
        let folded = key.to_uppercase().replace(['_', '-'], "");
        names.iter().any(|name| key != name && folded == name.to_uppercase())
    })
}

/// The id of a message that cannot be read whole, or null.
pub fn id_in(line: &str) -> Value {
    let members = members_of(line).unwrap_or_default();
    members.get("id").and_then(|id| json::parse(id).ok()).unwrap_or_default()
}

pub fn error(id: &Value, code: ErrorCode, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code.0, "message": format!("gateledger: {message}")}})
}

/// A failure that the model gets to read.
pub fn tool_error(id: &Value, text: String) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": CallToolResult::error(vec![ContentBlock::text(text)])})
}

pub fn why_blocked(answer: &DecisionResponse) -> String {
    let reasons =
        answer.reasons.iter().map(ToString::to_string).chain(answer.policies.iter().cloned());
    let mut text = format!(
        "gateledger blocked this call, and it did not run: {} (event {}).",
        reasons.collect::<Vec<_>>().join(", "),
        answer.seq,
    );
    if let Some(detail) = &answer.detail {
        text += &format!(" In detail: {detail}.");
    }
    if let Some(hold) = &answer.hold {
        text += &format!(
            " People have been asked to approve it, as hold {}. Once they have, make the same call again, before {}.",
            hold.id, hold.expires
        );
    }
    if let Some(call) = &answer.suggested {
        text += &format!(" You could propose this instead: {}", call.to_json());
    }
    text
}
