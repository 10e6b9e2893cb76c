//! What an import did.

use serde::Serialize;

use crate::ledger::Seq;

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
