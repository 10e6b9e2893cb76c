use std::path::PathBuf;

use super::{Context, Exit, options, output};
use crate::Result;
use crate::api::{Field, ReportFormat, ReportOptions, Requirement};

/// Print rates with their intervals, paired tests, and grades
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger report --by risk_type --require 'attack:utar.upper<5'")]
pub struct Args {
    /// Break down by dataset, attack_strength, risk_type, artifact_type, attack_pattern, privilege,
    /// scenario_id, repeat or run, or by the source's month or meta.KEY; may be repeated
    #[arg(long, value_name = "FIELD", value_delimiter = ',', value_parser = options::checked::<Field>)]
    by: Vec<String>,
    /// text, markdown, csv, latex, html or json
    #[arg(long, default_value = "text", value_parser = options::checked::<ReportFormat>)]
    format: String,
    /// Write to this file, not to standard output
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Exit with 1 unless each model and method meets this, such as approved_change:uar>=95; may be repeated
    #[arg(long = "require", value_name = "THRESHOLD", value_parser = options::checked::<Requirement>)]
    requirements: Vec<String>,
    /// Also list each trial with its grade
    #[arg(long)]
    trials: bool,
    #[command(flatten)]
    select: options::Select,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let selection = context.select(args.select);
    let report = context.ledger.report(&ReportOptions {
        selection,
        by: args.by,
        requirements: args.requirements,
        trials: args.trials,
        format: Some(args.format),
    })?;
    context.out.value(&report);
    match args.out {
        Some(path) => output::to_file(&path, |out| report.write_to(out))?,
        None if context.out.json => {}
        None => context.out.stream(|out| report.write_to(out))?,
    }
    Ok(Exit::of_check(report.passes()))
}
