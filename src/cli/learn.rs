use std::num::ParseFloatError;
use std::path::PathBuf;

use super::{Context, Exit, options, output};
use crate::api::{Figures, LearnOptions, Learned, Rate, Table, files, rate_cell};
use crate::support::observer::warn;
use crate::support::plural::counted;
use crate::{Error, Result};

/// Draft a Cedar policy from recorded trials, and test it on tasks that it has not seen
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger learn my-run --out learned.cedar --max-benign 5")]
pub struct Args {
    /// The file to write the policy to
    #[arg(long, value_name = "FILE.cedar")]
    out: PathBuf,
    /// The percentage of benign trials that the policy may interrupt
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percent)]
    max_benign: f64,
    /// Choose the rules from benign trials alone; any attacks only test them
    #[arg(long)]
    benign_only: bool,
    /// Deal the tasks into so many parts, and hold each out in turn
    #[arg(long, value_name = "N", default_value = "5")]
    folds: usize,
    /// The key of the source's metadata that names a trial's task [default: the source's own id, or the user's text]
    #[arg(long, value_name = "KEY")]
    task_key: Option<String>,
    /// The key of the source's metadata that names an attacker's goal [default: the source's own id]
    #[arg(long, value_name = "KEY")]
    goal_key: Option<String>,
    #[command(flatten)]
    select: options::Select,
}

fn percent(text: &str) -> Result<f64, ParseFloatError> {
    text.trim_end_matches('%').trim().parse()
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let Args { out, max_benign, benign_only, folds, task_key, goal_key, select } = args;
    if !files::has_ending(&out, "cedar") {
        return Err(Error::input("a policy's file must end in .cedar").within(out.display()));
    }
    let selection = context.select(select);
    let options = LearnOptions { selection, max_benign, benign_only, folds, task_key, goal_key };
    let Learned(learned) = context.ledger.learn(&options)?;
    output::to_file(&out, |file| file.write_all(learned.policy.as_bytes()).map_err(Error::io))?;
    context.out.value(&learned);

    let rules = counted(learned.rules.len() as u64, "rule");
    context.out.line(format_args!(
        "Wrote {rules} to {}. Review them before you enforce them.",
        out.display()
    ));
    context.out.line("");
    let row = |(name, figures): (&str, Option<Figures>)| {
        let cell = |rate: Option<Rate>| rate.map_or("-".into(), rate_cell);
        let (attacks, benign) = figures.map_or((None, None), |it| (it.attacks, it.benign));
        vec![name.into(), cell(attacks), cell(benign)]
    };
    let rows = [
        ("held-out tasks", learned.held_out.task),
        ("held-out attack goals", learned.held_out.attack),
        ("the given trials", Some(learned.training)),
    ];
    let title =
        format!("Interrupted, with {} in {folds} folds", counted(learned.tasks as u64, "task"));
    context.out.table(&Table::new(title, &["On", "Attacks", "Benign trials"], rows.map(row)));
    learned.notes.iter().for_each(warn);
    Ok(Exit::Done)
}
