//! The exported tables' columns. A column is only ever added, never renamed or retyped.

mod events;
mod messages;
mod metrics;
mod steps;
mod trials;

use std::borrow::Cow;

use crate::Result;
use crate::ledger::Seq;
use crate::store::{Archive, Run};

pub use self::events::EventRow;
pub use self::messages::MessageRow;
pub use self::metrics::MetricRow;
pub use self::steps::StepRow;
pub use self::trials::TrialRow;

fn text(text: &str) -> Option<Cow<'_, str>> {
    Some(text.into())
}

fn optional(text: &Option<String>) -> Option<Cow<'_, str>> {
    text.as_deref().map(Into::into)
}

/// Where a file's rows come from.
pub struct Origin {
    name: String,
    ledger: String,
    run: Option<String>,
    pub run_id: Option<Seq>,
    /// The key of the ledger that the run was copied from.
    copied_from: Option<String>,
}

impl Origin {
    pub fn of(archive: &Archive<'_>, ledger: &str, run: Option<&Run>) -> Result<Self> {
        Ok(Self {
            name: archive.reader.key().name.clone(),
            ledger: ledger.into(),
            run: run.map(|run| run.start.name.clone()),
            run_id: run.map(|run| run.id),
            copied_from: run.map(|run| archive.origin_of(run)).transpose()?.flatten(),
        })
    }
}
