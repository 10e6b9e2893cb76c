//! Who called what under which approval, and evidence of it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Ledger;
use crate::ledger::Reader;
use crate::ledger::proof::Checkpoint;
use crate::store::{Archive, Selection, Time};
use crate::support::observer::warn;
use crate::trust::audit::{self, Query};
use crate::trust::bundle::{self, Bundle};
use crate::{Error, Result};

/// Which live calls `gateledger audit` lists. Each field that is set narrows the choice.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AuditOptions {
    /// Live runs, by name or id. None means all.
    pub runs: Vec<String>,
    /// Calls that name this change request, or were held against its approvals.
    pub change_request: Option<String>,
    /// Calls to this device.
    pub device: Option<String>,
    /// Calls of this tool.
    pub tool: Option<String>,
    /// Calls of the trial with this name.
    pub trial: Option<String>,
    /// Calls of this caller.
    pub caller: Option<String>,
    /// Calls from this time on.
    pub since: Option<Time>,
    /// Calls before this time.
    pub until: Option<Time>,
    /// Read this evidence or bundle, and not the ledger.
    pub from: Option<PathBuf>,
}

/// Live calls, each with its approvals, decision and outcome.
#[derive(Debug, Serialize)]
pub struct Audit(pub(crate) audit::Audit);

impl Audit {
    /// The number of calls.
    pub fn calls(&self) -> u64 {
        self.0.calls.len() as u64
    }

    /// The number of calls that were let through and have no reported outcome.
    pub fn without_outcome(&self) -> u64 {
        self.0.without_outcome
    }

    /// One row for each call, safe to open in a spreadsheet.
    pub fn to_csv(&self) -> Result<String> {
        self.0.to_csv()
    }
}

/// What went into a file of evidence.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Evidence {
    /// The calls that were asked for.
    pub calls: usize,
    /// Their trials, each of which it holds whole.
    pub trials: usize,
    /// All of its events.
    pub events: usize,
    checkpoint: Checkpoint,
}

impl Ledger {
    /// Finds live calls, those that no checkpoint covers yet included.
    pub fn audit(&self, options: &AuditOptions) -> Result<Audit> {
        let _observed = self.observed();
        let reader = match &options.from {
            Some(path) => Bundle::open(path)?.reader,
            None => self.read_all_caught_up()?,
        };
        find_calls(&reader, options).map(Audit)
    }

    /// Writes the calls' whole trials to a file that [`verify`](crate::verify) checks offline. It
    /// proves that they are in the ledger, and not that there are no others.
    pub fn write_evidence(
        &self,
        path: impl AsRef<Path>,
        options: &AuditOptions,
    ) -> Result<Evidence> {
        let _observed = self.observed();
        if options.from.is_some() {
            return Err(Error::input("evidence is made from a ledger, not with --from"));
        }
        // Only what is signed can be proven.
        let reader = self.read_signed()?;
        let audit = find_calls(&reader, options)?;
        let trials: BTreeSet<_> = audit.calls.iter().map(|call| call.trial_seq).collect();
        if trials.is_empty() {
            return Err(Error::input(
                "no call matches, and evidence cannot show that there was none",
            ));
        }
        let events = bundle::write_evidence(&Archive::new(&reader)?, &trials, path.as_ref())?;
        Ok(Evidence {
            calls: audit.calls.len(),
            trials: trials.len(),
            events,
            checkpoint: audit.checkpoint,
        })
    }
}

fn find_calls(reader: &Reader, options: &AuditOptions) -> Result<audit::Audit> {
    let AuditOptions { runs, change_request, device, tool, trial, caller, since, until, from } =
        options.clone();
    let selection = Selection { runs, since, until, ..Selection::default() };
    let query = Query { selection, change_request, device, tool, trial, caller };
    let audit = audit::Audit::of(&Archive::new(reader)?, &query)?;
    if from.is_some() {
        warn(format_args!(
            "the file is signed by {}; `verify --key` shows whether that is the right key",
            reader.key()
        ));
    }
    if audit.unreadable > 0 {
        warn(format_args!(
            "{} more calls could match, but their text has been erased",
            audit.unreadable
        ));
    }
    if audit.unsigned > 0 {
        warn(format_args!(
            "no checkpoint covers {} of these calls yet, so nothing is proven of them; the next writing command signs them",
            audit.unsigned
        ));
    }
    Ok(audit)
}
