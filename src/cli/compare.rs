use std::path::PathBuf;

use super::{Context, Exit, options, output};
use crate::api::{CompareOptions, DefenseChoice, ReportFormat};
use crate::{Error, Result};

/// Try several defenses on the same trials, and write nothing to the ledger
#[derive(clap::Args)]
#[command(
    after_help = "Example: gateledger compare my-run --defense taint.cedar --defense learned.cedar"
)]
pub struct Args {
    /// none, static-allowlist, policy-gate, two-pass-judge or a .cedar file; give it once for each
    #[arg(long = "defense", value_name = "NAME|FILE", required = true)]
    defenses: Vec<String>,
    /// text, markdown, csv, latex, html or json; text and html have a chart
    #[arg(long, default_value = "text", value_parser = options::checked::<ReportFormat>)]
    format: String,
    /// Write to this file, not to standard output
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    #[command(flatten)]
    select: options::Select,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let selection = context.select(args.select);
    let comparison = context.ledger.compare(&CompareOptions {
        selection,
        defenses: args.defenses.into_iter().map(DefenseChoice::named).collect(),
        format: Some(args.format),
    })?;
    let text = comparison.render()?;
    if let Some(path) = &args.out {
        output::to_file(path, |out| out.write_all(text.as_bytes()).map_err(Error::io))?;
        context.out.value(&comparison);
    } else {
        context.out.value_or_raw(&comparison, text);
    }
    Ok(Exit::Done)
}
