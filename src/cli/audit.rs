use std::io::Write;
use std::path::{Path, PathBuf};

use super::{Context, Exit, options, output};
use crate::api::{AuditOptions, AuditTotals, Time};
use crate::support::word::words;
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
    let options =
        AuditOptions { runs, change_request, device, tool, trial, caller, since, until, from };
    if let (Format::Evidence, Some(path)) = (format, &out) {
        return evidence(&options, path, context);
    }
    let audit = context.ledger.audit(&options)?;
    let is_json = context.out.json;
    let write = |out: &mut dyn Write| match format {
        Format::Csv => audit.write_csv(out),
        _ if format == Format::Json || is_json => audit.write_json(out),
        _ => {
            let totals = audit.write_table(out)?;
            writeln!(out, "\n{}", summary(&totals)).map_err(Error::io).map(|()| totals)
        }
    };
    if let Some(path) = &out {
        let totals = output::to_file(path, write)?;
        context.out.line(format_args!("Wrote {}: {}", path.display(), summary(&totals)));
    }
    if is_json {
        context.out.stream(|out| audit.write_json(out).map(drop))?;
    } else if out.is_none() {
        context.out.stream(|out| write(out).map(drop))?;
    }
    Ok(Exit::Done)
}

fn summary(totals: &AuditTotals) -> String {
    let AuditTotals { calls, without_outcome, .. } = totals;
    format!("{calls} calls, {without_outcome} of them let through with no reported outcome")
}

fn evidence(options: &AuditOptions, path: &Path, context: &mut Context) -> Result<Exit> {
    let evidence = context.ledger.write_evidence(path, options)?;
    context.out.value(&evidence);
    context.out.line(format_args!(
        "Wrote {}: {} calls, with the rest of their {} trials",
        path.display(),
        evidence.calls,
        evidence.trials
    ));
    context.out.line("It proves that these are in the ledger (inclusion), not that there are no others (completeness)");
    Ok(Exit::Done)
}
