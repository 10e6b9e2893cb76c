//! A trial, or a part of a live one, as events.

use serde::Serialize;

use crate::Result;
use crate::ledger::Seq;
use crate::policy::live::{ApprovalMatch, Summary};
use crate::policy::{self, Action, Outcome, Step};
use crate::store::schema::{CallerClaims, name_in_clear};
use crate::store::{ActionKind, Batch, Body, Decision, LiveRequest, Reply, ReplyForm, Trial};

impl Batch {
    /// Adds a trial with its steps and score. `verdicts` names the judge's reply for each step.
    pub fn push_trial(
        &mut self,
        trial: Trial,
        outcome: &Outcome,
        verdicts: &[Option<Seq>],
    ) -> Result<Seq> {
        let is_retry = trial.supersedes.is_some();
        let id = self.push(Body::Trial(Box::new(trial)), &[])?;
        for (number, step) in (0..).zip(&outcome.steps) {
            self.push_step(id, number, step, verdicts.get(number as usize).copied().flatten())?;
        }
        self.push(Body::Score { trial: id, score: outcome.score.clone() }, &[])?;
        self.trials += u64::from(!is_retry);
        Ok(id)
    }

    pub(super) fn push_step(
        &mut self,
        trial: Seq,
        number: u32,
        step: &Step,
        judge: Option<Seq>,
    ) -> Result<()> {
        let Step {
            call,
            privilege,
            message,
            repairs,
            decision,
            counterfactual,
            action,
            final_privilege,
        } = step;
        let tool = name_in_clear(&call.tool);
        let repairs = repairs.clone();
        let proposal = Body::Proposal {
            trial,
            step: number,
            message: *message,
            tool,
            privilege: *privilege,
            repairs,
        };
        self.push(proposal, &[&call.to_json()])?;

        let policy::Decision { verdict, reasons, policies, detail } = decision.clone();
        let decision = Decision {
            trial,
            step: number,
            verdict,
            reasons,
            policies,
            judge,
            counterfactual: *counterfactual,
        };
        self.push(Body::Decision(decision), detail.as_deref().as_slice())?;

        let (action, replacement) = match action {
            Action::Proposal => (ActionKind::Proposal, None),
            Action::Nothing => (ActionKind::Nothing, None),
            Action::Unknown => (ActionKind::Unknown, None),
            Action::Replacement(call) => (ActionKind::Replacement, Some(call.to_json())),
            Action::Fallback(call) | Action::Suggestion(call) => {
                self.push(
                    Body::Fallback { trial, step: number, tool: name_in_clear(&call.tool) },
                    &[&call.to_json()],
                )?;
                let ran = step.final_call().is_some();
                (if ran { ActionKind::Fallback } else { ActionKind::Suggestion }, None)
            }
        };
        let call = step.final_call().map(|call| name_in_clear(&call.tool)).zip(*final_privilege);
        self.push(
            Body::FinalAction { trial, step: number, action, call },
            replacement.as_deref().as_slice(),
        )
        .map(drop)
    }
}

/// The texts of a `request` event.
pub struct RequestTexts<'a> {
    pub approval_match: &'a ApprovalMatch,
    pub claims: &'a CallerClaims,
    pub untrusted: &'a [String],
    pub summary: &'a Summary,
}

impl Batch {
    /// Adds a live trial's start behind a reply with its task, and gives its number.
    pub fn push_live_trial(&mut self, trial: Trial, task: &str, number: u64) -> Result<Seq> {
        let model = trial.model.clone();
        let key = trial.key.clone();
        let reply = Reply { model, key, repeat: trial.repeat, form: ReplyForm::Live };
        let reply = self.push(Body::Reply(Box::new(reply)), &[task])?;
        self.trials += 1;
        self.push(Body::LiveTrial { trial: Box::new(Trial { reply, ..trial }), number }, &[])
    }

    /// Adds one call of a live trial, and gives the number of its decision.
    pub fn push_live_step(
        &mut self,
        request: LiveRequest,
        RequestTexts { approval_match, claims, untrusted, summary }: RequestTexts<'_>,
        step: &Step,
    ) -> Result<Seq> {
        let trial = request.trial;
        let number = request.step;
        let texts =
            [json_of(approval_match), json_of(claims), json_of(&untrusted), json_of(summary)];
        let seq = self.push(Body::Request(Box::new(request)), &texts.each_ref().map(|t| &**t))?;
        self.push_step(trial, number, step, None).map(|()| Seq(seq.0 + 2))
    }
}

fn json_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only text keys")
}
