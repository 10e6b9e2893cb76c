//! Trials that a later one has taken the place of, and which therefore count nowhere.
//!
//! A *retry* supersedes a failed trial of its own run. A *correction* supersedes an imported trial
//! that was misread, that has grown since, or that its source has withdrawn. If it has a reply of its
//! own, the old reply was wrong, and every trial of that reply goes too, replays included.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::Result;
use crate::ledger::Seq;
use crate::store::{Archive, Body, Selection, Trial, keys};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Correction {
    pub trial: Seq,
    pub run: Seq,
}

#[derive(Default)]
pub struct Superseded {
    trials: HashSet<Seq>,
    /// By the trial that each supersedes.
    corrections: HashMap<Seq, Correction>,
    /// The same, by [`Archive::reply_mark`] of each reply that was wrong.
    wrong_replies: HashMap<u64, Correction>,
}

impl Superseded {
    pub fn read(archive: &Archive<'_>) -> Result<Self> {
        let mut superseded = Self::default();
        let mut corrected = Vec::new();
        for stored in archive.near(&[keys::RETRIES]) {
            let stored = stored?;
            let Some(run) = stored.event.run() else { continue };
            match &stored.event.body {
                Body::Trial(trial) if let Some(earlier) = trial.supersedes => {
                    superseded.trials.insert(earlier);
                    if trial.imported {
                        corrected.push((
                            earlier,
                            Correction { trial: stored.seq(), run },
                            Some(trial.reply),
                        ));
                    }
                }
                Body::Conversation(traced) => {
                    let correction = Correction { trial: traced.trial, run };
                    corrected.extend(
                        traced.merged.iter().map(|(_, earlier)| (*earlier, correction, None)),
                    );
                }
                _ => {}
            }
        }
        // In the ledger's order, so that each frame is unpacked once.
        corrected.sort_unstable();
        for (earlier, correction, reply) in corrected {
            superseded.corrections.insert(earlier, correction);
            if archive.reader.lost().iter().any(|events| events.contains(&earlier.0)) {
                continue;
            }
            if let Body::Trial(old) = archive.get(earlier)?.event.body
                && Some(old.reply) != reply
            {
                superseded.wrong_replies.insert(archive.reply_mark(old.reply)?, correction);
            }
        }
        Ok(superseded)
    }

    pub fn covers(&self, archive: &Archive<'_>, id: Seq, trial: &Trial) -> Result<bool> {
        Ok(self.trials.contains(&id) || self.correction_of(archive, id, trial)?.is_some())
    }

    pub fn is_wrong_reply(&self, archive: &Archive<'_>, reply: Seq) -> Result<bool> {
        Ok(self.correction_of_reply(archive, reply)?.is_some())
    }

    pub fn correction_of(
        &self,
        archive: &Archive<'_>,
        id: Seq,
        trial: &Trial,
    ) -> Result<Option<Correction>> {
        match self.corrections.get(&id) {
            Some(correction) => Ok(Some(*correction)),
            None if trial.imported => self.correction_of_reply(archive, trial.reply),
            None => Ok(None),
        }
    }

    fn correction_of_reply(&self, archive: &Archive<'_>, reply: Seq) -> Result<Option<Correction>> {
        if self.wrong_replies.is_empty() {
            return Ok(None);
        }
        Ok(self.wrong_replies.get(&archive.reply_mark(reply)?).copied())
    }

    /// The corrections of the trials that these runs imported, and any corrections of those.
    pub fn corrections_of_runs(
        &self,
        archive: &Archive<'_>,
        runs: &[Seq],
    ) -> Result<BTreeSet<Correction>> {
        let mut found = BTreeSet::new();
        if self.corrections.is_empty() || runs.is_empty() {
            return Ok(found);
        }
        archive.each_recorded_start(&Selection::of_runs(runs), |id, event| {
            let Body::Trial(trial) = &event.body else { return Ok(()) };
            if trial.source.is_none() {
                let mut next = self.correction_of(archive, id, trial)?;
                while let Some(correction) = next.filter(|correction| found.insert(*correction)) {
                    next = self.corrections.get(&correction.trial).copied();
                }
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// These runs, and those that hold corrections of their trials.
    pub fn with_correcting_runs(&self, archive: &Archive<'_>, runs: &[Seq]) -> Result<Vec<Seq>> {
        let corrections = self.corrections_of_runs(archive, runs)?;
        let mut all: BTreeSet<Seq> = runs.iter().copied().collect();
        all.extend(corrections.iter().map(|correction| correction.run));
        Ok(Vec::from_iter(all))
    }

    /// Whether a trial of `run` was corrected by the event `since` or a later one.
    pub fn has_changed(&self, archive: &Archive<'_>, run: Seq, since: u64) -> Result<bool> {
        let is_later = |correction: &Correction| correction.trial.0 >= since;
        let mut has_changed = false;
        if self.corrections.values().any(is_later) {
            archive.each_recorded_start(&Selection::of_runs([run]), |id, event| {
                if let Body::Trial(trial) = &event.body {
                    has_changed |=
                        self.correction_of(archive, id, trial)?.as_ref().is_some_and(is_later);
                }
                Ok(())
            })?;
        }
        Ok(has_changed)
    }
}
