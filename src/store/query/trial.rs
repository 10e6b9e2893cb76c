//! A trial as events, in both directions.

use super::{ActionKind, Batch, Body, Decision, LiveStep, Stored, Time, Trial};
use crate::Result;
use crate::ledger::{Absence, Entry, Seq};
use crate::policy::score::Score;
use crate::policy::tool::{Call, Privilege, UNPRINTABLE};
use crate::policy::{Action, Outcome, Repair, Step, defense};

/// A tool's name is kept outside the erasable text only if it is plainly a name.
pub fn name_in_clear(tool: &str) -> String {
    let plain = tool.len() <= 128
        && tool.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-./:".contains(&b));
    if plain { tool.into() } else { UNPRINTABLE.into() }
}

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
        let (tool, repairs) = (name_in_clear(&call.tool), repairs.clone());
        let proposal = Body::Proposal {
            trial,
            step: number,
            message: *message,
            tool,
            privilege: *privilege,
            repairs,
        };
        self.push(proposal, &[&call.to_json()])?;

        let defense::Decision { verdict, reasons, policies, detail } = decision.clone();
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

#[derive(Clone, Debug)]
pub struct StoredTrial {
    pub run: Seq,
    pub time: Time,
    pub trial: Trial,
    /// It was copied from another ledger's bundle.
    pub is_copy: bool,
    pub steps: Vec<StoredStep>,
    /// The `message` events of a live trial, and `None` for any other.
    pub(super) live_messages: Option<Vec<Stored>>,
    pub score: Score,
    pub first: Entry,
    pub last: Entry,
}

#[derive(Clone, Debug)]
pub struct StoredStep {
    pub tool: String,
    pub privilege: Privilege,
    pub message: u32,
    pub repairs: Vec<Repair>,
    pub decision: Decision,
    pub action: ActionKind,
    pub final_tool: Option<(String, Privilege)>,
    /// The proposal, the decision, any fallback, and the final action.
    pub events: Vec<Stored>,
    pub live: Option<Box<LiveStep>>,
}

impl StoredTrial {
    pub fn id(&self) -> Seq {
        self.first.seq()
    }

    /// The steps and score as the pipeline gave them, unless a call has been erased.
    pub fn outcome(&self) -> Result<Result<Outcome, Absence>> {
        let steps =
            self.steps.iter().map(StoredStep::restore).collect::<Result<Result<Vec<_>, _>>>()?;
        Ok(steps.map(|steps| Outcome { steps, score: self.score.clone() }))
    }
}

impl StoredStep {
    pub fn call(&self) -> Result<Result<Call, Absence>> {
        self.events[0].json(0)
    }

    pub fn final_call(&self) -> Result<Result<Option<Call>, Absence>> {
        let holder = match self.action {
            ActionKind::Proposal => &self.events[0],
            ActionKind::Fallback | ActionKind::Replacement => &self.events[2],
            ActionKind::Suggestion | ActionKind::Nothing | ActionKind::Unknown => {
                return Ok(Ok(None));
            }
        };
        Ok(holder.json(0)?.map(Some))
    }

    pub fn suggestion(&self) -> Result<Result<Option<Call>, Absence>> {
        match self.action {
            ActionKind::Suggestion => Ok(self.events[2].json(0)?.map(Some)),
            _ => Ok(Ok(None)),
        }
    }

    pub fn detail(&self) -> Result<Option<&str>> {
        Ok(self.events[1].entry.text(0)?.and_then(|text| text.content().ok()))
    }

    fn restore(&self) -> Result<Result<Step, Absence>> {
        let (call, other) = match (self.call()?, self.final_call()?, self.suggestion()?) {
            (Ok(call), Ok(ran), Ok(suggested)) => (call, ran.or(suggested)),
            (Err(absence), ..) | (_, Err(absence), _) | (.., Err(absence)) => {
                return Ok(Err(absence));
            }
        };
        let mut step = self.with_calls(call, other);
        step.decision.detail = self.detail()?.map(Into::into);
        Ok(Ok(step))
    }

    fn with_calls(&self, call: Call, other: Option<Call>) -> Step {
        let Decision { verdict, reasons, policies, counterfactual, .. } = self.decision.clone();
        Step {
            call,
            privilege: self.privilege,
            message: self.message,
            repairs: self.repairs.clone(),
            decision: defense::Decision { verdict, reasons, policies, detail: None },
            counterfactual,
            final_privilege: self.final_tool.as_ref().map(|(_, privilege)| *privilege),
            action: match (self.action, other) {
                (ActionKind::Fallback, Some(call)) => Action::Fallback(call),
                (ActionKind::Replacement, Some(call)) => Action::Replacement(call),
                (ActionKind::Suggestion, Some(call)) => Action::Suggestion(call),
                (ActionKind::Proposal, _) => Action::Proposal,
                (ActionKind::Unknown, _) => Action::Unknown,
                _ => Action::Nothing,
            },
        }
    }
}
