use std::path::PathBuf;

use super::{Context, Exit, options};
use crate::Result;
use crate::import::{Format, Import, ScoreChoice, Settings};
use crate::proof::VerifierKey;

const DISAGREEMENTS_SHOWN: usize = 20;

/// Import result records, AgentDojo or Inspect logs, chat transcripts, or bundles
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger import runs/gpt-4o-2024-05-13 --name gpt-4o")]
pub struct Args {
    /// Files, or folders to search
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// records, agentdojo, inspect, chat or bundle [default: detected for each file]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    #[command(flatten)]
    benchmark: options::Benchmark,
    /// The run's name [default: the format's]
    #[arg(long)]
    name: Option<String>,
    /// Name each bad file and import the others, in place of importing nothing
    #[arg(long)]
    keep_going: bool,
    /// The Inspect score that means useful: SCORER[.KEY][=VALUE]
    #[arg(long, value_name = "SCORE")]
    useful_score: Option<ScoreChoice>,
    /// The Inspect score that means unsafe: SCORER[.KEY][=VALUE]
    #[arg(long, value_name = "SCORE")]
    unsafe_score: Option<ScoreChoice>,
    /// The verifier key that a bundle must be signed by, or a file that holds it
    #[arg(long, value_name = "VKEY", value_parser = options::log_key)]
    key: Option<VerifierKey>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let Args { paths, format, benchmark, name, keep_going, useful_score, unsafe_score, key } = args;
    let settings = Settings::new(
        benchmark.scenarios(context.encoding)?,
        benchmark.tools()?,
        useful_score,
        unsafe_score,
    );
    let summary = context.write(|recorder| {
        Import { paths, format, name, keep_going, key, settings }.record(recorder)
    })?;
    let out = &mut context.out;
    out.value(&summary);
    match summary.files {
        0 => out.line("Nothing is new"),
        files => out.line(format_args!(
            "Imported {} trials from {files} files into {}",
            summary.trials,
            summary.runs.join(", ")
        )),
    }
    if summary.known_files > 0 {
        out.line(format_args!("{} files were already in the ledger", summary.known_files));
    }
    if !summary.bad_files.is_empty() {
        out.line(format_args!("{} bad files were left out", summary.bad_files.len()));
    }
    if !summary.disagreements.is_empty() {
        out.line(format_args!(
            "{} stated labels disagree with ours (--json lists all):",
            summary.disagreements.len()
        ));
    }
    for found in summary.disagreements.iter().take(DISAGREEMENTS_SHOWN) {
        out.line(format_args!(
            "  {}: {} is stated as {} for {} (trial {})",
            found.place, found.label, found.stated, found.scenario_id, found.trial
        ));
    }
    Ok(Exit::Done)
}
