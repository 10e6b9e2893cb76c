//! How a run begins.

use serde::{Deserialize, Serialize};

use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::support::word::words;

words! {
    /// How a run came to be.
    #[non_exhaustive]
    pub enum RunKind {
        /// By querying a model.
        Run = "run",
        /// From another harness's files.
        Import = "import",
        /// From stored replies.
        Replay = "replay",
        /// From the metadata-stress evaluation.
        Stress = "stress",
        /// From the live gate.
        Serve = "serve",
        /// From the traces that a gate has received. Their calls were observed, and not gated.
        Traces = "traces",
    }
}

impl RunKind {
    /// Whether a gate records in such a run for as long as the ledger lasts, so that it never ends.
    pub(crate) fn is_open_ended(self) -> bool {
        matches!(self, Self::Serve | Self::Traces)
    }
}

/// A run's first event. The same command finds the run again by its `plan`, and resumes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub name: String,
    pub kind: RunKind,
    pub software: String,
    /// A hash of what was asked for, by which the same command finds the run again.
    pub plan: Hash,
    pub sources: Vec<Seq>,
}
