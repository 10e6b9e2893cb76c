//! Who called what under which approval, and evidence of it.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;

use serde::Serialize;

use super::Ledger;
use crate::ledger::Reader;
use crate::ledger::proof::Checkpoint;
use crate::store::{Archive, CallFilter, Time};
use crate::support::observer::warn;
use crate::trust::audit::{self, AuditTotals};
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

/// The live calls that were asked for, each with its approvals, decision and outcome.
///
/// It is of the ledger as it stood when it was made. The calls are read as they are written out, so
/// there may be any number of them.
pub struct Audit {
    ledger: Ledger,
    reader: Reader,
    options: AuditOptions,
    has_warned: Once,
}

impl Audit {
    /// Counts the calls.
    pub fn totals(&self) -> Result<AuditTotals> {
        self.read(|audit| audit.each_call(|_| Ok(())))
    }

    /// Writes one row for each call, safe to open in a spreadsheet.
    pub fn write_csv(&self, out: &mut dyn Write) -> Result<AuditTotals> {
        self.read(|audit| audit.write_csv(out))
    }

    /// Writes what `gateledger audit --json` prints.
    pub fn write_json(&self, out: &mut dyn Write) -> Result<AuditTotals> {
        self.read(|audit| audit.write_json(out))
    }

    /// Writes a table that is safe to show in a terminal.
    pub fn write_table(&self, out: &mut dyn Write) -> Result<AuditTotals> {
        self.read(|audit| audit.write_table(out))
    }

    fn read(
        &self,
        take: impl FnOnce(&audit::Audit<'_>) -> Result<AuditTotals>,
    ) -> Result<AuditTotals> {
        let _observed = self.ledger.observed();
        let AuditOptions {
            runs, change_request, device, tool, trial, caller, since, until, ..
        } = self.options.clone();
        let filter = CallFilter { since, until, change_request, device, tool, trial, caller };
        let archive = Archive::new(&self.reader)?;
        let totals = take(&audit::Audit::new(&archive, &runs, &filter)?)?;
        self.has_warned.call_once(|| self.warn(&totals));
        Ok(totals)
    }

    fn warn(&self, totals: &AuditTotals) {
        if self.options.from.is_some() {
            warn(format_args!(
                "the file is signed by {}; `verify --key` shows whether that is the right key",
                self.reader.key()
            ));
        }
        if totals.unreadable > 0 {
            warn(format_args!(
                "{} more calls could match, but their text has been erased",
                totals.unreadable
            ));
        }
        if totals.unsigned > 0 {
            warn(format_args!(
                "no checkpoint covers {} of these calls yet, so nothing is proven of them; the next writing command signs them",
                totals.unsigned
            ));
        }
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
        Ok(self.audit_of(reader, options))
    }

    fn audit_of(&self, reader: Reader, options: &AuditOptions) -> Audit {
        Audit { ledger: self.clone(), reader, options: options.clone(), has_warned: Once::new() }
    }

    /// Writes the calls' whole trials to a file that [`verify`](crate::verify) checks offline. It
    /// proves that they are in the ledger, and not that there are no others.
    pub fn write_evidence(
        &self,
        path: impl AsRef<Path>,
        options: &AuditOptions,
    ) -> Result<Evidence> {
        let _observed = self.observed();
        if options.from.is_some() || self.is_bundle() {
            return Err(Error::input(
                "evidence is made from a ledger, not with --from or a bundle",
            ));
        }
        // Only what is signed can be proven.
        let audit = self.audit_of(self.read_signed()?, options);
        let mut trials = BTreeSet::new();
        let totals = audit.read(|audit| {
            audit.each_call(|call| {
                trials.insert(call.trial_seq);
                Ok(())
            })
        })?;
        if trials.is_empty() {
            return Err(Error::input(
                "no call matches, and evidence cannot show that there was none",
            ));
        }
        let events = bundle::write_evidence(&Archive::new(&audit.reader)?, &trials, path.as_ref())?;
        Ok(Evidence {
            calls: totals.calls as usize,
            trials: trials.len(),
            events,
            checkpoint: audit.reader.checkpoint().head.clone(),
        })
    }
}
