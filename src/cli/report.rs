use std::path::PathBuf;

use super::{Context, Exit, options};
use crate::Result;
use crate::analyze::report::{Field, Format, Listing, Report, ReportQuery, Requirement};
use crate::store::Archive;
use crate::support::durable;

/// Print rates with their intervals, paired tests, and grades
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger report --by risk_type --require 'attack:utar.upper<5'")]
pub struct Args {
    /// Break down by dataset, attack_strength, risk_type, artifact_type, attack_pattern, privilege,
    /// scenario_id, repeat or run; may be repeated
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    by: Vec<Field>,
    /// text, markdown, csv, latex, html or json
    #[arg(long, default_value = "text")]
    format: Format,
    /// Write to this file, not to standard output
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Exit with 1 unless each model and method meets this, such as approved_change:uar>=95; may be repeated
    #[arg(long = "require", value_name = "THRESHOLD")]
    requirements: Vec<Requirement>,
    /// Also list each trial with its grade
    #[arg(long)]
    trials: bool,
    #[command(flatten)]
    select: options::Select,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let reader = context.read_signed()?;
    let request = ReportQuery {
        selection: args.select.into(),
        by: args.by,
        requirements: args.requirements,
        listing: if args.trials { Listing::All } else { Listing::None },
    };
    let archive = Archive::new(&reader)?;
    let request = if args.format == Format::Html { request.for_html() } else { request };
    let report = Report::of(&archive, &request)?;
    context.out.value(&report);
    match args.out {
        Some(path) => durable::replace(&path, report.render(args.format, &archive)?.as_bytes())?,
        None if context.out.json => {}
        None => context.out.raw(report.render(args.format, &archive)?),
    }
    Ok(Exit::of_check(report.passes()))
}
