//! `import`: other harnesses' logs as trials.
//!
//! Every file is read twice: once to check it, so that a bad one stops the import before anything
//! is written, and once to record it.

mod agentdojo;
mod chat;
mod format;
mod inspect;
mod item;
mod recording;
mod records;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

pub use self::format::Format;
pub use self::inspect::ScoreChoice;

use self::item::Item;
use self::recording::Recording;
use crate::bundle::{self, Bundle};
use crate::event::Recorder;
use crate::ledger::Seq;
use crate::progress::{Progress, warn};
use crate::proof::{Hash, VerifierKey};
use crate::scenario::Scenario;
use crate::tool::ToolConfig;
use crate::verify::{Demands, check_bundle};
use crate::{Error, Result, input};

const ENDINGS: [&str; 7] = ["json", "jsonl", "ndjson", "csv", "tsv", "eval", "bundle"];
/// Small files are parsed together, on every core, up to this many bytes.
const CHUNK_BYTES: u64 = 4 << 20;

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
            scenarios: scenarios
                .into_iter()
                .map(|scenario| (scenario.id.clone(), Arc::new(scenario)))
                .collect(),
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

/// A file that has been checked.
struct Source {
    path: PathBuf,
    format: Format,
    sha256: Hash,
    bytes: u64,
    /// Covers the bytes and whatever else shaped the file's trials.
    identity: Hash,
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
                bundle::import(recorder, &Bundle::open(&source.path)?, source.sha256, rename);
            let copied = copied.map_err(|error| error.within(source.path.display()))?;
            *if copied.new_trials > 0 { &mut summary.files } else { &mut summary.known_files } += 1;
            summary.trials += copied.new_trials;
            summary.runs.extend(copied.runs);
        }
        if let Some((mut recording, new)) =
            Recording::open(recorder, &logs, self.name.as_deref(), &mut summary)?
        {
            let (progress, mut rest) =
                (Progress::new("files recorded", Some(new.len() as u64)), &new[..]);
            while !rest.is_empty() {
                let fitting = rest.iter().scan(0, |bytes, source| {
                    Some(*bytes + source.bytes).inspect(|sum| *bytes = *sum)
                });
                let chunk;
                (chunk, rest) =
                    rest.split_at(fitting.take_while(|bytes| *bytes <= CHUNK_BYTES).count().max(1));
                self.record_chunk(&mut recording, chunk)?;
                progress.advance(chunk.len() as u64);
            }
            recording.finish()?;
        }
        Ok(summary)
    }

    fn record_chunk(&self, recording: &mut Recording<'_>, chunk: &[&Source]) -> Result<()> {
        if let [source] = chunk {
            self.read_again(source, &mut |item| recording.add(source, item.prepare()))?;
            return recording.end_file(source);
        }
        let prepare = |source: &&Source| {
            let mut prepared = Vec::new();
            self.read_again(source, &mut |item| {
                prepared.push(item.prepare());
                Ok(())
            })?;
            Ok(prepared)
        };
        for (source, prepared) in
            chunk.iter().zip(chunk.par_iter().map(prepare).collect::<Result<Vec<_>>>()?)
        {
            prepared.into_iter().try_for_each(|item| recording.add(source, item))?;
            recording.end_file(source)?;
        }
        Ok(())
    }

    fn read_again(&self, source: &Source, take: &mut dyn FnMut(Item) -> Result<()>) -> Result<()> {
        let bytes = input::read_bytes(&source.path)?;
        if Hash::sha256(&bytes) != source.sha256 {
            return Err(Error::input("it changed while it was being imported")
                .within(source.path.display()));
        }
        source.format.read(&source.path, bytes, &self.settings, take).map(drop)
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
        let checked: Vec<_> = files
            .par_iter()
            .map(|path| self.check(path))
            .inspect(|_| progress.advance(1))
            .collect();
        drop(progress);
        let (mut sources, mut failures, mut remarks) =
            (Vec::new(), Vec::new(), std::collections::BTreeMap::new());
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
    fn check(&self, path: &Path) -> Result<(Source, Vec<String>)> {
        let bytes = input::read_bytes(path)?;
        let (sha256, len) = (Hash::sha256(&bytes), bytes.len() as u64);
        let format = self
            .format
            .map_or_else(|| Format::detect(path, &bytes), Ok)
            .map_err(|e| e.within(path.display()))?;
        let mut identity = blake3::Hasher::new();
        identity.update(&sha256.0);
        let remarks = if format == Format::Bundle {
            self.check_bundle(path)?
        } else {
            let mut take = |item: Item| {
                let scenario = item.case.scenario.as_ref().map(|scenario| scenario.hash());
                identity.update(
                    json!([item.case.model, item.case.claims, item.case.tools.hash, scenario])
                        .to_string()
                        .as_bytes(),
                );
                Ok(())
            };
            format
                .read(path, bytes, &self.settings, &mut take)
                .map_err(|error| error.within(path.display()))?
        };
        Ok((
            Source {
                path: path.into(),
                format,
                sha256,
                bytes: len,
                identity: Hash(identity.finalize().into()),
            },
            remarks,
        ))
    }

    fn check_bundle(&self, path: &Path) -> Result<Vec<String>> {
        let found = check_bundle(
            &Bundle::open(path)?,
            &Demands { key: self.key.clone(), ..Demands::default() },
        )?
        .findings;
        match found.problems.first() {
            Some(problem) => Err(Error::damaged(problem).within(path.display())),
            None => Ok(found.notes),
        }
    }
}
