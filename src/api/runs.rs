//! The list of a ledger's runs.

use serde::Serialize;

use super::Ledger;
use crate::Result;
use crate::store::{Archive, OpenRun, Run, RunKind, keys};

/// A run, as `gateledger runs` lists it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunInfo {
    /// The number of its first event.
    pub id: u64,
    /// No other run of the ledger has it.
    pub name: String,
    /// How it came to be.
    pub kind: RunKind,
    /// The number of its trials so far.
    pub trials: u64,
    /// A run of live calls or of received traces never is.
    pub finished: bool,
    /// When it began, in RFC 3339.
    pub started: String,
    /// For a replay, the runs that it replayed.
    pub sources: Vec<String>,
    /// The verifier key of the ledger that it was copied from.
    pub copied_from: Option<String>,
    /// The program that began it, with its version.
    pub software: String,
}

impl Ledger {
    /// The runs, oldest first.
    pub fn runs(&self) -> Result<Vec<RunInfo>> {
        let _observed = self.observed();
        let reader = self.read_all()?;
        let archive = Archive::new(&reader)?;
        archive.runs.values().map(|run| describe(&archive, run)).collect()
    }
}

fn describe(archive: &Archive<'_>, run: &Run) -> Result<RunInfo> {
    let trials = match run.end {
        Some((_, trials)) => trials,
        None if run.start.kind.is_open_ended() => OpenRun::resume_live(archive, run)?.trials,
        None => archive.reader.count(keys::trials(run.id))?,
    };
    Ok(RunInfo {
        id: run.id.0,
        name: run.start.name.clone(),
        kind: run.start.kind,
        trials,
        finished: run.end.is_some(),
        started: run.started.to_string(),
        sources: run.start.sources.iter().map(|source| archive.run_name(*source)).collect(),
        copied_from: archive.origin_of(run)?,
        software: run.start.software.clone(),
    })
}
