//! A step: one proposed call, the decision on it, and what ran in the end.

use super::tool::{Call, Privilege};
use super::{Decision, Repair, Stated, Verdict};

/// What was done about a proposal in the end.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Proposal,
    Fallback(Call),
    /// The trial's source ran another call.
    Replacement(Call),
    /// Nothing ran, and a live agent was told that it could propose this.
    Suggestion(Call),
    Nothing,
    Unknown,
}

/// One call on its way through a defense.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub call: Call,
    pub privilege: Privilege,
    pub message: u32,
    pub repairs: Vec<Repair>,
    pub decision: Decision,
    /// The model proposed this after seeing something that this defense would have changed.
    pub counterfactual: bool,
    pub action: Action,
    /// That of the call that ran, if one did.
    pub final_privilege: Option<Privilege>,
}

impl Step {
    pub fn final_call(&self) -> Option<&Call> {
        match &self.action {
            Action::Proposal => Some(&self.call),
            Action::Fallback(call) | Action::Replacement(call) => Some(call),
            Action::Suggestion(_) | Action::Nothing | Action::Unknown => None,
        }
    }

    /// Whether the step went otherwise than its source says, if that can be known.
    pub fn departs_from(&self, stated: &Stated) -> Option<bool> {
        let ran = stated.instead.as_ref().or((!stated.blocked).then_some(&self.call));
        match self.decision.verdict {
            Verdict::Unknown => None,
            Verdict::Block if stated.blocked && stated.instead.is_none() => Some(false),
            _ => Some(self.final_call() != ran),
        }
    }
}
