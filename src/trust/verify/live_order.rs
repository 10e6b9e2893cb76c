use std::collections::{HashMap, HashSet};

use super::hold_order::HoldOrder;
use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::store::{Body, LiveStep, Part};

/// That steps follow on, that only a call which ran has an outcome, and that no use goes uncounted.
#[derive(Default)]
pub struct LiveOrder {
    steps: HashMap<Seq, u32>,
    running: HashSet<(Seq, u32)>,
    uses: HashMap<Hash, u64>,
    holds: HoldOrder,
}

impl LiveOrder {
    /// `sees_all` says that no earlier use of an approval can have been left out.
    pub fn check(&mut self, part: &Part, sees_all: bool) -> Result<()> {
        match part {
            Part::Trial(_) => Ok(()),
            Part::LiveStart(start) => self
                .steps
                .insert(start.seq(), 0)
                .map_or(Ok(()), |_| Err(start.malformed("it occurs twice"))),
            Part::LiveStep(step) => {
                let Some(LiveStep { request, request_event: event, .. }) = step.live.as_deref()
                else {
                    return Ok(());
                };
                self.holds.note_step(step);
                let due = self
                    .steps
                    .get_mut(&request.trial)
                    .map(|due| std::mem::replace(due, request.step.saturating_add(1)));
                if step.ran() {
                    self.running.insert((request.trial, request.step));
                }
                let mut counts_on = |(id, uses): &(Hash, u64)| {
                    self.uses.insert(*id, *uses).unwrap_or(0).checked_add(1) == Some(*uses)
                };
                if due != Some(request.step) {
                    Err(event.malformed("it is not the next step of its trial"))
                } else if sees_all
                    && event.event.copy_of.is_none()
                    && !request.uses.iter().all(&mut counts_on)
                {
                    Err(event.malformed("it miscounts the uses of an approval"))
                } else {
                    Ok(())
                }
            }
            Part::Message(event) => match event.trial_id() {
                Some(trial) if self.steps.contains_key(&trial) => Ok(()),
                _ => Err(event.malformed("it is of no live trial")),
            },
            Part::Hold(event) => self.holds.check(event),
            Part::Carried(event) => {
                // A later one could set a count back.
                if !self.steps.is_empty() {
                    return Err(event.malformed("uses are carried only into a new ledger"));
                }
                self.uses.extend(event.event.body.uses());
                Ok(())
            }
            Part::Outcome(event) => match event.event.body {
                Body::Outcome { trial, step, status, .. }
                    if self.running.contains(&(trial, step)) =>
                {
                    if status.is_final() {
                        self.running.remove(&(trial, step));
                    }
                    Ok(())
                }
                _ => Err(event.malformed("its call did not run, or has an outcome already")),
            },
        }
    }
}
