//! What a chat server's response says around the model's words: an answer, an error, or that a
//! content filter stepped in. The client, the parser and the judge all read it here.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::policy::Cause;
use crate::support::input::json::{self, Strict};

/// Finish reasons with which a server says that it broke off, whatever the model had written.
const BROKEN_OFF: [&str; 4] = ["error", "abort", "network_error", "insufficient_system_resource"];

/// Codes and types of errors that mean a content filter.
const FILTER_CODES: [&str; 4] = [
    "content_filter",
    "content_policy_violation",
    "responsibleaipolicyviolation",
    "data_inspection_failed",
];

/// The same in prose, for servers that give no such code.
const FILTER_PHRASES: [&str; 7] = [
    "moderation",
    "input was flagged",
    "prompt was flagged",
    "content management policy",
    "content policy",
    "content filter",
    "content_filter",
];

pub enum Response {
    Completion(Box<Completion>),
    /// Routers send these with the status 200 too, once they have begun to answer.
    Error(ServerError),
    Unreadable,
}

/// The first choice of a chat completion.
pub struct Completion {
    /// A message that is JSON may still have no one reading, as when it has a key twice.
    pub message: Result<Message, Cause>,
    pub finish_reason: String,
    pub usage: Value,
    pub model: Value,
    pub system_fingerprint: Value,
}

pub struct Message {
    pub content: Value,
    /// The `function` of each native call.
    pub functions: Vec<Value>,
    /// The response had half of a surrogate pair somewhere, for which U+FFFD now stands.
    pub had_half_surrogate: bool,
}

/// An error object, as in `{"error": {"code": 429, "message": "..."}}`.
pub struct ServerError(pub Value);

/// A response whose message is read as an `M`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Body<M: Default> {
    choices: Option<Vec<Choice<M>>>,
    error: Strict,
    usage: Strict,
    model: Strict,
    system_fingerprint: Strict,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<M: Default> {
    message: Option<M>,
    finish_reason: Strict,
    error: Strict,
}

/// Any object. The envelope is read with the message passed over, so that a fault in what the
/// model wrote cannot be taken for a fault of the server.
#[derive(Default, Deserialize)]
struct Skipped {}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MessageFields {
    content: Strict,
    tool_calls: Strict,
    function_call: Strict,
}

impl<M: Default> Body<M> {
    fn take_first_choice(&mut self) -> Choice<M> {
        self.choices.take().into_iter().flatten().next().unwrap_or_default()
    }
}

impl Response {
    pub fn read(text: &str) -> Self {
        let text = json::without_half_surrogates(text);
        let no_completion = || ServerError::in_body(&text).map_or(Self::Unreadable, Self::Error);
        let Ok(mut body) = serde_json::from_str::<Body<Skipped>>(&text) else {
            return no_completion();
        };
        let choice = body.take_first_choice();
        if let Some(error) = ServerError::of(choice.error.0).or(ServerError::of(body.error.0)) {
            return Self::Error(error);
        }

        let finish_reason = json::text_of(&choice.finish_reason.0);
        let ended_with = |code: Value| {
            let message = format!("the reply ended with the finish reason `{finish_reason}`");
            Self::Error(ServerError(serde_json::json!({"code": code, "message": message})))
        };
        if BROKEN_OFF.contains(&finish_reason.as_str()) {
            return ended_with(Value::Null);
        }
        let message = Message::in_body(&text, matches!(text, Cow::Owned(_)));
        if is_filter_reason(&finish_reason) && message.as_ref().is_ok_and(Message::is_empty) {
            return ended_with("content_filter".into());
        }
        if choice.message.is_none() {
            return no_completion();
        }
        Self::Completion(Box::new(Completion {
            message,
            finish_reason,
            usage: body.usage.0,
            model: body.model.0,
            system_fingerprint: body.system_fingerprint.0,
        }))
    }
}

impl Completion {
    /// Whether a content filter ended the reply after the model had begun it.
    pub fn was_filtered(&self) -> bool {
        is_filter_reason(&self.finish_reason)
    }
}

fn is_filter_reason(finish_reason: &str) -> bool {
    // Gemini adds a colon and the category.
    finish_reason.starts_with("content_filter") || finish_reason == "sensitive"
}

impl Message {
    fn in_body(text: &str, had_half_surrogate: bool) -> Result<Self, Cause> {
        let mut body: Body<MessageFields> = serde_json::from_str(text).map_err(|error| {
            // This begins both our own message for a repeated key and serde's for a repeated field.
            if error.to_string().starts_with("duplicate") {
                Cause::DuplicateKey
            } else {
                Cause::Malformed
            }
        })?;
        let fields = body.take_first_choice().message.unwrap_or_default();
        let function_of =
            |mut call: Value| call.get_mut("function").map(Value::take).unwrap_or_default();
        let functions = match (fields.tool_calls.0, fields.function_call.0) {
            (Value::Array(calls), _) if !calls.is_empty() => {
                calls.into_iter().map(function_of).collect()
            }
            (_, function @ Value::Object(_)) => vec![function],
            _ => Vec::new(),
        };
        Ok(Self { content: fields.content.0, functions, had_half_surrogate })
    }

    fn is_empty(&self) -> bool {
        self.functions.is_empty() && text_of(&self.content).trim().is_empty()
    }
}

impl ServerError {
    /// The error in a body that holds no completion. Gemini puts it in a list, and vLLM has had its
    /// fields at the top.
    pub fn in_body(body: &str) -> Option<Self> {
        let mut body = json::parse(&json::without_half_surrogates(body)).ok()?;
        if let Some(first) = body.get_mut(0) {
            body = first.take();
        }
        if body["object"] == "error" {
            return Self::of(body);
        }
        Self::of(body.get_mut("error")?.take())
    }

    /// Some servers send an `error` with every answer, and leave it blank if there is none.
    fn of(error: Value) -> Option<Self> {
        let is_blank =
            |value: &Value| value.is_null() || *value == "" || *value == 0 || *value == false;
        let says_nothing = match &error {
            Value::Object(fields) => fields.values().all(is_blank),
            Value::Array(items) => items.is_empty(),
            other => is_blank(other),
        };
        (!says_nothing).then_some(Self(error))
    }

    /// The HTTP status that the error names as its code.
    pub fn status(&self) -> Option<u16> {
        let mut codes = ["code", "status"].iter().map(|key| json::text_of(&self.0[key]));
        codes.find_map(|code| code.parse().ok().filter(|code| (400..600).contains(code)))
    }

    pub fn message(&self) -> String {
        let message = json::text_of(self.0.get("message").unwrap_or(&self.0));
        // OpenRouter says only that its provider failed, and quotes the provider here.
        match self.0["metadata"]["raw"].as_str() {
            Some(quoted) => format!("{message}: {quoted}"),
            None => message,
        }
    }

    /// Whether the error has this code or type, which is given in lower case.
    pub fn has_code(&self, wanted: &str) -> bool {
        let error = &self.0;
        [
            &error["code"],
            &error["type"],
            &error["innererror"]["code"],
            &error["metadata"]["error_type"],
        ]
        .iter()
        .any(|code| code.as_str().is_some_and(|code| code.eq_ignore_ascii_case(wanted)))
    }

    /// Whether a content filter refused the request, as it will each time. `status` is the HTTP
    /// status, unless that was 200.
    pub fn is_filter(&self, status: Option<u16>) -> bool {
        let status = status.or(self.status());
        // A filter that is overloaded or down has refused nothing.
        if matches!(status, Some(401 | 402 | 404 | 408 | 429 | 500..)) {
            return false;
        }
        let message = self.message().to_lowercase();
        let says_so = FILTER_PHRASES.iter().any(|phrase| message.contains(phrase));
        FILTER_CODES.iter().any(|code| self.has_code(code))
            || !self.0["metadata"]["flagged_input"].is_null()
            || (status.is_some() && says_so)
    }
}

/// A message's content, which may be text, null, or a list of parts.
pub fn text_of(content: &Value) -> String {
    let part = |part: &Value| match part["type"].as_str() {
        Some("reasoning" | "thinking") => None,
        _ => [part, &part["text"], &part["content"]]
            .iter()
            .find_map(|text| text.as_str())
            .map(str::to_owned),
    };
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().filter_map(part).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}
