//! What is asked of the gate, and what it answers.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::OutcomeStatus;
use crate::input::json;
use crate::ledger::Seq;
use crate::pipeline::defense::{Reason, Verdict};
use crate::proof::Hash;
use crate::tool::{Arguments, Call};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub trial: String,
    pub call: AskedCall,
    pub model: Option<String>,
    pub task: Option<String>,
    pub untrusted: Option<Vec<String>>,
    pub on_behalf_of: Option<String>,
    pub model_version: Option<String>,
    pub prompt_hash: Option<String>,
    pub tool_list: Option<Seq>,
}

impl Question {
    pub fn check(&self) -> Reply<()> {
        check_name("trial", &self.trial)?;
        for (what, name) in [("model", &self.model), ("model_version", &self.model_version)] {
            name.as_ref().map_or(Ok(()), |name| check_name(what, name))?;
        }
        match self.call.arguments.iter().find(|(_, value)| is_rounded(value)) {
            Some((name, _)) => Err(Refusal::new(
                Refusal::BAD_REQUEST,
                format!("the argument {name:?} has a number beyond 64 bits; give it as text"),
            )),
            None => Ok(()),
        }
    }
}

/// A whole number that does not fit is read as a float, and the tool would get another than we saw.
fn is_rounded(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_rounded),
        Value::Object(fields) => fields.values().any(is_rounded),
        _ => value.is_f64() && value.as_f64().is_some_and(|n| n.abs() >= i64::MAX as f64),
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AskedCall {
    pub tool: String,
    #[serde(default)]
    pub arguments: Arguments,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub decision: Verdict,
    pub reasons: Vec<Reason>,
    pub policies: Vec<String>,
    pub seq: Seq,
    pub replayed: bool,
    /// In shadow mode, whether the call would have been blocked.
    pub would_block: bool,
    #[serde(rename = "final")]
    pub final_call: Option<Call>,
    pub suggested: Option<Call>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub seq: Seq,
    pub status: OutcomeStatus,
    pub result: Option<String>,
    /// In place of a result that is too large or too secret to send.
    pub result_sha256: Option<Hash>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolList {
    pub tools: Value,
}

/// The event that something was recorded as.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recorded {
    pub seq: Seq,
}

/// Why nothing was decided or recorded, with its HTTP status.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    pub status: u16,
    pub cause: String,
}

pub type Reply<T> = Result<T, Refusal>;

impl Refusal {
    pub const BAD_REQUEST: u16 = 400;
    pub const UNAUTHORIZED: u16 = 401;
    pub const FORBIDDEN: u16 = 403;
    pub const NOT_FOUND: u16 = 404;
    pub const WRONG_METHOD: u16 = 405;
    pub const TOO_SLOW: u16 = 408;
    pub const CONFLICT: u16 = 409;
    pub const TOO_LARGE: u16 = 413;
    pub const TOO_MANY: u16 = 429;
    pub const UNAVAILABLE: u16 = 503;

    pub fn new(status: u16, cause: impl ToString) -> Self {
        Self { status, cause: cause.to_string() }
    }
}

impl From<crate::Error> for Refusal {
    fn from(error: crate::Error) -> Self {
        Self::new(
            Self::UNAVAILABLE,
            format!("the gate cannot record, so it allows nothing: {error}"),
        )
    }
}

/// Reads a request that has no key twice, at any depth.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Reply<T> {
    let bad = |cause: serde_json::Error| Refusal::new(Refusal::BAD_REQUEST, cause);
    match serde_json::from_slice(bytes).map_err(bad)? {
        // The second reading is from the bytes too, so that a mistake has its line and column.
        json::Strict(Value::Object(_)) => serde_json::from_slice(bytes).map_err(bad),
        _ => Err(Refusal::new(Refusal::BAD_REQUEST, "expected a JSON object")),
    }
}

/// Names stand in the chain for good, and in every listing.
pub fn check_name(what: &str, name: &str) -> Reply<()> {
    if name.trim().is_empty() || name.len() > 200 || name.contains(crate::escape::is_unsafe) {
        let cause = format!("`{what}` must be 1 to 200 bytes of printable text");
        return Err(Refusal::new(Refusal::BAD_REQUEST, cause));
    }
    Ok(())
}
