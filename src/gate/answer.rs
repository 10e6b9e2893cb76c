//! A step as the answer that its caller gets, the first time and any later time.

use serde::{Deserialize, Serialize};

use super::wire::DecisionResponse;
use crate::Result;
use crate::ledger::Seq;
use crate::policy::live::{NearMiss, Summary};
use crate::policy::tool::Call;
use crate::policy::{Action, Reason, Step, Verdict};
use crate::store::{CarriedAnswer, Stored, StoredStep, slot};

/// An answer less its call, which a request that is sent again brings along.
pub struct FirstAnswer {
    pub seq: Seq,
    pub verdict: Verdict,
    /// In shadow mode a call runs whatever the verdict.
    pub ran: bool,
    pub reasons: Vec<Reason>,
    pub policies: Vec<String>,
    pub advice: Advice,
}

/// The part of an answer that is erasable text. Once that is erased, the answer goes without.
#[derive(Default, Serialize, Deserialize)]
pub struct Advice {
    suggested: Option<Call>,
    detail: Option<String>,
    nearest: Vec<NearMiss>,
}

impl DecisionResponse {
    pub(super) fn of(step: &Step, summary: &Summary, seq: Seq) -> Self {
        let suggested = match &step.action {
            Action::Suggestion(call) => Some(call.clone()),
            _ => None,
        };
        let first = FirstAnswer {
            seq,
            verdict: step.decision.verdict,
            ran: step.action == Action::Proposal,
            reasons: step.decision.reasons.clone(),
            policies: step.decision.policies.clone(),
            advice: Advice {
                suggested,
                detail: step.decision.detail.clone(),
                nearest: summary.nearest.clone(),
            },
        };
        Self { replayed: false, ..first.again(&step.call) }
    }
}

impl FirstAnswer {
    pub fn of_step(step: &StoredStep) -> Result<Self> {
        let summary = step.live.as_ref().map(|live| live.summary()).transpose()?.flatten();
        Ok(Self {
            seq: step.decision_event().seq(),
            verdict: step.decision.verdict,
            ran: step.ran(),
            reasons: step.decision.reasons.clone(),
            policies: step.decision.policies.clone(),
            advice: Advice {
                suggested: step.suggestion()?.ok().flatten(),
                detail: step.detail()?.map(Into::into),
                nearest: summary.unwrap_or_default().nearest,
            },
        })
    }

    pub fn carried(carried: &CarriedAnswer, stored: &Stored) -> Result<Self> {
        Ok(Self {
            seq: Seq(carried.decision),
            verdict: carried.verdict,
            ran: carried.ran,
            reasons: carried.reasons.clone(),
            policies: carried.policies.clone(),
            advice: stored.json(slot::CONTENT)?.unwrap_or_default(),
        })
    }

    pub fn again(self, call: &Call) -> DecisionResponse {
        let is_allowed = self.verdict == Verdict::Allow;
        DecisionResponse {
            decision: if self.ran { Verdict::Allow } else { Verdict::Block },
            reasons: self.reasons,
            policies: self.policies,
            seq: self.seq,
            replayed: true,
            would_block: self.ran && !is_allowed,
            final_call: self.ran.then(|| call.clone()),
            suggested: self.advice.suggested,
            detail: self.advice.detail,
            nearest: if is_allowed { Vec::new() } else { self.advice.nearest },
            hold: None,
        }
    }
}
