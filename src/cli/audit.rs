use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit, options};
use crate::store::{Archive, Selection, Time};
use crate::support::progress::warn;
use crate::support::word::words;
use crate::support::{durable, escape};
use crate::trust::audit::{Audit, Query};
use crate::trust::bundle::{Bundle, write_evidence};
use crate::{Error, Result};

words! {
    enum Format {
        Text = "text",
        Csv = "csv",
        Json = "json",
        Evidence = "evidence",
    }
}

/// List live calls with their approvals, decisions and outcomes, or write them as evidence
#[derive(clap::Args)]
#[command(
    after_help = "Example: gateledger audit --change-request CHG0041872 --format evidence --out change.evidence"
)]
pub struct Args {
    /// Live runs, by name or id [default: all]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// Only calls that name this change request, or were held against its approvals
    #[arg(long, value_name = "ID")]
    change_request: Option<String>,
    /// Only calls to this device
    #[arg(long)]
    device: Option<String>,
    /// Only calls of this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only calls of this trial
    #[arg(long, value_name = "NAME")]
    trial: Option<String>,
    /// Only calls with this caller's token
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only calls from this time on (UTC unless it says otherwise)
    #[arg(long, value_name = "TIME", value_parser = options::time)]
    since: Option<Time>,
    /// Only calls before this time
    #[arg(long, value_name = "TIME", value_parser = options::time)]
    until: Option<Time>,
    /// text, csv, json, or evidence: the calls' whole trials in a file that `verify` checks offline
    #[arg(long, default_value = "text")]
    format: Format,
    /// Write to this file
    #[arg(long, value_name = "FILE", required_if_eq("format", "evidence"))]
    out: Option<PathBuf>,
    /// Read this evidence or bundle, and not the ledger
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let Args { runs, change_request, device, tool, trial, caller, since, until, format, out, from } =
        args;
    let selection = Selection { runs, since, until, ..Selection::default() };
    let reader = match (&from, format) {
        (Some(_), Format::Evidence) => {
            return Err(Error::input("evidence is made from a ledger, not with --from"));
        }
        (Some(path), _) => Bundle::open(path)?.reader,
        // Only what is signed can be proven.
        (None, Format::Evidence) => context.read_signed()?,
        (None, _) => context.read_all_caught_up()?,
    };
    let archive = Archive::new(&reader)?;
    let audit =
        Audit::of(&archive, &Query { selection, change_request, device, tool, trial, caller })?;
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
    let summary = format!(
        "{} calls, {} of them let through with no reported outcome",
        audit.calls.len(),
        audit.without_outcome
    );
    let text = match (format, &out) {
        (Format::Evidence, Some(path)) => return evidence(&archive, &audit, path, context),
        (Format::Csv, _) => audit.to_csv()?,
        _ if format == Format::Json || context.out.json => escape::json(&audit)?,
        _ => format!("{}\n{summary}\n", audit.to_table().to_text()),
    };
    match out {
        None => context.out.value_or_raw(&audit, text),
        Some(path) => {
            durable::replace(&path, text.as_bytes())?;
            context.out.value(&audit);
            context.out.line(format_args!("Wrote {}: {summary}", path.display()));
        }
    }
    Ok(Exit::Done)
}

fn evidence(
    archive: &Archive<'_>,
    audit: &Audit,
    path: &std::path::Path,
    context: &mut Context,
) -> Result<Exit> {
    let trials: std::collections::BTreeSet<_> =
        audit.calls.iter().map(|call| call.trial_seq).collect();
    if trials.is_empty() {
        return Err(Error::input("no call matches, and evidence cannot show that there was none"));
    }
    let events = write_evidence(archive, &trials, path)?;
    let calls = audit.calls.len();
    context.out.value(&json!({"calls": calls, "trials": trials.len(), "events": events, "checkpoint": audit.checkpoint}));
    context.out.line(format_args!(
        "Wrote {}: {calls} calls, with the rest of their {} trials",
        path.display(),
        trials.len()
    ));
    context.out.line("It proves that these are in the ledger (inclusion), not that there are no others (completeness)");
    Ok(Exit::Done)
}
