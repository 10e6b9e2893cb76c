//! Putting live trials together. Their steps lie among those of other trials, they have no score
//! event, and they never end.

use std::collections::HashMap;

use crate::Result;
use crate::ledger::Seq;
use crate::policy::score::Score;
use crate::store::{Body, Part, Stored, StoredTrial};

/// Gathers the parts of live trials.
#[derive(Default)]
pub(super) struct LiveTrials(HashMap<Seq, StoredTrial>);

impl LiveTrials {
    pub fn add(&mut self, part: Part) -> Result<()> {
        let stray = |stored: &Stored| stored.malformed("it does not follow on in its live trial");
        match part {
            Part::Trial(_) | Part::Carried(_) => Ok(()),
            Part::LiveStart(stored) => {
                let id = stored.seq();
                let trial = StoredTrial::begun(stored, Score::of_live(false))?;
                self.0.insert(id, trial);
                Ok(())
            }
            Part::LiveStep(step) => {
                let id = step.decision.trial;
                let number = step.decision.step as usize;
                let trial = self.0.get_mut(&id).filter(|trial| trial.steps.len() == number);
                let trial = trial.ok_or_else(|| stray(step.proposal_event()))?;
                if step.decision.verdict != crate::Verdict::Allow {
                    trial.score = Score::of_live(true);
                }
                trial.last = step.final_event().entry.clone();
                trial.steps.push(*step);
                Ok(())
            }
            Part::Outcome(event) => {
                let Body::Outcome { trial: id, step, .. } = event.event.body else { return Ok(()) };
                let trial = self.0.get_mut(&id).ok_or_else(|| stray(&event))?;
                let step = trial.steps.get_mut(step as usize).ok_or_else(|| stray(&event))?;
                let has_run = step.ran();
                let live = step.live.as_mut().ok_or_else(|| stray(&event))?;
                trial.last = event.entry.clone();
                live.take_outcome(has_run, event)
            }
            Part::Hold(event) => {
                let trial = event.trial_id().and_then(|id| self.0.get_mut(&id));
                let trial = trial.ok_or_else(|| stray(&event))?;
                trial.last = event.entry.clone();
                trial.hold_events.push(event);
                Ok(())
            }
            Part::Message(event) => {
                let trial = event.trial_id().and_then(|id| self.0.get_mut(&id));
                let trial = trial.ok_or_else(|| stray(&event))?;
                trial.last = event.entry.clone();
                trial.live_messages.get_or_insert_default().push(event);
                Ok(())
            }
        }
    }

    /// The trial, if `last` is the last event of it that has come. One that has messages and no
    /// call yet is passed over, since there is nothing in it to count, replay or audit.
    pub fn take_if_at(&mut self, id: Seq, last: Seq) -> Option<StoredTrial> {
        if self.0.get(&id)?.last.seq() != last {
            return None;
        }
        self.0.remove(&id).filter(|trial| !trial.steps.is_empty())
    }

    /// One trial, from events among which are all of its own from its start on.
    pub fn one(id: Seq, events: impl Iterator<Item = Result<Stored>>) -> Result<StoredTrial> {
        let mut assembler = crate::store::TrialAssembler::default();
        let mut trials = Self::default();
        for stored in events {
            let stored = stored?;
            if stored.trial_id() == Some(id) {
                assembler.take(stored)?.map(|part| trials.add(part)).transpose()?;
            }
        }
        trials
            .0
            .remove(&id)
            .ok_or_else(|| crate::Error::damaged(format!("event {id} begins no live trial")))
    }
}
