//! What earlier imports recorded of the same traces, from whichever files.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use super::earlier::Disposition;
use super::otel::TracedTrial;
use super::{Settings, reading};
use crate::Result;
use crate::ledger::Seq;
use crate::store::{Archive, Run, RunKind, Selection, slot};
use crate::support::observer::warn;
use crate::support::plural::counted;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EarlierTrial {
    /// A hash of its conversation's name.
    name: u64,
    id: Seq,
    reply: Seq,
}

#[derive(Default)]
pub struct EarlierTraces {
    /// In order.
    trials: Vec<EarlierTrial>,
    hasher: RandomState,
    superseded_now: HashSet<Seq>,
    /// Conversations that are recorded beside an earlier trial with their name.
    namesakes: u64,
}

impl EarlierTraces {
    pub fn read(archive: &Archive<'_>, settings: &Settings) -> Result<Self> {
        let mut earlier = Self::default();
        let mut runs = Vec::new();
        for run in archive.runs.values() {
            if may_have_traces(archive, run)? {
                runs.push(run.id);
            }
        }
        if runs.is_empty() {
            return Ok(earlier);
        }
        archive.each_start(&Selection::of_runs(runs), |id, event| {
            if let Some(trial) = event.body.begun_trial()
                && trial.is_observed()
                && trial.key.tool_config_hash == settings.transcript_tools.hash
            {
                let name = earlier.hasher.hash_one(&trial.subject.scenario_id);
                earlier.trials.push(EarlierTrial { name, id, reply: trial.reply });
            }
            Ok(())
        })?;
        earlier.trials.sort_unstable();
        Ok(earlier)
    }

    pub fn compare(&mut self, archive: &Archive<'_>, traced: &TracedTrial) -> Result<Disposition> {
        let new = &traced.prepared;
        // A trace goes by its id until a span comes that names its conversation.
        let names = [&new.item.case.subject.scenario_id].into_iter().chain(&traced.traces);
        let names =
            indexmap::IndexSet::<u64>::from_iter(names.map(|name| self.hasher.hash_one(name)));
        let with_name = |name: u64| {
            let first = self.trials.partition_point(|trial| trial.name < name);
            self.trials[first..].iter().take_while(move |trial| trial.name == name)
        };
        let mut candidates = Vec::from_iter(names.into_iter().flat_map(with_name));
        candidates.retain(|old| !self.superseded_now.contains(&old.id));
        let Some(transcript) = candidates.first().and_then(|_| new.transcript()) else {
            return Ok(Disposition::Record);
        };

        let mut outgrown = None;
        for old in &candidates {
            let reply = archive.get(old.reply)?;
            let Some((identity, earlier)) =
                reading::identity_of_stored(&reply)?.zip(reading::transcript_of(&reply)?)
            else {
                return Ok(Disposition::Erased);
            };
            let has_grown = reading::is_part_of_trace(&earlier, &transcript);
            let has_shrunk = reading::is_part_of_trace(&transcript, &earlier)
                && (!has_grown || transcript.messages.len() < earlier.messages.len());
            if identity == new.identity() || has_shrunk {
                return Ok(Disposition::Skip);
            } else if has_grown {
                outgrown = outgrown.or(Some(old.id));
            }
        }
        self.namesakes += u64::from(candidates.len() > usize::from(outgrown.is_some()));
        self.superseded_now.extend(outgrown);
        Ok(outgrown.map_or(Disposition::Record, Disposition::Supersede))
    }

    pub fn warn(&self) {
        if self.namesakes > 0 {
            warn(format_args!(
                "an earlier import has other spans of {}, and its trial counts too; import a conversation's files together",
                counted(self.namesakes, "conversation"),
            ));
        }
    }
}

/// An import's settings list its formats, unless they have been erased.
fn may_have_traces(archive: &Archive<'_>, run: &Run) -> Result<bool> {
    if run.start.kind != RunKind::Import || run.import.is_some() {
        return Ok(false);
    }
    let start = archive.get(run.id)?;
    Ok(start.text(slot::CONTENT)?.map_or(true, |settings| settings.contains("\"otel\"")))
}
