//! What a live step has on record beyond any other step's events.

use crate::Result;
use crate::ledger::Absence;
use crate::policy::live::{ApprovalMatch, Summary};
use crate::store::schema::{CallerClaims, slot};
use crate::store::{Body, LiveRequest, OutcomeStatus, Stored};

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

impl Reported {
    /// `None` unless it is an `outcome`.
    pub fn of(stored: &Stored) -> Option<Self> {
        match stored.event.body {
            Body::Outcome { status, by_hash, .. } => {
                Some(Self { status, by_hash, event: stored.clone() })
            }
            _ => None,
        }
    }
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
    /// Takes its next outcome. Only a call that `has_run` has any, and none after a final one.
    pub(super) fn take_outcome(&mut self, has_run: bool, stored: Stored) -> Result<()> {
        let has_ended = self.outcome.as_ref().is_some_and(|outcome| outcome.status.is_final());
        let outcome = Reported::of(&stored).filter(|_| has_run && !has_ended);
        let outcome =
            outcome.ok_or_else(|| stored.malformed("it does not follow on in its live trial"))?;
        self.earlier_outcomes.extend(self.outcome.replace(outcome));
        Ok(())
    }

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
