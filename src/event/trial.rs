//! A trial as events, in both directions.

use super::{ActionKind, Batch, Body, Decision, LiveStep, Stored, Time, Trial};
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
    /// The trial that `start` begins, with no steps yet.
    pub(super) fn begun(start: Stored, score: Score) -> Result<Self> {
        let misplaced = start.event.run().ok_or_else(|| out_of_order(&start));
        let (run, Stored { entry, event }) = (misplaced?, start);
        let (Body::Trial(trial) | Body::LiveTrial { trial, .. }) = event.body else {
            return Err(crate::Error::damaged(format!("event {} begins no trial", entry.seq())));
        };
        let (time, is_copy, steps) = (event.time, event.copy_of.is_some(), Vec::new());
        Ok(Self {
            run,
            time,
            trial: *trial,
            is_copy,
            steps,
            score,
            last: entry.clone(),
            first: entry,
        })
    }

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

    /// The step with no text, which is all that later decisions need of it.
    pub fn outline(&self) -> Step {
        self.with_calls(Call::new(&self.tool, Default::default()), None)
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
        let fits = match (fallback, action) {
            ([Body::Fallback { tool, .. }], ActionKind::Fallback) => {
                call.as_ref().is_some_and(|call| call.0 == *tool)
            }
            ([Body::Fallback { .. }], ActionKind::Suggestion) => call.is_none(),
            (_, ActionKind::Fallback | ActionKind::Suggestion) => false,
            (others, _) => others.is_empty(),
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
            live: None,
        })
    }
}

fn out_of_order(stored: &Stored) -> crate::Error {
    stored.malformed("it is out of order within a trial")
}

/// Events that stand together: a whole trial, or a piece of a live one.
pub enum Part {
    Trial(Box<StoredTrial>),
    LiveStart(Stored),
    LiveStep(Box<StoredStep>),
    Outcome(Stored),
}

/// Gathers the events that stand together, in their fixed order.
#[derive(Default)]
pub struct TrialAssembler {
    /// A trial's first event, or a live step's.
    start: Option<Stored>,
    steps: Vec<StoredStep>,
    step: Vec<Stored>,
}

impl TrialAssembler {
    pub fn is_open(&self) -> bool {
        self.start.is_some()
    }

    /// Takes the next event, and gives the trial that it completes. Live trials are passed over.
    pub fn push(&mut self, stored: Stored) -> Result<Option<StoredTrial>> {
        Ok(if let Some(Part::Trial(trial)) = self.take(stored)? { Some(*trial) } else { None })
    }

    /// Takes the next event, and gives the part that it completes.
    pub fn take(&mut self, stored: Stored) -> Result<Option<Part>> {
        self.advance(stored).inspect_err(|_| *self = Self::default())
    }

    fn advance(&mut self, stored: Stored) -> Result<Option<Part>> {
        let (body, Some(start)) = (&stored.event.body, &self.start) else {
            return Ok(match stored.event.body {
                Body::Trial(_) | Body::Request(_) => self.start.replace(stored).and(None),
                Body::LiveTrial { .. } => Some(Part::LiveStart(stored)),
                Body::Outcome { .. } => Some(Part::Outcome(stored)),
                _ if stored.event.body.trial().is_some() => return Err(out_of_order(&stored)),
                _ => None,
            });
        };
        if (body.trial(), stored.event.run()) != (start.trial_id(), start.event.run()) {
            return Err(out_of_order(&stored));
        }
        let live =
            if let Body::Request(request) = &start.event.body { Some(request) } else { None };
        match body {
            Body::Proposal { .. } | Body::Decision(_) | Body::Fallback { .. } => {
                self.step.push(stored);
                Ok(None)
            }
            Body::FinalAction { .. } => {
                let (seq, number) =
                    (stored.seq(), live.map_or(self.steps.len(), |r| r.step as usize));
                self.step.push(stored);
                let mut step = StoredStep::of_events(std::mem::take(&mut self.step), number)
                    .ok_or_else(|| {
                        crate::Error::damaged(format!("event {seq}: it ends no whole step"))
                    })?;
                let Some(request) = live.map(|request| (**request).clone()) else {
                    self.steps.push(step);
                    return Ok(None);
                };
                let live =
                    |request_event| Box::new(LiveStep { request, request_event, outcome: None });
                step.live = self.start.take().map(live);
                Ok(Some(Part::LiveStep(Box::new(step))))
            }
            Body::Score { score, .. } if live.is_none() && self.step.is_empty() => {
                let Self { start, steps, .. } = std::mem::take(self);
                let begun =
                    start.map(|start| StoredTrial::begun(start, score.clone())).transpose()?;
                let whole = |begun| StoredTrial { steps, last: stored.entry, ..begun };
                Ok(begun.map(|begun| Part::Trial(Box::new(whole(begun)))))
            }
            _ => Err(out_of_order(&stored)),
        }
    }
}
