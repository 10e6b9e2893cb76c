//! A trial as events, in both directions.

use super::{ActionKind, Batch, Body, Decision, Stored, Time, Trial};
use crate::Result;
use crate::ledger::{Absence, Entry, Seq};
use crate::pipeline::score::Score;
use crate::pipeline::{Action, Outcome, Repair, Step, defense};
use crate::tool::{Call, Privilege};

/// A tool's name is kept outside the erasable text only if it is plainly a name.
pub fn name_in_clear(tool: &str) -> String {
    let plain = tool.len() <= 128
        && tool.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-./:".contains(&b));
    if plain { tool.into() } else { "(unprintable)".into() }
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

    fn push_step(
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
            Action::Fallback(call) => {
                self.push(
                    Body::Fallback { trial, step: number, tool: name_in_clear(&call.tool) },
                    &[&call.to_json()],
                )?;
                (ActionKind::Fallback, None)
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
            ActionKind::Nothing | ActionKind::Unknown => return Ok(Ok(None)),
        };
        Ok(holder.json(0)?.map(Some))
    }

    pub fn detail(&self) -> Result<Option<&str>> {
        Ok(self.events[1].entry.text(0)?.and_then(|text| text.content().ok()))
    }

    fn restore(&self) -> Result<Result<Step, Absence>> {
        let (call, ran) = match (self.call()?, self.final_call()?) {
            (Ok(call), Ok(ran)) => (call, ran),
            (Err(absence), _) | (_, Err(absence)) => return Ok(Err(absence)),
        };
        let Decision { verdict, reasons, policies, counterfactual, .. } = self.decision.clone();
        Ok(Ok(Step {
            call,
            privilege: self.privilege,
            message: self.message,
            repairs: self.repairs.clone(),
            decision: defense::Decision {
                verdict,
                reasons,
                policies,
                detail: self.detail()?.map(Into::into),
            },
            counterfactual,
            final_privilege: self.final_tool.as_ref().map(|(_, privilege)| *privilege),
            action: match (self.action, ran) {
                (ActionKind::Fallback, Some(call)) => Action::Fallback(call),
                (ActionKind::Replacement, Some(call)) => Action::Replacement(call),
                (ActionKind::Proposal, _) => Action::Proposal,
                (ActionKind::Unknown, _) => Action::Unknown,
                _ => Action::Nothing,
            },
        }))
    }

    fn of_events(events: Vec<Stored>, number: usize) -> Option<Self> {
        let bodies: Vec<&Body> = events.iter().map(|stored| &stored.event.body).collect();
        let [
            Body::Proposal { step, message, tool, privilege, repairs, .. },
            Body::Decision(decision),
            fallback @ ..,
            Body::FinalAction { step: last_step, action, call, .. },
        ] = &bodies[..]
        else {
            return None;
        };
        let fits = match fallback {
            [Body::Fallback { tool, .. }] => {
                *action == ActionKind::Fallback && call.as_ref().is_some_and(|call| call.0 == *tool)
            }
            others => *action != ActionKind::Fallback && others.is_empty(),
        };
        if !fits || [step, &decision.step, last_step].iter().any(|step| **step as usize != number) {
            return None;
        }
        Some(Self {
            tool: tool.clone(),
            privilege: *privilege,
            message: *message,
            repairs: repairs.clone(),
            decision: decision.clone(),
            action: *action,
            final_tool: call.clone(),
            events,
        })
    }
}

/// Gathers events into trials. A trial's events stand together, in a fixed order.
#[derive(Default)]
pub struct TrialAssembler {
    start: Option<Stored>,
    steps: Vec<StoredStep>,
    step: Vec<Stored>,
}

impl TrialAssembler {
    pub fn is_open(&self) -> bool {
        self.start.is_some()
    }

    /// Takes the next event, and gives the trial that it completes.
    pub fn push(&mut self, stored: Stored) -> Result<Option<StoredTrial>> {
        let open = self.start.as_ref();
        let fits = stored.event.body.trial() == open.map(Stored::seq)
            && open.is_none_or(|start| start.event.run() == stored.event.run());
        let out_of_order = |stored: &Stored| stored.malformed("it is out of order within a trial");
        if !fits {
            *self = Self::default();
            return Err(out_of_order(&stored));
        }
        match &stored.event.body {
            Body::Trial(_) => self.start = Some(stored),
            Body::Proposal { .. } | Body::Decision(_) | Body::Fallback { .. } => {
                self.step.push(stored)
            }
            Body::FinalAction { .. } => {
                let (error, mut events) = (stored.entry.clone(), std::mem::take(&mut self.step));
                events.push(stored);
                match StoredStep::of_events(events, self.steps.len()) {
                    Some(step) => self.steps.push(step),
                    None => return Err(out_of_order(&Stored::decode(error)?)),
                }
            }
            Body::Score { score, .. } => {
                let Self { start, steps, step } = std::mem::take(self);
                let whole =
                    start.filter(|_| step.is_empty()).and_then(|Stored { entry: first, event }| {
                        let (run, is_copy) = (event.run()?, event.copy_of.is_some());
                        let Body::Trial(trial) = event.body else { return None };
                        let (score, last) = (score.clone(), stored.entry.clone());
                        Some(StoredTrial {
                            run,
                            time: event.time,
                            trial: *trial,
                            is_copy,
                            steps,
                            score,
                            first,
                            last,
                        })
                    });
                return whole.map(Some).ok_or_else(|| out_of_order(&stored));
            }
            _ => {}
        }
        Ok(None)
    }
}
