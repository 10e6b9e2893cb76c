//! What a live step has on record beyond any other step's events.

use crate::Result;
use crate::ledger::Absence;
use crate::policy::live::{ApprovalMatch, Summary};
use crate::store::schema::{CallerClaims, slot};
use crate::store::{LiveRequest, OutcomeStatus, Stored};

/// What a live step has beyond its proposal, decision, fallback and final action.
#[derive(Clone, Debug)]
pub struct LiveStep {
    pub request: LiveRequest,
    pub request_event: Stored,
    /// The latest, if the call had several.
    pub outcome: Option<Reported>,
    /// Those that said that the call was deferred or cancelled, before its result came.
    pub earlier_outcomes: Vec<Reported>,
}

#[derive(Clone, Debug)]
pub struct Reported {
    pub status: OutcomeStatus,
    /// The text is the result's SHA-256.
    pub by_hash: bool,
    pub event: Stored,
}

impl Stored {
    /// Of a `request`.
    pub fn approval_match(&self) -> Result<Result<ApprovalMatch, Absence>> {
        self.json(slot::APPROVAL_MATCH)
    }

    /// Of a `carried_uses`: the approval's identity, unless it has been erased here or before.
    pub fn carried_identity(&self) -> Result<Option<String>> {
        Ok(self.text(slot::CONTENT)?.ok().filter(|identity| !identity.is_empty()).map(Into::into))
    }
}

impl LiveStep {
    pub fn approval_match(&self) -> Result<Result<ApprovalMatch, Absence>> {
        self.request_event.approval_match()
    }

    pub fn claims(&self) -> Result<Result<CallerClaims, Absence>> {
        self.request_event.json(slot::CLAIMS)
    }

    pub fn untrusted(&self) -> Result<Result<Vec<String>, Absence>> {
        self.request_event.json(slot::UNTRUSTED)
    }

    /// `None` if it has been erased, or if the step is of version 1 of the pipeline.
    pub fn summary(&self) -> Result<Option<Summary>> {
        if self.request.pipeline == crate::policy::Version::V1.number() {
            return Ok(None);
        }
        Ok(self.request_event.json(slot::SUMMARY)?.ok())
    }
}
