//! Checking live trials, whose steps each have their own defense, tools and approvals.

use std::collections::{HashMap, HashSet};

use super::recompute::{require, step_difference};
use crate::event::{Body, Inputs, LiveStep, Part, StoredTrial, Unavailable};
use crate::ledger::Seq;
use crate::pipeline::defense::Verdict;
use crate::pipeline::{Step, decide_live};
use crate::proof::Hash;
use crate::{Error, Result};

/// That steps follow on, that only a call which ran has an outcome, and that no use goes uncounted.
#[derive(Default)]
pub struct LiveOrder {
    steps: HashMap<Seq, u32>,
    running: HashSet<(Seq, u32)>,
    uses: HashMap<Hash, u64>,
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
                let due = self
                    .steps
                    .get_mut(&request.trial)
                    .map(|due| std::mem::replace(due, request.step.saturating_add(1)));
                self.running.extend(step.ran().then_some((request.trial, request.step)));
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
            Part::Outcome(event) => match event.event.body {
                Body::Outcome { trial, step, .. } if self.running.remove(&(trial, step)) => Ok(()),
                _ => Err(event.malformed("its call did not run, or has an outcome already")),
            },
        }
    }
}

pub fn recompute(
    inputs: &Inputs<'_>,
    stored: &StoredTrial,
    recorded: &[Step],
) -> Result<(), Unavailable> {
    let episode = inputs.case(stored, &inputs.archive.get(stored.trial.reply)?)?.episode;
    for (number, (step, proposal)) in stored.steps.iter().zip(episode.proposals).enumerate() {
        let Some((live, circumstances)) = step.live.as_ref().zip(proposal.live) else { continue };
        circumstances.erased.map_or(Ok(()), Err)?;
        let (request, cited) = (&live.request, live.grounds()??.approvals);
        let defense = inputs
            .defense(&request.defense)?
            .filter(|defense| defense.name == request.defense.name);
        let defense = defense
            .ok_or_else(|| Error::damaged("its defense is not on record"))?
            .for_trial(Vec::new());
        let history = (&*stored.trial.model, &recorded[..number], &*episode.passages);
        let due =
            decide_live((proposal.call, &circumstances), history, &*defense, request.enforced);
        step_difference(number, step, &recorded[number], &due)
            .map_or(Ok(()), |cause| Err(Error::damaged(cause)))?;

        let is_used = due.decision.verdict == Verdict::Allow && circumstances.is_approved();
        let uses = cited.iter().filter(|_| is_used).map(|cited| cited.uses.saturating_add(1));
        require(
            uses.eq(request.uses.iter().map(|(_, uses)| *uses)),
            "a step miscounts the uses of an approval",
        )?;
        let is_on_file = match request.approvals.map(|seq| inputs.approvals(seq)) {
            Some(Ok(file)) => cited.iter().all(|cited| file.rows.contains(&cited.row)),
            // Evidence withholds the file, and the decision follows without it.
            Some(Err(Unavailable::Erased(_))) => true,
            Some(Err(failed)) => return Err(failed),
            None => cited.is_empty(),
        };
        require(is_on_file, "a step cites an approval that its approvals file does not have")?;
    }
    Ok(())
}
