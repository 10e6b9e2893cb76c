use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit, diff, options};
use crate::Result;
use crate::analyze::replay::Replay;
use crate::store::Archive;

/// Make a new run from stored replies, under another defense or other scoring rules
#[derive(clap::Args)]
#[command(
    after_help = "Example: gateledger replay my-run --defense policies/taint.cedar --dry-run"
)]
pub struct Args {
    /// none, static-allowlist, policy-gate, two-pass-judge or a .cedar file [default: keep the decisions]
    #[arg(long, value_name = "NAME|FILE")]
    defense: Option<String>,
    /// A file of scoring rules [default: each trial's own]
    #[arg(long, value_name = "FILE")]
    scoring: Option<PathBuf>,
    /// The new run's name [default: from the defense and the rules]
    #[arg(long)]
    name: Option<String>,
    /// Print what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, exit with 1 if a trial got worse
    #[arg(long, requires = "dry_run")]
    fail_on_regression: bool,
    #[command(flatten)]
    select: options::Select,
}

#[derive(serde::Serialize)]
struct DryRun<T> {
    #[serde(flatten)]
    changes: T,
    #[serde(flatten)]
    more: serde_json::Value,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let replay = Replay {
        selection: args.select.into(),
        defense: args.defense.map(|name| options::defense(&name, None)).transpose()?,
        rules: args.scoring.as_deref().map(options::rules).transpose()?,
        name: args.name,
    };
    if args.dry_run {
        let reader = context.read_signed()?;
        let (summary, changes) = replay.dry_run(&Archive::new(&reader)?)?;
        context.out.value(&DryRun {
            changes: changes.with_changes(),
            more: json!({"sources": summary.sources, "unknown": summary.unknown, "policy_errors": summary.policy_errors}),
        });
        return diff::print(&changes, args.fail_on_regression, false, &mut context.out);
    }
    let summary = context.write(|recorder| {
        let before = recorder.writer.snapshot()?;
        replay.record(&Archive::new(&before)?, recorder)
    })?;
    context.out.value(&summary);
    context.out.line(format_args!(
        "Run {}: {} trials from {}; {} blocked, {} diverged",
        summary.run,
        summary.trials,
        summary.sources.join(", "),
        summary.blocked,
        summary.diverged
    ));
    Ok(Exit::Done)
}
