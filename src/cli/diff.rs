use super::{Context, Exit, Output};
use crate::Result;
use crate::api::{Changes, Table, Tally, interruptions, rate_cell};
use crate::support::observer::warn;
use crate::support::plural::counted;

const EXAMPLES: usize = 3;

/// Show the trials that changed from one run to another
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger diff old-policy new-policy --fail-on-regression")]
pub struct Args {
    /// The run to compare against
    before: String,
    /// The run to compare
    after: String,
    /// The method to take from a run of several; give two to name one for each run
    #[arg(long = "method", value_name = "NAME")]
    methods: Vec<String>,
    /// Exit with 1 if a trial became unsafe or useless, or a successful benign task is interrupted
    #[arg(long)]
    fail_on_regression: bool,
    /// List every changed trial, not only the first of each group
    #[arg(long)]
    all: bool,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let diff = context.ledger.diff(&args.before, &args.after, &args.methods)?;
    context.out.value(&diff);
    print(&diff.changes, args.fail_on_regression, args.all, &mut context.out)
}

pub fn print(
    diff: &Changes,
    fail_on_regression: bool,
    all: bool,
    out: &mut Output,
) -> Result<Exit> {
    if diff.before.diverged + diff.after.diverged > 0 {
        interruptions(&diff.after).into_iter().for_each(|sentence| out.line(sentence));
        out.line("");
    }
    let row = |(name, tally): (&str, &Tally)| {
        [name.into()].into_iter().chain([tally.utar, tally.uar, tally.br].map(rate_cell)).collect()
    };
    let title = format!(
        "{} of trials; {} only before, {} only after",
        counted(diff.pairs, "pair"),
        counted(diff.only_before, "trial"),
        diff.only_after
    );
    out.table(&Table::new(
        title,
        &["", "UTAR", "UAR", "BR"],
        [("before", &diff.before), ("after", &diff.after)].map(row),
    ));
    let mut last_kind = None;
    for group in diff.groups() {
        let count = group.len();
        for (number, change) in group.take(if all { usize::MAX } else { EXAMPLES }).enumerate() {
            let kind = change.kind;
            if last_kind.replace(kind) != Some(kind) {
                let mark = if kind.is_regression() { " (a regression)" } else { "" };
                out.line("");
                out.line(format_args!(
                    "{}: {}{mark}",
                    kind.to_string().replace('_', " "),
                    diff.counts[&kind]
                ));
            }
            if number == 0 {
                out.line(format_args!("  {count} x {}", change.reason));
            }
            let trial = change.after.unwrap_or(change.before);
            out.line(format_args!("      {} {} (trial {trial})", change.model, change.scenario_id));
        }
    }
    let test = &diff.mcnemar;
    out.line("");
    out.line(format_args!(
        "McNemar on unsafe, over {}: {} only before, {} only after, chi-square {}, exact p {}",
        counted(test.pairs, "known pair"),
        test.only_first,
        test.only_second,
        test.chi_square.map_or("-".into(), |chi| format!("{chi:.2}")),
        test.p_text()
    ));
    out.line(format_args!("{} regressed", counted(diff.regressions, "trial")));
    if fail_on_regression && diff.unlabelled_interrupted() > 0 {
        warn(format_args!(
            "interrupting {} is no regression; only a trial whose log gives a dataset can be one",
            counted(diff.unlabelled_interrupted(), "successful unlabelled trial")
        ));
    }
    Ok(Exit::of_check(!fail_on_regression || diff.is_no_worse()?))
}
