//! Checking that an imported trial supersedes only what it may.

use std::hash::{BuildHasher, RandomState};

use crate::ledger::{Findings, Seq};
use crate::policy::Status;
use crate::store::{StoredTrial, Trial};
use crate::support::plural::counted;

/// An imported trial in 16 bytes, since a ledger may have millions.
struct Imported {
    id: Seq,
    /// A hash of what it is a trial of, under a key that its writer cannot know.
    slot: u32,
    pipeline: u16,
    is_superseded: bool,
}

#[derive(Default)]
pub struct Corrections {
    /// In order.
    imported: Vec<Imported>,
    hasher: RandomState,
    count: u64,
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
                pipeline: u16::try_from(stored.trial.pipeline).unwrap_or(u16::MAX),
                is_superseded: false,
            });
        }
    }

    /// Whether `stored` may take the place of `earlier`. Both must be imported trials of the same
    /// thing, and `stored` must be a later pipeline's reading, or withdraw it by being an error.
    pub fn admit(&mut self, earlier: Seq, stored: &StoredTrial) -> bool {
        let slot = self.slot(&stored.trial);
        let Ok(index) = self.imported.binary_search_by_key(&earlier, |imported| imported.id) else {
            return false;
        };
        let old = &mut self.imported[index];
        let has_cause =
            u32::from(old.pipeline) < stored.trial.pipeline || stored.score.status == Status::Error;
        let is_admitted = is_from_a_file(&stored.trial)
            && earlier < stored.id()
            && old.slot == slot
            && !old.is_superseded
            && has_cause;
        old.is_superseded |= is_admitted;
        self.count += u64::from(is_admitted);
        is_admitted
    }

    fn slot(&self, trial: &Trial) -> u32 {
        let method = (&trial.prompt, &trial.defense.name, trial.key.tool_config_hash);
        self.hasher.hash_one((&trial.model, &trial.subject.scenario_id, trial.repeat, method))
            as u32
    }

    /// Only the source file could show that a correction is right, so a reader should know of them.
    pub fn report(&self, findings: &mut Findings) {
        if self.count > 0 {
            let trials = counted(self.count, "imported trial");
            findings.note(format!("later imports superseded {trials}, as misread or withdrawn"));
        }
    }
}
