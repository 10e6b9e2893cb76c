//! What the live gate records besides a trial's steps.

use serde::{Deserialize, Serialize};

use super::document::DefenseRef;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::{Reason, Verdict};
use crate::support::word::words;

/// Who asked about a live call, and under which rules it was decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveRequest {
    pub trial: Seq,
    pub step: u32,
    /// What windows were judged by. A copied event keeps it, though not its own time.
    pub time: crate::store::Time,
    pub caller: String,
    /// False in shadow mode.
    pub enforced: bool,
    pub tools: Seq,
    pub defense: DefenseRef,
    pub approvals: Option<Seq>,
    pub result_by_hash: bool,
    /// Keyed hashes of the idempotency key and of the request.
    pub retry: Option<(Hash, Hash)>,
    /// A keyed hash of each approval that the call used, with its uses from now on. They stand here
    /// so that no redaction can reset a count.
    pub uses: Vec<(Hash, u64)>,
    pub pipeline: u32,
}

words! {
    pub enum OutcomeStatus {
        Ok = "ok",
        Failed = "failed",
        /// The tool took the call, and its answer was not the end of it.
        Deferred = "deferred",
        /// The agent gave up on the call, which may have run all the same.
        Cancelled = "cancelled",
    }
}

impl OutcomeStatus {
    /// After any other, the call's result may still come.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Ok | Self::Failed)
    }
}

words! {
    pub enum Sender {
        /// The agent read it, so it can taint.
        Server = "server",
        Client = "client",
    }
}

/// What an earlier ledger's gate answered under an idempotency key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CarriedAnswer {
    pub key: Hash,
    pub request: Hash,
    /// The decision's number in that ledger.
    pub decision: u64,
    pub verdict: Verdict,
    pub ran: bool,
    pub reasons: Vec<Reason>,
    pub policies: Vec<String>,
}

/// What a caller says of a request. Nothing checks it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallerClaims {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_hash: Option<String>,
}
