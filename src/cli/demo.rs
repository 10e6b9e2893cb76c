use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit, export, init};
use crate::analyze::replay::Replay;
use crate::analyze::report::{Format, Report, ReportQuery};
use crate::ledger::proof::Hash;
use crate::policy::defense::NamedDefense;
use crate::store::{Archive, Recorder, Selection};
use crate::support::durable;
use crate::trust::bundle::{self, Bundle};
use crate::trust::verify::{VerifyOptions, check_bundle};
use crate::{Error, Result};

const REFERENCE: &[u8] = include_bytes!("../../ledger/reference/reference.bundle");
const REFERENCE_KEY: &str = include_str!("../../ledger/reference/reference.vkey");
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

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let reference = Bundle::from_bytes(REFERENCE)?;
    let verified = check_bundle(
        &reference,
        &VerifyOptions {
            key: Some(REFERENCE_KEY.parse()?),
            recompute: true,
            ..VerifyOptions::default()
        },
    )?;
    if let Some(problem) = verified.findings.problems.first() {
        return Err(Error::damaged(problem).within("the embedded recording"));
    }
    let recomputed = verified.recomputed.as_ref().map_or(0, |trials| trials.recomputed);
    context.out.line(format_args!("Verified the reference recording: {} signed events, and {recomputed} trials recomputed from their replies", verified.events));

    if !context.layout.exists() {
        init::create(context, None, None)?;
    }
    let (recorded, replays) = context.write(|recorder| record(recorder, &reference))?;
    let everything = Selection::of_runs(recorded.iter().chain(&replays));
    let selection = Selection::of_runs(replays);
    context.out.line(format_args!(
        "Loaded it into {}, and replayed {MODEL} under {} with no model call",
        context.layout.dir.display(),
        DEFENSES.join(", ")
    ));
    let reader = context.read_signed()?;
    let request = ReportQuery { selection, ..ReportQuery::default() };
    let archive = Archive::new(&reader)?;
    let report = Report::of(&archive, &request)?;
    if !context.out.json {
        context.out.raw(format_args!("\n{}\n", report.render(Format::Text, &archive)?));
    }
    let exported = export::write(context, &everything, &args.out)?;
    let page = args.out.join("report.html");
    durable::replace(
        &page,
        Report::of(&archive, &ReportQuery { selection: everything, ..request }.for_html())?
            .render(Format::Html, &archive)?
            .as_bytes(),
    )?;
    context.out.line(format_args!("Wrote the report to {}; open it in a browser", page.display()));
    context
        .out
        .value_or_raw(&json!({"verified": verified, "report": report, "export": exported}), NEXT);
    Ok(Exit::Done)
}

/// Gives the names of the recorded runs and of the replays. What an earlier demo recorded is not recorded again.
fn record(recorder: &mut Recorder, reference: &Bundle) -> Result<(Vec<String>, Vec<String>)> {
    let runs = bundle::import(recorder, reference, Hash::sha256(REFERENCE), None)?.runs;
    let mut names = Vec::new();
    for defense in DEFENSES {
        let reader = recorder.writer.snapshot()?;
        let base = format!("demo-{defense}");
        let archive = Archive::new(&reader)?;
        let of_reference = |run: &&crate::store::Run| {
            run.end.is_some()
                && run.start.sources.iter().any(|id| runs.contains(&archive.run_name(*id)))
        };
        names.push(
            match archive
                .runs
                .values()
                .filter(of_reference)
                .find(|run| run.start.name.starts_with(&base))
            {
                Some(earlier) => earlier.start.name.clone(),
                None => {
                    let selection = Selection {
                        model: Some(MODEL.into()),
                        methods: vec!["naive".into()],
                        ..Selection::of_runs(&runs)
                    };
                    let replay = Replay {
                        selection,
                        defense: Some(NamedDefense::built_in(defense)?),
                        rules: None,
                        name: Some(archive.free_name(&base)),
                    };
                    replay.record(&archive, recorder)?.run
                }
            },
        );
    }
    Ok((runs, names))
}
