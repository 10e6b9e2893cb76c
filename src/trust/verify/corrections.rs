//! Checking that an imported trial supersedes only what it may.

use std::hash::{BuildHasher, RandomState};

use crate::ledger::{Findings, Seq};
use crate::policy::Status;
use crate::store::{FROM_CLAUDE_CODE, FROM_TRACES, StoredTrial, Trial};
use crate::support::plural::counted;

/// An imported trial in 16 bytes, since a ledger may have millions.
struct Imported {
    id: Seq,
    /// A hash of what it is a trial of, under a key that its writer cannot know.
    slot: u32,
    steps: u16,
    pipeline: u8,
    is_superseded: bool,
}

#[derive(Default)]
pub struct Corrections {
    /// In order.
    imported: Vec<Imported>,
    hasher: RandomState,
    count: u64,
    count_of_traces: u64,
}

fn is_from_a_file(trial: &Trial) -> bool {
    trial.imported && trial.source.is_none()
}

impl Corrections {
    pub fn note(&mut self, stored: &StoredTrial) {
        if is_from_a_file(&stored.trial) {
            self.imported.push(Imported {
                id: stored.id(),
                slot: self.slot(&stored.trial),
                steps: u16::try_from(stored.steps.len()).unwrap_or(u16::MAX - 1),
                pipeline: u8::try_from(stored.trial.pipeline).unwrap_or(u8::MAX),
                is_superseded: false,
            });
        }
    }

    /// Whether `stored` may take the place of `earlier`. Both must be imported trials of the same
    /// thing. `stored` must be a later pipeline's reading, have more of the conversation, or withdraw
    /// it by being an error.
    pub fn admit(&mut self, earlier: Seq, stored: &StoredTrial) -> bool {
        let trial = &stored.trial;
        let slot = self.slot(trial);
        let Some(old) = self.unsuperseded(earlier).filter(|old| old.slot == slot) else {
            return false;
        };
        let least_steps = usize::from(old.steps) + usize::from(trial.prompt != FROM_CLAUDE_CODE);
        let has_cause = u32::from(old.pipeline) < trial.pipeline
            || stored.steps.len() >= least_steps
            || stored.score.status == Status::Error
            || trial.is_observed();
        let is_admitted = is_from_a_file(trial) && earlier < stored.id() && has_cause;
        old.is_superseded = is_admitted;
        *if trial.is_observed() { &mut self.count_of_traces } else { &mut self.count } +=
            u64::from(is_admitted);
        is_admitted
    }

    /// Whether the trial `earlier` may be merged into a later one. It must be from traces.
    pub fn admit_merge(&mut self, earlier: Seq) -> bool {
        let slot = self.slot_of_traces();
        let Some(old) = self.unsuperseded(earlier).filter(|old| old.slot == slot) else {
            return false;
        };
        old.is_superseded = true;
        self.count_of_traces += 1;
        true
    }

    fn unsuperseded(&mut self, id: Seq) -> Option<&mut Imported> {
        let index = self.imported.binary_search_by_key(&id, |imported| imported.id).ok()?;
        Some(&mut self.imported[index]).filter(|imported| !imported.is_superseded)
    }

    fn slot(&self, trial: &Trial) -> u32 {
        if trial.is_observed() {
            return self.slot_of_traces();
        }
        let method = (&trial.prompt, &trial.defense.name, trial.key.tool_config_hash);
        self.hasher.hash_one((&trial.model, &trial.subject.scenario_id, trial.repeat, method))
            as u32
    }

    /// A late span can change all that a trace's trial is known by: its name and its model.
    fn slot_of_traces(&self) -> u32 {
        self.hasher.hash_one(FROM_TRACES) as u32
    }

    /// Only the source file could show that a correction is right, so a reader should know of them.
    pub fn report(&self, findings: &mut Findings) {
        if self.count > 0 {
            let trials = counted(self.count, "imported trial");
            findings.note(format!(
                "later imports superseded {trials}, as misread, outgrown or withdrawn"
            ));
        }
        if self.count_of_traces > 0 {
            let trials = counted(self.count_of_traces, "trial");
            findings.note(format!("later spans superseded {trials} of traces"));
        }
    }
}
