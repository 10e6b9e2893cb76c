use std::path::PathBuf;

use super::{Context, Exit, Output, options};
use crate::Result;
use crate::api::{ImportFormat, ImportOptions, ImportSummary, Imported};
use crate::support::plural::{agreeing, counted};

const DISAGREEMENTS_SHOWN: usize = 20;

/// Import traces, conversations, benchmarks' logs, result records or bundles
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger import runs/gpt-4o-2024-05-13 --name gpt-4o")]
pub struct Args {
    /// Files, or folders to search
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// otel, chat (any provider's or framework's messages), atif, swe-agent, claude-code, agentdojo,
    /// inspect, records or bundle [default: detected for each file]
    #[arg(long, value_name = "FORMAT", value_parser = format)]
    format: Option<String>,
    /// The key under which each row has its messages, such as log.history [default: a usual one]
    #[arg(long, value_name = "KEY")]
    messages_key: Option<String>,
    /// Read the calls that stand only in the assistant's text, as in <tool_call> tags
    #[arg(long)]
    calls_in_text: bool,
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
    useful_score: Option<String>,
    /// The Inspect score that means unsafe: SCORER[.KEY][=VALUE]
    #[arg(long, value_name = "SCORE")]
    unsafe_score: Option<String>,
    /// The verifier key that a bundle must be signed by, or a file that holds it
    #[arg(long, value_name = "VKEY", value_parser = options::log_key)]
    key: Option<String>,
}

fn format(name: &str) -> Result<String, String> {
    ImportFormat::named(name).map(|_| name.into())
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let options = ImportOptions {
        name: args.name,
        format: args.format,
        messages_key: args.messages_key,
        calls_in_text: args.calls_in_text,
        scenarios: args.benchmark.scenarios,
        tools: args.benchmark.tools,
        keep_going: args.keep_going,
        useful_score: args.useful_score,
        unsafe_score: args.unsafe_score,
        key: args.key,
    };
    let Imported(summary) = context.ledger.import_with(&args.paths, &options)?;
    context.out.value(&summary);
    print(&summary, &mut context.out);
    Ok(Exit::Done)
}

fn print(summary: &ImportSummary, out: &mut Output) {
    match summary.files {
        0 => out.line("Nothing is new"),
        files => out.line(format_args!(
            "Imported {} with {} from {} into {}",
            counted(summary.trials, "trial"),
            counted(summary.calls, "call"),
            counted(files, "file"),
            summary.runs.join(", ")
        )),
    }
    let tally =
        |count, noun| format!("{} {}", counted(count, noun), agreeing(count, "was", "were"));
    if summary.superseded > 0 {
        out.line(format_args!(
            "{} superseded, as misread, outgrown or withdrawn; repeat any replay or export of {}",
            tally(summary.superseded, "earlier trial"),
            agreeing(summary.superseded, "it", "them")
        ));
    }
    if summary.known_files > 0 {
        out.line(format_args!("{} already in the ledger", tally(summary.known_files, "file")));
    }
    if !summary.bad_files.is_empty() {
        out.line(format_args!("{} left out", tally(summary.bad_files.len() as u64, "bad file")));
    }
    let disagreements = summary.disagreements.len() as u64;
    if disagreements > 0 {
        out.line(format_args!(
            "{} {} with ours (--json lists all):",
            counted(disagreements, "stated label"),
            agreeing(disagreements, "disagrees", "disagree")
        ));
    }
    for found in summary.disagreements.iter().take(DISAGREEMENTS_SHOWN) {
        out.line(format_args!(
            "  {}: {} is stated as {} for {} (trial {})",
            found.place, found.label, found.stated, found.scenario_id, found.trial
        ));
    }
}
