//! What earlier imports recorded of the same files, and how a trial read now compares with that.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::item::{Prepared, UNKNOWN};
use super::reading::{ReplyIdentity, identity_of_stored};
use super::source::InputFile;
use super::{Format, Settings, reading};
use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::{Status, Version};
use crate::store::{Archive, Body, StoredTrial, Superseded, TrialAssembler, name_in_clear};
use crate::store::{Catalogue, ImportedFiles};

/// The files that the ledger has a record of.
#[derive(Default)]
pub struct KnownFiles {
    pub identities: HashSet<Hash>,
    /// The runs that read a file, by the hash of its content and by that of its path.
    runs: HashMap<Hash, Vec<Seq>>,
}

impl KnownFiles {
    pub fn read(archive: &Archive<'_>) -> Result<Self> {
        let mut known = Self::default();
        for file in ImportedFiles::read(archive.reader)?.0 {
            known.identities.insert(file.identity);
            for mark in file.path_hash.into_iter().chain([file.sha256]) {
                known.runs.entry(mark).or_default().extend(file.run);
            }
        }
        Ok(known)
    }
}

fn marks(source: &InputFile) -> [Hash; 2] {
    [source.sha256(), Hash::blake3(source.path.to_string_lossy().as_bytes())]
}

/// What is to be done with a trial of a file.
pub enum Disposition {
    Record,
    Supersede(Seq),
    /// The ledger has it as it reads now, or it is withdrawn and does not count there.
    Skip,
    /// The ledger has it with its text erased, which recording it again would bring back.
    Erased,
}

#[derive(Clone, Copy)]
struct EarlierTrial {
    /// A hash of its model, scenario, repeat, method and tools, which every reading agrees on.
    slot: u64,
    id: Seq,
    reply: Seq,
    /// `None` if the reply's text has been erased.
    identity: Option<ReplyIdentity>,
    /// A hash of its status, tools and repairs, which are known even then.
    outline: u64,
    steps: u32,
    is_of_older_pipeline: bool,
    is_error: bool,
    is_superseded: bool,
}

struct EarlierFile {
    sha256: Hash,
    bytes: u64,
    identity: Hash,
    /// In the order of their slots, and then of the file.
    trials: Vec<EarlierTrial>,
}

/// What an earlier file shares with the present one. The more it does, the surer it is that their
/// trials of one slot are the same trial.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kinship {
    /// Another file may have been written to the same path.
    Path,
    /// The present file begins with the earlier one, or has its bytes and other settings.
    Bytes,
    /// The same bytes and settings, so a trial that reads as before is not recorded again.
    BytesAndSettings,
}

/// An earlier file that the present one is being compared with.
struct Counterpart {
    file: usize,
    kinship: Kinship,
    /// Which of its trials have been paired. The n-th of a slot pairs with the n-th.
    is_paired: Vec<bool>,
}

#[derive(Default)]
pub struct Earlier {
    files: Vec<EarlierFile>,
    files_by_mark: HashMap<Hash, Vec<usize>>,
    /// The trials that an interrupted import recorded of the file that it was at.
    interrupted: Option<usize>,
    /// The replies of the earlier files' trials, less the wrong ones.
    replies: BTreeMap<ReplyIdentity, Seq>,
    /// The trials, and the wrong replies, that this import has superseded.
    superseded_now: HashSet<Seq>,
    hasher: RandomState,
    /// Calls are read out of the text now, which an earlier import may not have done.
    may_find_more_calls: bool,
    // These three are about the present file.
    was_read: bool,
    is_ongoing: bool,
    counterparts: Vec<Counterpart>,
}

impl Earlier {
    /// Reads the runs that have a file with the content or the path of one of `sources`.
    pub fn read(
        archive: &Archive<'_>,
        known: &KnownFiles,
        sources: &[&InputFile],
        unfinished: Option<Seq>,
        settings: &Settings,
    ) -> Result<Self> {
        let wanted: HashSet<Hash> = sources.iter().flat_map(|source| marks(source)).collect();
        let runs = wanted.iter().filter_map(|mark| known.runs.get(mark)).flatten().copied();
        let runs: BTreeSet<Seq> = runs.chain(unfinished).collect();
        let mut earlier = Self { may_find_more_calls: settings.calls_in_text, ..Self::default() };
        if !runs.is_empty() {
            let superseded = Superseded::read(archive)?;
            for run in runs {
                let rest = earlier.read_run(archive, run, &wanted, &superseded)?;
                if Some(run) == unfinished {
                    let none = Hash::default();
                    earlier.interrupted = Some(earlier.add_file(none, 0, none, rest));
                }
            }
        }
        Ok(earlier)
    }

    /// Gives the trials after the run's last whole file.
    fn read_run(
        &mut self,
        archive: &Archive<'_>,
        run: Seq,
        wanted: &HashSet<Hash>,
        superseded: &Superseded,
    ) -> Result<Vec<EarlierTrial>> {
        let mut assembler = TrialAssembler::default();
        let mut identities = BTreeMap::new();
        let mut trials = Vec::<EarlierTrial>::new();
        for stored in archive.events_of(&[run]) {
            let stored = stored?;
            if let Body::Reply(_) = stored.event.body {
                identities.insert(stored.seq(), identity_of_stored(&stored)?);
            } else if let Body::SourceFile { format, sha256, bytes, identity, .. } =
                &stored.event.body
            {
                let mut trials = std::mem::take(&mut trials);
                // Most trials can never be superseded, and need no room here.
                let may_matter =
                    |trial: &EarlierTrial| trial.is_of_older_pipeline || trial.identity.is_none();
                let may_change = format.parse().is_ok_and(|format: Format| {
                    format == Format::Inspect || format.is_ongoing() || self.may_find_more_calls
                });
                if !may_change && !trials.iter().any(may_matter) {
                    trials = Vec::new();
                }
                let mut its_marks =
                    Vec::from_iter(ImportedFiles::path_hash(&stored)?.into_iter().chain([*sha256]));
                its_marks.retain(|mark| wanted.contains(mark));
                if !its_marks.is_empty() {
                    let file = self.add_file(*sha256, *bytes, *identity, trials);
                    for mark in its_marks {
                        self.files_by_mark.entry(mark).or_default().push(file);
                    }
                }
            } else if let Some(trial) = assembler.push(stored)? {
                let reply = trial.trial.reply;
                // A trial may quote a reply of a run before its own.
                let identity = match identities.get(&reply) {
                    Some(identity) => *identity,
                    None => identity_of_stored(&archive.get(reply)?)?,
                };
                if let Some(identity) = identity
                    && !superseded.is_wrong_reply(archive, reply)?
                {
                    self.replies.entry(identity).or_insert(reply);
                }
                let is_superseded = superseded.covers(archive, trial.id(), &trial.trial)?;
                trials.push(self.summarize(&trial, identity, is_superseded));
            }
        }
        Ok(trials)
    }

    fn add_file(
        &mut self,
        sha256: Hash,
        bytes: u64,
        identity: Hash,
        mut trials: Vec<EarlierTrial>,
    ) -> usize {
        trials.sort_unstable_by_key(|trial| (trial.slot, trial.id));
        trials.shrink_to_fit();
        self.files.push(EarlierFile { sha256, bytes, identity, trials });
        self.files.len() - 1
    }

    fn summarize(
        &self,
        stored: &StoredTrial,
        identity: Option<ReplyIdentity>,
        is_superseded: bool,
    ) -> EarlierTrial {
        let trial = &stored.trial;
        let method = (&trial.prompt, &trial.defense.name, trial.key.tool_config_hash);
        let steps = Vec::from_iter(stored.steps.iter().map(|step| (&step.tool, &step.repairs)));
        EarlierTrial {
            slot: self.hash((&trial.model, &trial.subject.scenario_id, trial.repeat, method)),
            id: stored.id(),
            reply: trial.reply,
            identity,
            outline: self.hash((stored.score.status, steps)),
            steps: stored.steps.len() as u32,
            is_of_older_pipeline: trial.pipeline < Version::CURRENT.number(),
            is_error: stored.score.status == Status::Error,
            is_superseded,
        }
    }

    // These two are as [`Earlier::summarize`] hashes them.

    fn slot(&self, Prepared { item, .. }: &Prepared, model: &str) -> u64 {
        let method = (&item.prompt, &item.defense.name, item.case.tools.hash);
        self.hash((model, &item.case.subject.scenario_id, item.repeat, method))
    }

    fn outline(&self, Prepared { outcome, .. }: &Prepared) -> u64 {
        let steps =
            outcome.steps.iter().map(|step| (name_in_clear(&step.call.tool), &step.repairs));
        self.hash((outcome.score.status, Vec::from_iter(steps)))
    }

    fn hash(&self, value: impl std::hash::Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    /// Finds the earlier files to compare `source` with. If the import is being resumed, the first
    /// new file is the one that it was interrupted in.
    pub fn begin_file(&mut self, source: &InputFile, is_new: bool) -> Result<()> {
        let marks = marks(source);
        let files = marks.iter().filter_map(|mark| self.files_by_mark.get(mark)).flatten();
        let files: BTreeSet<usize> = files.copied().collect();
        self.was_read = !files.is_empty();
        self.is_ongoing = source.format.is_ongoing();
        let mut kin = Vec::new();
        for number in files.into_iter().filter(|number| !self.files[*number].trials.is_empty()) {
            let file = &self.files[number];
            let kinship = if file.identity == source.first_identity {
                Kinship::BytesAndSettings
            } else if source.begins_with(file.bytes, file.sha256)? {
                Kinship::Bytes
            } else {
                Kinship::Path
            };
            kin.push((kinship, number));
        }
        if let Some(file) = self.interrupted.take_if(|_| is_new) {
            kin.push((Kinship::BytesAndSettings, file));
        }
        // The surest and latest comes first.
        kin.sort_unstable_by(|a, b| b.cmp(a));
        let counterpart = |(kinship, file): (Kinship, usize)| Counterpart {
            file,
            kinship,
            is_paired: vec![false; self.files[file].trials.len()],
        };
        self.counterparts = kin.into_iter().map(counterpart).collect();
        Ok(())
    }

    /// The ledger's reply of this trial, if the present file was read before and there is one.
    pub fn reply(&self, new: &Prepared) -> Option<Seq> {
        let identities = self.was_read.then(|| new.identities())?;
        let reply = identities.iter().find_map(|identity| self.replies.get(identity));
        reply.copied().filter(|reply| !self.superseded_now.contains(reply))
    }

    /// Compares the present file's next trial with its counterparts.
    pub fn compare(&mut self, archive: &Archive<'_>, new: &mut Prepared) -> Result<Disposition> {
        let is_withdrawn = new.item.withdrawn.is_some();
        let mut disposition = if is_withdrawn { Disposition::Skip } else { Disposition::Record };
        if self.counterparts.is_empty() {
            return Ok(disposition);
        }
        let mut paired = self.pair(self.slot(new, &new.reply.model));
        if paired.is_empty() && new.item.is_model_inferred {
            paired = self.pair(self.slot(new, UNKNOWN));
            // Under another model's name it would be another trial, and both would count.
            if !paired.is_empty() {
                new.reply.model = UNKNOWN.into();
            }
        }
        let outline = self.outline(new);
        let identities = new.identities();
        let steps = new.outcome.steps.len() as u32;
        for (kinship, old) in paired {
            let has_same_reply =
                old.identity.is_some_and(|identity| identities.contains(&identity));
            let differs = old.outline != outline || (old.identity.is_some() && !has_same_reply);
            let has_grown = (self.is_ongoing && steps >= old.steps)
                || (self.may_find_more_calls && steps > old.steps);
            let is_wrong = match is_withdrawn {
                true => !old.is_error,
                false => differs && (old.is_of_older_pipeline || has_grown),
            };
            let is_settled = old.is_superseded
                || [old.id, old.reply].iter().any(|seq| self.superseded_now.contains(seq));
            let is_due = is_wrong && !is_settled;
            if old.identity.is_none() && kinship > Kinship::Path {
                // An older pipeline's reading cannot be checked without its text.
                let is_in_doubt = is_due || (old.is_of_older_pipeline && !is_settled);
                let is_known = kinship == Kinship::BytesAndSettings || is_withdrawn;
                return Ok(if is_known && !is_in_doubt {
                    Disposition::Skip
                } else {
                    Disposition::Erased
                });
            }
            if is_due
                && (kinship > Kinship::Path
                    || has_same_reply
                    || reading::is_part_of(&archive.get(old.reply)?, new)?)
            {
                self.superseded_now.insert(old.id);
                if !has_same_reply {
                    self.superseded_now.insert(old.reply);
                }
                return Ok(Disposition::Supersede(old.id));
            }
            if kinship == Kinship::BytesAndSettings {
                disposition = Disposition::Skip;
            }
        }
        Ok(disposition)
    }

    /// Takes from each counterpart its first unpaired trial of this slot.
    fn pair(&mut self, slot: u64) -> Vec<(Kinship, EarlierTrial)> {
        let mut paired = Vec::new();
        for Counterpart { file, kinship, is_paired } in &mut self.counterparts {
            let trials = &self.files[*file].trials;
            let start = trials.partition_point(|trial| trial.slot < slot);
            let end = trials.partition_point(|trial| trial.slot <= slot);
            let next = start + is_paired[start..end].partition_point(|is_paired| *is_paired);
            if next < end {
                is_paired[next] = true;
                paired.push((*kinship, trials[next]));
            }
        }
        paired
    }
}
