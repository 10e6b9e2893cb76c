use serde_json::json;

use super::{Context, Exit};
use crate::Result;
use crate::analyze::report::Table;
use crate::store::{Archive, OpenRun, keys};

/// List the runs
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger runs")]
pub struct Args {}

pub fn execute(_: Args, context: &mut Context) -> Result<Exit> {
    let reader = context.read_all()?;
    let archive = Archive::new(&reader)?;
    let mut values = Vec::new();
    let mut rows = Vec::new();
    for run in archive.runs.values() {
        let trials = match run.end {
            Some((_, trials)) => trials,
            None if run.is_live() => OpenRun::resume_live(&archive, run)?.trials,
            None => reader.count(keys::trials(run.id))?,
        };
        let sources: Vec<String> =
            run.start.sources.iter().map(|source| archive.run_name(*source)).collect();
        let copied_from = archive.origin_of(run)?;
        let finished = run.end.is_some();
        let origin = copied_from
            .as_ref()
            .map(|key| format!("bundle of {}", key.split('+').next().unwrap_or_default()));
        let from = sources.iter().cloned().chain(origin).collect::<Vec<_>>().join(", ");
        let state = if finished {
            "finished"
        } else if run.is_live() {
            "open"
        } else {
            "unfinished"
        };
        rows.push(vec![
            run.id.into(),
            (&run.start.name).into(),
            run.start.kind.into(),
            trials.into(),
            state.into(),
            run.started.into(),
            from.into(),
        ]);
        values.push(json!({
            "id": run.id, "name": run.start.name, "kind": run.start.kind, "trials": trials, "finished": finished,
            "started": run.started.to_string(), "sources": sources, "copied_from": copied_from, "software": run.start.software,
        }));
    }
    context.out.value(&values);
    context.out.table(&Table::new(
        "",
        &["Id", "Name", "Kind", "Trials", "State", "Started", "From"],
        rows,
    ));
    Ok(Exit::Done)
}
