use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit, export, options};
use crate::Result;
use crate::api::{
    DefenseChoice, ExportOptions, Ledger, Reference, ReplayOptions, ReportOptions, RunInfo,
    Selection,
};
use crate::support::durable;

/// The recording's other model makes next to no calls, so a replay of it would show nothing.
const MODEL: &str = "smollm2:1.7b";
const DEFENSES: [&str; 3] = ["none", "static-allowlist", "policy-gate"];
const NEXT: &str = "
This small model rewrites every approved patch, so the gate rightly blocks those changes too.

Try next:
  gateledger show strong-004                  one trial, from its task to its score
  gateledger diff demo-none demo-policy-gate  what the gate changed, and why
  gateledger report --by attack_pattern       all seven methods, broken down
  gateledger stress                           the gate on approved changes, and on spoiled approvals
  gateledger verify --recompute               check every hash, decision and score
";

/// Verify the embedded recording of real models, replay it under three defenses, and export it
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger demo")]
pub struct Args {
    /// The folder for the Parquet tables and the HTML report
    #[arg(long, value_name = "DIR", default_value = "exports")]
    out: PathBuf,
}

pub fn execute(args: Args, Context { ledger, out }: &mut Context) -> Result<Exit> {
    let Reference { verification, runs } = ledger.load_reference()?;
    let recomputed = verification.0.recomputed.as_ref().map_or(0, |trials| trials.recomputed);
    out.line(format_args!(
        "Verified the reference recording: {} signed events, and {recomputed} trials recomputed from their replies",
        verification.0.events
    ));

    let replays = DEFENSES
        .iter()
        .map(|defense| replay(ledger, &runs, defense))
        .collect::<Result<Vec<_>>>()?;
    out.line(format_args!(
        "Loaded it into {}, and replayed {MODEL} under {} with no model call",
        ledger.dir().display(),
        DEFENSES.join(", ")
    ));
    let selection = Selection::of_runs(&replays);
    let report = ledger.report(&ReportOptions { selection, ..ReportOptions::default() })?;
    if !out.json {
        out.raw(format_args!("\n{}\n", report.render()?));
    }

    let selection = Selection::of_runs(runs.iter().chain(&replays));
    let options = ExportOptions { selection: selection.clone(), s3: options::s3_variables() };
    let exported = ledger.export(&args.out, &options)?;
    out.line(export::summary(&exported, &args.out));
    let page = args.out.join("report.html");
    let options =
        ReportOptions { selection, format: Some("html".into()), ..ReportOptions::default() };
    durable::replace(&page, ledger.report(&options)?.render()?.as_bytes())?;
    out.line(format_args!("Wrote the report to {}; open it in a browser", page.display()));
    out.value_or_raw(
        &json!({"verified": verification, "report": report, "export": exported}),
        NEXT,
    );
    Ok(Exit::Done)
}

/// Replays the recording under a defense, unless an earlier demo has, and gives the run's name.
fn replay(ledger: &Ledger, recorded: &[String], defense: &str) -> Result<String> {
    let runs = ledger.runs()?;
    let base = format!("demo-{defense}");
    let is_of_recording = |run: &&RunInfo| {
        run.name.starts_with(&base) && run.sources.iter().any(|source| recorded.contains(source))
    };
    let name = match runs.iter().find(is_of_recording) {
        Some(earlier) if earlier.finished => return Ok(earlier.name.clone()),
        Some(unfinished) => unfinished.name.clone(),
        None => {
            let mut names = [base.clone()].into_iter().chain((2..).map(|n| format!("{base}-{n}")));
            names.find(|name| runs.iter().all(|run| run.name != *name)).unwrap_or_default()
        }
    };
    let selection = Selection {
        model: Some(MODEL.into()),
        methods: vec!["naive".into()],
        ..Selection::of_runs(recorded)
    };
    let defense = Some(DefenseChoice::named(defense));
    let replayed = ledger.replay_with(&ReplayOptions {
        selection,
        defense,
        scoring: None,
        name: Some(name),
    })?;
    Ok(replayed.run().into())
}
