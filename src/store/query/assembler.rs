//! Putting a trial together from its events, which must come in their fixed order.

use crate::Result;
use crate::ledger::Seq;
use crate::policy::score::Score;
use crate::store::{ActionKind, Body, LiveStep, Stored, StoredStep, StoredTrial};

fn out_of_order(stored: &Stored) -> crate::Error {
    stored.malformed("it is out of order within a trial")
}

/// Events that stand together: a whole trial, or a piece of a live one.
pub enum Part {
    Trial(Box<StoredTrial>),
    LiveStart(Stored),
    LiveStep(Box<StoredStep>),
    Outcome(Stored),
    Message(Stored),
    /// A hold, an answer to one, or a later step's tie to one.
    Hold(Stored),
    /// Uses from an earlier ledger, which are of no trial.
    Carried(Stored),
}

impl Part {
    pub(super) fn trial(&self) -> Option<Seq> {
        match self {
            Self::Trial(trial) => Some(trial.id()),
            Self::LiveStep(step) => Some(step.decision.trial),
            Self::LiveStart(stored)
            | Self::Outcome(stored)
            | Self::Message(stored)
            | Self::Hold(stored) => stored.trial_id(),
            Self::Carried(_) => None,
        }
    }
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
                Body::Message { .. } => Some(Part::Message(stored)),
                Body::Hold(_) | Body::HoldAnswer(_) | Body::HoldStep { .. } => {
                    Some(Part::Hold(stored))
                }
                Body::CarriedUses { .. } => Some(Part::Carried(stored)),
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
                let seq = stored.seq();
                let number = live.map_or(self.steps.len(), |r| r.step as usize);
                self.step.push(stored);
                let mut step = StoredStep::of_events(std::mem::take(&mut self.step), number)
                    .ok_or_else(|| {
                        crate::Error::damaged(format!("event {seq}: it ends no whole step"))
                    })?;
                let Some(request) = live.map(|request| (**request).clone()) else {
                    // Most trials have one step, and a list would start with room for four.
                    self.steps.reserve_exact(usize::from(self.steps.is_empty()));
                    self.steps.push(step);
                    return Ok(None);
                };
                let live = |request_event| {
                    Box::new(LiveStep {
                        request,
                        request_event,
                        outcome: None,
                        earlier_outcomes: Vec::new(),
                    })
                };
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

impl StoredTrial {
    /// The trial that `start` begins, with no steps yet.
    pub(super) fn begun(start: Stored, score: Score) -> Result<Self> {
        let misplaced = start.event.run().ok_or_else(|| out_of_order(&start));
        let run = misplaced?;
        let Stored { entry, event } = start;
        let live_messages = matches!(event.body, Body::LiveTrial { .. }).then(Vec::new);
        let (Body::Trial(trial) | Body::LiveTrial { trial, .. }) = event.body else {
            return Err(crate::Error::damaged(format!("event {} begins no trial", entry.seq())));
        };
        let time = event.time;
        let is_copy = event.copy_of.is_some();
        let steps = Vec::new();
        Ok(Self {
            run,
            time,
            trial: *trial,
            is_copy,
            steps,
            live_messages,
            hold_events: Vec::new(),
            score,
            last: entry.clone(),
            first: entry,
        })
    }
}

impl StoredStep {
    fn of_events(events: Vec<Stored>, number: usize) -> Option<Self> {
        let [first, second, between @ .., last] = &events[..] else { return None };
        let (
            Body::Proposal { step, message, tool, privilege, repairs, .. },
            Body::Decision(decision),
            Body::FinalAction { step: last_step, action, call, .. },
        ) = (&first.event.body, &second.event.body, &last.event.body)
        else {
            return None;
        };
        let fits = match (between, action) {
            ([Stored { event, .. }], ActionKind::Fallback | ActionKind::Suggestion) => {
                let Body::Fallback { tool, .. } = &event.body else { return None };
                call.as_ref().map(|call| &call.0)
                    == (*action == ActionKind::Fallback).then_some(tool)
            }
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
