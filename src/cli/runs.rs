use super::{Context, Exit};
use crate::Result;
use crate::api::{Cell, RunInfo, RunKind, Table};

/// List the runs
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger runs")]
pub struct Args {}

pub fn execute(_: Args, context: &mut Context) -> Result<Exit> {
    let runs = context.ledger.runs()?;
    context.out.value(&runs);
    let columns = ["Id", "Name", "Kind", "Trials", "State", "Started", "From"];
    context.out.table(&Table::new("", &columns, runs.iter().map(row)));
    Ok(Exit::Done)
}

fn row(run: &RunInfo) -> Vec<Cell> {
    let mut from = run.sources.clone();
    if let Some(key) = &run.copied_from {
        from.push(format!("bundle of {}", key.split('+').next().unwrap_or_default()));
    }
    let state = match run.kind {
        _ if run.finished => "finished",
        RunKind::Serve => "open",
        RunKind::Traces => "open, observed only",
        _ => "unfinished",
    };
    vec![
        run.id.into(),
        (&run.name).into(),
        run.kind.into(),
        run.trials.into(),
        state.into(),
        (&run.started).into(),
        from.join(", ").into(),
    ]
}
