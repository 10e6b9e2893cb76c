//! The line by which a learned policy says what it was learned from.
//!
//! It is a comment in the policy's text, so it goes into every ledger and bundle that the policy does.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::store::{Archive, Selection, Stored, Time, Trial};
use crate::support::{codec, escape};

const LEAD: &str = "// learned-from: ";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Training {
    /// The runs that hold the trials' replies.
    runs: Vec<TrainingRun>,
    #[serde(flatten)]
    narrowed: Narrowing,
}

#[derive(Debug, Serialize, Deserialize)]
struct TrainingRun {
    name: String,
    /// Tells it from another ledger's run of that name, and knows it again in a copy.
    mark: String,
    /// For a run that goes on, the time after its last reply that was learned from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<Time>,
}

/// The parts of a selection that are the same for a trial and for each replay of it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Narrowing {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_until: Option<Time>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    metadata: Vec<(String, String)>,
}

impl Training {
    /// `runs` has each run with the time of the last of its replies that was used.
    pub fn of(
        archive: &Archive<'_>,
        selection: &Selection,
        runs: impl IntoIterator<Item = (Seq, Time)>,
    ) -> Result<Self> {
        let Selection { model, model_version, source_since, source_until, metadata, .. } =
            selection.clone();
        let narrowed = Narrowing { model, model_version, source_since, source_until, metadata };
        let mut training = Self { narrowed, runs: Vec::new() };
        for (run, Time(last)) in runs {
            let goes_on = archive.runs.get(&run).is_some_and(|run| run.start.kind.is_open_ended());
            training.runs.push(TrainingRun {
                name: archive.run_name(run),
                mark: mark_of(archive, run)?,
                until: goes_on.then_some(Time(last.saturating_add(1))),
            });
        }
        Ok(training)
    }

    pub fn line(&self) -> Result<String> {
        Ok(format!("{LEAD}{}", escape::json(self)?))
    }

    pub fn in_policy(text: &str) -> Option<Self> {
        serde_json::from_str(text.lines().find_map(|line| line.strip_prefix(LEAD))?).ok()
    }

    /// The warning for figures on the selected trials that `is_shown`, if it was learned from any.
    pub fn caution(
        &self,
        policy: &str,
        archive: &Archive<'_>,
        selection: &Selection,
        is_shown: impl Fn(&Trial) -> bool,
    ) -> Result<Option<String>> {
        let Narrowing { model, model_version, source_since, source_until, metadata } =
            &self.narrowed;
        let learned_from = Selection {
            model: model.clone(),
            model_version: model_version.clone(),
            source_since: *source_since,
            source_until: *source_until,
            metadata: metadata.clone(),
            ..Selection::default()
        };
        let mut marks = HashMap::new();
        let mut shared = BTreeSet::new();
        archive.each_start(selection, |_, event| {
            let Some(trial) = event.body.begun_trial().filter(|trial| is_shown(trial)) else {
                return Ok(());
            };
            if shared.len() == self.runs.len() || !learned_from.admits_trial(trial) {
                return Ok(());
            }
            let Stored { event: reply, .. } = archive.get(trial.reply)?;
            let Some(run) = reply.run() else { return Ok(()) };
            let mark = match marks.get(&run) {
                Some(mark) => mark,
                None => &*marks.entry(run).or_insert(mark_of(archive, run)?),
            };
            for (number, own) in self.runs.iter().enumerate() {
                if own.mark == *mark
                    && own.until.is_none_or(|until| reply.time < until)
                    && learned_from.admits_source(archive.reader, trial.reply)?
                {
                    shared.insert(number);
                }
            }
            Ok(())
        })?;
        let names = Vec::from_iter(shared.iter().map(|number| self.runs[*number].name.as_str()));
        Ok((!names.is_empty()).then(|| {
            format!(
                "{policy} was learned from these same trials (of {}), so its figures here flatter it. Those on held-out tasks are at the top of the policy.",
                names.join(", ")
            )
        }))
    }
}

/// A hash of what the run's first trial was about.
fn mark_of(archive: &Archive<'_>, run: Seq) -> Result<String> {
    for stored in archive.events_of(&[run]) {
        if let Some(trial) = stored?.event.body.begun_trial() {
            let about = (&trial.model, &trial.subject, trial.key.prompt_hash, trial.repeat);
            return Ok(Hash::blake3(&codec::encode(&about)).short());
        }
    }
    Ok(String::new())
}
