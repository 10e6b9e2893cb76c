use serde_json::{Value, json};

use super::{Context, Exit, options};
use crate::Result;
use crate::store::{Archive, Body, Selection, Stored};

/// List events
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger --json log my-run --method policy-gate --texts")]
pub struct Args {
    /// With --json, include each event's texts
    #[arg(long)]
    texts: bool,
    #[command(flatten)]
    select: options::Select,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let reader = context.read_all()?;
    let mut any = false;
    let archive = Archive::new(&reader)?;
    for stored in archive.events(&args.select.into())? {
        let stored = stored?;
        let Stored { entry, event } = &stored;
        let run = event.run().map(|run| archive.run_name(run));
        let signed = entry.seq().0 < reader.checkpoint().head.size;
        if context.out.json {
            let mut value = json!({
                "seq": entry.seq(), "hash": entry.hash(), "previous": entry.previous_hash(), "time": event.time.to_string(),
                "kind": event.body.kind(), "run": run, "index": event.place.map(|place| place.index), "signed": signed,
                "copy_of": event.copy_of, "data": data(&event.body),
            });
            if args.texts {
                value["texts"] = entry
                    .texts()?
                    .iter()
                    .map(|text| {
                        text.content()
                            .map_or_else(|why| json!({"absent": why.to_string()}), Value::from)
                    })
                    .collect();
            }
            context.out.value(&value);
        } else {
            let run = run.unwrap_or_else(|| "-".into());
            let mark = if signed { "" } else { " (unsigned)" };
            context.out.line(format_args!(
                "{:>6} {} {} {:<13} {run} {}{mark}",
                entry.seq(),
                entry.hash().short(),
                event.time,
                event.body.kind(),
                gist(&event.body)
            ));
        }
        any = true;
        if context.out.is_closed() {
            break;
        }
    }
    if any { Ok(Exit::Done) } else { Err(Selection::nothing_matches()) }
}

fn data(body: &Body) -> Value {
    match body {
        Body::BundleImport { key, sha256, skeleton } => {
            json!({"key": key, "sha256": sha256, "skeleton": crate::ledger::proof::to_base64(skeleton)})
        }
        body => json!(body)[body.kind()].take(),
    }
}

fn gist(body: &Body) -> String {
    match body {
        Body::Genesis { key, .. } | Body::BundleImport { key, .. } => key.clone(),
        Body::Document(document) => format!("{} {}", document.kind, document.name),
        Body::RunStart(start) => start.kind.to_string(),
        Body::RunEnd { trials, .. } => format!("{trials} trials"),
        Body::Reply(reply) | Body::Verdict(reply) => {
            format!("{} prompt {}", reply.model, reply.key.prompt_hash.short())
        }
        Body::Request(request) => format!("step {} from {}", request.step, request.caller),
        Body::Outcome { step, status, .. } => format!("step {step} {status}"),
        Body::Message { sender, method, .. } => format!("{method} from the {sender}"),
        Body::KeptSummary { request } => format!("of event {request}"),
        Body::Handover { events, .. } => format!("{events} events follow"),
        Body::CarriedUses { uses, .. } => format!("{uses} uses"),
        Body::CarriedAnswer(carried) => {
            format!("{} at event {}", carried.verdict, carried.decision)
        }
        Body::Trial(trial) | Body::LiveTrial { trial, .. } => {
            format!("{} {} {}", trial.subject.scenario_id, trial.model, trial.method())
        }
        Body::Proposal { tool, .. } | Body::Fallback { tool, .. } => tool.clone(),
        Body::Decision(decision) => decision
            .reasons
            .iter()
            .fold(decision.verdict.to_string(), |all, reason| format!("{all} {reason}")),
        Body::FinalAction { action, call, .. } => {
            call.as_ref().map_or_else(|| action.to_string(), |(tool, _)| tool.clone())
        }
        Body::Score { score, .. } => crate::analyze::report::grade_of(score).0.into(),
        Body::SourceFile { format, sha256, .. } => format!("{format} sha256 {sha256}"),
        Body::StressCase(case) => {
            format!("{}: expected {}, got {}", case.variant, case.expected, case.actual)
        }
        Body::SetAside { name } => name.clone(),
        Body::Repair { actions } => actions.join("; "),
        Body::Redaction { targets } => format!("{} places", targets.len()),
        Body::Publication { runs, .. } => format!("{} runs", runs.len()),
    }
}
