//! `import`: other harnesses' logs as trials.
//!
//! Every file is checked first, so that a bad one stops the import before anything is written.

mod agentdojo;
mod chat;
mod format;
mod inspect;
mod item;
mod recording;
mod records;
mod source;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use serde::Serialize;

pub use self::format::Format;
pub use self::inspect::ScoreChoice;

use self::item::Prepared;
use self::recording::Recording;
use self::source::{Batch, KEPT_BYTES, Source, batches};
use crate::bundle::{self, Bundle};
use crate::event::Recorder;
use crate::ledger::Seq;
use crate::progress::{Progress, warn};
use crate::proof::{Hash, VerifierKey};
use crate::scenario::Scenario;
use crate::tool::ToolConfig;
use crate::verify::{Demands, check_bundle};
use crate::{Error, Result, input, parallel};

const ENDINGS: [&str; 7] = ["json", "jsonl", "ndjson", "csv", "tsv", "eval", "bundle"];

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
    pub fn record(&self, recorder: &mut Recorder) -> Result<ImportSummary> {
        let mut summary = ImportSummary::default();
        let sources = self.check_all(&mut summary)?;
        let (bundles, logs): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|source| source.format == Format::Bundle);
        for source in &bundles {
            let rename = self.name.as_deref().filter(|_| bundles.len() == 1 && logs.is_empty());
            let copied =
                bundle::import(recorder, &Bundle::open(&source.path)?, source.sha256(), rename);
            let copied = copied.map_err(|error| error.within(source.path.display()))?;
            *if copied.new_trials > 0 { &mut summary.files } else { &mut summary.known_files } += 1;
            summary.trials += copied.new_trials;
            summary.runs.extend(copied.runs);
        }
        if let Some((mut recording, new)) =
            Recording::open(recorder, &logs, self.name.as_deref(), &mut summary)?
        {
            self.record_all(&mut recording, &new)?;
            recording.finish()?;
        }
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

    fn check_all(&self, summary: &mut ImportSummary) -> Result<Vec<Source>> {
        let mut files = Vec::new();
        for path in &self.paths {
            let (found, others) = input::files_under(path, &ENDINGS)?;
            if found.is_empty() {
                return Err(Error::input(format!(
                    "it holds no file that ends in .{}",
                    ENDINGS.join(", .")
                ))
                .within(path.display()));
            } else if others > 0 {
                warn(format_args!(
                    "{}: passed over {others} files with other endings",
                    path.display()
                ));
            }
            files.extend(found);
        }
        let progress = Progress::new("files checked", Some(files.len() as u64));
        let (mut checked, room) = (Vec::new(), AtomicUsize::new(KEPT_BYTES));
        let mut keep = |more: Vec<_>| {
            progress.advance(more.len() as u64);
            checked.extend(more);
            Ok(())
        };
        let check =
            |group: &[PathBuf]| Ok(group.iter().map(|path| self.check(path, &room)).collect());
        for batch in batches(&files, |path| path.metadata().map_or(0, |file| file.len())) {
            match batch {
                Batch::Large(path) => keep(vec![self.check(path, &room)])?,
                Batch::Small(groups) => parallel::in_order(groups, check, &mut keep)?,
            }
        }
        drop(progress);
        let (mut sources, mut failures, mut remarks) = (Vec::new(), Vec::new(), BTreeMap::new());
        for checked in checked {
            match checked {
                Ok((source, said)) => {
                    said.into_iter().for_each(|remark| {
                        remarks.entry(remark).or_insert((source.path.clone(), 0)).1 += 1
                    });
                    sources.push(source);
                }
                Err(error) => failures.push(error),
            }
        }
        for (remark, (first, files)) in remarks {
            let others = if files > 1 { format!(" and {} more", files - 1) } else { String::new() };
            warn(format_args!("{}{others}: {remark}", first.display()));
        }
        let fatal = failures.pop_if(|_| !self.keep_going || sources.is_empty());
        failures.iter().for_each(|error| warn(format_args!("cannot import {error}")));
        summary.bad_files = failures.iter().map(ToString::to_string).collect();
        match fatal {
            Some(error) if files.len() > 1 && !self.keep_going => {
                Err(error.with_hint("nothing was imported; --keep-going imports the other files"))
            }
            Some(error) => Err(error),
            None => Ok(sources),
        }
    }

    /// The checked file, and what the user should know about it.
    fn check(&self, path: &Path, room: &AtomicUsize) -> Result<(Source, BTreeSet<String>)> {
        let (source, remarks) = Source::check(path, self.format, &self.settings, room)?;
        if source.format != Format::Bundle {
            return Ok((source, remarks));
        }
        let demands = Demands { key: self.key.clone(), ..Demands::default() };
        let found = check_bundle(&Bundle::open(path)?, &demands)?.findings;
        match found.problems.first() {
            Some(problem) => Err(Error::damaged(problem).within(path.display())),
            None => Ok((source, found.notes.into_iter().collect())),
        }
    }
}
