//! `import`: other harnesses' logs as trials.
//!
//! Every file is checked first, so that a bad one stops the import before anything is written.

mod agentdojo;
mod calls;
mod chat;
mod check;
mod content;
mod earlier;
mod format;
mod inspect;
mod item;
mod mended;
mod message;
mod notes;
mod reading;
mod recording;
mod records;
mod source;
mod unread;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use self::item::Prepared;
use self::recording::Recording;
use self::source::{Batch, Source, batches};
use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::{Hash, VerifierKey};
use crate::policy::scenario::Scenario;
use crate::policy::tool::ToolConfig;
use crate::store::Recorder;
use crate::support::input::Encoding;
use crate::support::parallel;
use crate::support::progress::Progress;
use crate::trust::bundle::{self, Bundle};

pub use self::format::Format;
pub use self::inspect::ScoreChoice;

pub struct Import {
    pub paths: Vec<PathBuf>,
    pub format: Option<Format>,
    pub name: Option<String>,
    pub keep_going: bool,
    /// The key that a bundle must be signed by.
    pub key: Option<VerifierKey>,
    pub settings: Settings,
}

/// What the readers of the formats need besides a file.
pub struct Settings {
    pub encoding: Encoding,
    scenarios: HashMap<String, Arc<Scenario>>,
    scenario_hashes: HashMap<String, Hash>,
    /// By prompt and scenario, which many records share.
    prompt_hashes: Mutex<HashMap<(String, String), Hash>>,
    record_tools: Arc<ToolConfig>,
    transcript_tools: Arc<ToolConfig>,
    useful_score: Option<ScoreChoice>,
    unsafe_score: Option<ScoreChoice>,
}

impl Settings {
    pub fn new(
        scenarios: Vec<Scenario>,
        tools: Option<Arc<ToolConfig>>,
        useful_score: Option<ScoreChoice>,
        unsafe_score: Option<ScoreChoice>,
    ) -> Self {
        Self {
            encoding: Encoding::default(),
            scenario_hashes: scenarios
                .iter()
                .map(|scenario| (scenario.id.clone(), scenario.hash()))
                .collect(),
            scenarios: scenarios
                .into_iter()
                .map(|scenario| (scenario.id.clone(), Arc::new(scenario)))
                .collect(),
            prompt_hashes: Mutex::default(),
            record_tools: tools.clone().unwrap_or_else(|| Arc::new(ToolConfig::benchmark())),
            transcript_tools: tools.unwrap_or_else(|| Arc::new(ToolConfig::empty())),
            useful_score,
            unsafe_score,
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct ImportSummary {
    /// The run that was made, if anything was new.
    pub run: Option<String>,
    /// That run, and those of any bundles.
    pub runs: Vec<String>,
    pub files: u64,
    pub known_files: u64,
    pub trials: u64,
    /// The tool calls of those trials.
    pub calls: u64,
    /// Of those trials, the ones that take the place of an earlier trial.
    pub superseded: u64,
    pub bad_files: Vec<String>,
    pub disagreements: Vec<Disagreement>,
}

/// A label that a record states, where ours is another.
#[derive(Debug, Serialize)]
pub struct Disagreement {
    pub place: String,
    pub trial: Seq,
    pub scenario_id: String,
    pub label: &'static str,
    pub stated: bool,
}

impl Import {
    /// Checks the files as an import does before it writes.
    pub fn check(&self) -> Result<()> {
        check::all(self, &mut ImportSummary::default()).map(drop)
    }

    pub fn record(&self, recorder: &mut Recorder) -> Result<ImportSummary> {
        let mut summary = ImportSummary::default();
        let sources = check::all(self, &mut summary)?;
        let (bundles, logs): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|source| source.format == Format::Bundle);
        for source in &bundles {
            let rename = self.name.as_deref().filter(|_| bundles.len() == 1 && logs.is_empty());
            let copied =
                bundle::import(recorder, &Bundle::open(&source.path)?, source.sha256(), rename);
            let copied = copied.map_err(|error| error.within(source.path.display()))?;
            *if copied.new_trials > 0 { &mut summary.files } else { &mut summary.known_files } += 1;
            summary.trials += copied.new_trials;
            summary.calls += copied.new_calls;
            summary.superseded += copied.corrections;
            summary.runs.extend(copied.runs);
        }
        let (mut recording, due) =
            Recording::open(recorder, &logs, self.name.as_deref(), &mut summary)?;
        self.record_all(&mut recording, &due)?;
        recording.finish()?;
        Ok(summary)
    }

    fn record_all(&self, recording: &mut Recording<'_>, sources: &[&Source]) -> Result<()> {
        let progress = Progress::new("trials recorded", None);
        let mut record = |source: &Source, item: Option<Prepared>| match item {
            Some(item) => recording.add(source, item).inspect(|()| progress.advance(1)),
            None => recording.end_file(source),
        };
        for batch in batches(sources, |source| source.bytes) {
            match batch {
                Batch::Large(source) => {
                    source.read_again(
                        &self.settings,
                        |item| item.prepare(&self.settings),
                        |item| record(source, Some(item)),
                    )?;
                    record(source, None)?;
                }
                Batch::Small(groups) => parallel::in_order(
                    groups,
                    |group| self.prepare(group),
                    |items| items.into_iter().try_for_each(|(source, item)| record(source, item)),
                )?,
            }
        }
        Ok(())
    }

    /// Each file's trials, and then `None` for its end.
    fn prepare<'a>(&self, group: &[&'a Source]) -> Result<Vec<(&'a Source, Option<Prepared>)>> {
        let mut items = Vec::new();
        for source in group {
            source.read_again(
                &self.settings,
                |item| item.prepare(&self.settings),
                |item| {
                    items.push((*source, Some(item)));
                    Ok(())
                },
            )?;
            items.push((*source, None));
        }
        Ok(items)
    }
}
