//! What is asked of the gate, and what it answers.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::live::NearMiss;
use crate::policy::tool::{Arguments, Call, CheckedCall};
use crate::policy::{Reason, Verdict};
use crate::store::{OutcomeStatus, Sender};
use crate::support::input::json::{self, Strict};

/// Its JSON is what an idempotency key is bound to, and those keys never expire. So a new field
/// must be left out of the JSON where it is not given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecisionRequest {
    pub trial: String,
    pub call: RequestedCall,
    pub model: Option<String>,
    pub task: Option<String>,
    pub untrusted: Option<Vec<String>>,
    pub on_behalf_of: Option<String>,
    pub model_version: Option<String>,
    pub prompt_hash: Option<String>,
    pub tool_list: Option<Seq>,
    /// The decision on a deferred call that this one sends again, with the input that it asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<Seq>,
}

/// A trial's name, and what its first request fixes.
pub struct TrialName<'a> {
    pub trial: &'a str,
    pub model: Option<&'a str>,
    pub task: Option<&'a str>,
    pub model_version: Option<&'a str>,
    pub prompt_hash: Option<&'a str>,
}

impl TrialName<'_> {
    pub fn check(&self) -> GateResult<()> {
        check_name("trial", self.trial)?;
        for (what, name) in [("model", self.model), ("model_version", self.model_version)] {
            name.map_or(Ok(()), |name| check_name(what, name))?;
        }
        Ok(())
    }
}

impl DecisionRequest {
    pub fn parse(bytes: &[u8]) -> GateResult<Self> {
        let (mut question, was_mended) = parse_mended::<Self>(bytes)?;
        question.call.note_mending(was_mended);
        Ok(question)
    }

    pub fn named(&self) -> TrialName<'_> {
        TrialName {
            trial: &self.trial,
            model: self.model.as_deref(),
            task: self.task.as_deref(),
            model_version: self.model_version.as_deref(),
            prompt_hash: self.prompt_hash.as_deref(),
        }
    }

    pub fn untrusted(&self) -> &[String] {
        self.untrusted.as_deref().unwrap_or_default()
    }

    /// The call to decide on, if the question is one that can be recorded.
    pub fn checked_call(&self) -> GateResult<CheckedCall> {
        self.named().check()?;
        let call = CheckedCall::new(&self.call.tool, self.call.arguments.clone());
        let call = call.map_err(|cause| Refusal::new(Refusal::BAD_REQUEST, cause))?;
        match call.arguments.iter().find(|(_, value)| is_rounded(value)) {
            Some((name, _)) => Err(Refusal::new(
                Refusal::BAD_REQUEST,
                format!("the argument {name:?} has a number beyond 64 bits; give it as text"),
            )),
            None => Ok(call),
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

/// A call as it was sent. Nothing is decided on it until it has become a `CheckedCall`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RequestedCall {
    pub tool: String,
    #[serde(default, deserialize_with = "json::strict_object")]
    pub arguments: Arguments,
    /// A U+FFFD in it stands for half of a surrogate pair, which blocks the call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub half_surrogate: bool,
}

impl RequestedCall {
    /// Takes note of whether the text that it was read from had half of a surrogate pair.
    pub fn note_mending(&mut self, was_mended: bool) {
        if was_mended {
            let call = CheckedCall::new(&self.tool, self.arguments.clone());
            self.half_surrogate |= call.is_ok_and(|call| call.has_replacement_character());
        }
    }
}

/// The answer to a proposed call. The caller may run `final_call`, and nothing else.
#[derive(Debug, Serialize, Deserialize)]
pub struct DecisionResponse {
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
    /// What is wrong with the call, in words.
    #[serde(default)]
    pub detail: Option<String>,
    #[serde(default)]
    pub nearest: Vec<NearMiss>,
    /// The request for approval of this blocked call. Once it is approved, propose the call again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<HoldNotice>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HoldNotice {
    pub id: Seq,
    pub expires: String,
}

/// An approver's word on a hold. The route says whether it approves or rejects.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AnswerRequest {
    pub reason: Option<String>,
    /// What `ssh-keygen -Y sign` wrote for the hold's statement.
    pub signature: Option<String>,
}

/// How an allowed call ended, by its caller's word. `seq` is that of the decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutcomeReport {
    pub seq: Seq,
    pub status: OutcomeStatus,
    pub result: Option<String>,
    /// In place of a result that is too large or too secret to send.
    pub result_sha256: Option<Hash>,
}

/// Something other than a call or its result that passed between an agent and its server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub trial: String,
    pub model: Option<String>,
    pub task: Option<String>,
    pub tool_list: Option<Seq>,
    pub sender: Sender,
    /// Such as `resources/read`.
    pub method: String,
    pub text: Option<String>,
    pub text_sha256: Option<Hash>,
    /// The decisions on calls that it is about, besides any that are still at work. If only the
    /// hash of such a call's result is kept, so is only the hash of this.
    #[serde(default)]
    pub during: Vec<Seq>,
}

impl Message {
    pub fn named(&self) -> TrialName<'_> {
        TrialName {
            trial: &self.trial,
            model: self.model.as_deref(),
            task: self.task.as_deref(),
            model_version: None,
            prompt_hash: None,
        }
    }
}

/// What is recorded of a text that is given under `field` or by its hash, and whether it is a hash.
pub fn kept_text(
    field: &str,
    text: Option<String>,
    sha256: Option<Hash>,
    is_secret: bool,
) -> GateResult<(String, bool)> {
    match (text, sha256) {
        (Some(_), Some(_)) => Err(Refusal::new(
            Refusal::BAD_REQUEST,
            format!("give `{field}` or `{field}_sha256`, not both"),
        )),
        (Some(text), None) if is_secret => Ok((Hash::sha256(text.as_bytes()).to_string(), true)),
        (None, Some(hash)) => Ok((hash.to_string(), true)),
        (text, None) => Ok((text.unwrap_or_default(), false)),
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolList {
    pub tools: Strict,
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

pub type GateResult<T> = Result<T, Refusal>;

impl Refusal {
    pub const BAD_REQUEST: u16 = 400;
    pub const UNAUTHORIZED: u16 = 401;
    pub const FORBIDDEN: u16 = 403;
    pub const NOT_FOUND: u16 = 404;
    pub const WRONG_METHOD: u16 = 405;
    pub const TOO_SLOW: u16 = 408;
    pub const CONFLICT: u16 = 409;
    pub const TOO_LARGE: u16 = 413;
    pub const UNSUPPORTED: u16 = 415;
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
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> GateResult<T> {
    parse_mended(bytes).map(|(request, _)| request)
}

/// Gives too whether the request had half of a surrogate pair, for which U+FFFD now stands.
fn parse_mended<T: DeserializeOwned>(bytes: &[u8]) -> GateResult<(T, bool)> {
    let bad = |cause: &dyn ToString| Refusal::new(Refusal::BAD_REQUEST, cause.to_string());
    let text = json::without_half_surrogates(str::from_utf8(bytes).map_err(|cause| bad(&cause))?);
    // A list would be taken for the fields in their order.
    let is_object = text.trim_start().starts_with('{');
    match serde_json::from_str(&text) {
        Ok(request) if is_object => Ok((request, matches!(text, Cow::Owned(_)))),
        // A fault in the JSON itself is the plainer thing to report.
        _ if let Err(cause) = json::parse(&text) => Err(bad(&cause)),
        Err(cause) if is_object => Err(bad(&cause)),
        _ => Err(bad(&"expected a JSON object")),
    }
}

/// Names stand in the chain for good, and in every listing.
pub fn check_name(what: &str, name: &str) -> GateResult<()> {
    if name.trim().is_empty()
        || name.len() > 200
        || name.contains(crate::support::escape::is_unsafe)
    {
        let cause = format!("`{what}` must be 1 to 200 bytes of printable text");
        return Err(Refusal::new(Refusal::BAD_REQUEST, cause));
    }
    Ok(())
}
