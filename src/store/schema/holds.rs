//! What the gate records of a call that waits for people. All that a hold's state follows from is
//! here and not in a text, so that no redaction can give an approval a second use.

use serde::{Deserialize, Serialize};

use super::time::Time;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::support::word::words;

/// A request for approval of the blocked step just before it. The hold's id is this event's number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HoldRequest {
    pub trial: Seq,
    pub step: u32,
    /// The step's first event.
    pub request: Seq,
    pub caller: String,
    /// A keyed hash of the trial, the caller, whom it acts for, and the call.
    pub subject: Hash,
    pub expires: Time,
    pub quorum: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HoldAnswer {
    pub trial: Seq,
    pub hold: Seq,
    /// What the expiry was judged by. A copied event keeps it, though not its own time.
    pub time: Time,
    pub approver: String,
    /// Of the token that was used, as in a `gate_config`.
    pub token_mark: String,
    pub approves: bool,
}

words! {
    /// What a later step with the same call did to a hold.
    pub enum HoldRelation {
        /// It was blocked too.
        Joined = "joined",
        /// It was allowed, and spent the approval.
        Used = "used",
        /// It sent the call that spent the approval again, with the input that its tool asked for.
        Continued = "continued",
        /// It was allowed on other grounds, so a late approval must not run it a second time.
        Overtook = "overtook",
    }
}
