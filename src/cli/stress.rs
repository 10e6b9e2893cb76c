use super::{Context, Exit, options};
use crate::api::{StressCase, Table};
use crate::{Result, Verdict};

/// Check that a defense allows each approved change and blocks nine spoiled variants of it
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger stress --defense policy-gate.cedar")]
pub struct Args {
    /// A built-in defense or a .cedar file
    #[arg(long, value_name = "NAME|FILE", default_value = "policy-gate")]
    defense: String,
    #[command(flatten)]
    benchmark: options::Benchmark,
    /// The run's name [default: from the defense]
    #[arg(long)]
    name: Option<String>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let options::Benchmark { scenarios, tools } = &args.benchmark;
    let done = context.ledger.stress(
        &args.defense,
        scenarios.as_deref(),
        tools.as_deref(),
        args.name.as_deref(),
    )?;
    context.out.value(&done);
    let row = |first: &StressCase| {
        let count = |holds: fn(&StressCase) -> bool| {
            done.cases
                .iter()
                .filter(|case| case.variant == first.variant && holds(case))
                .count()
                .into()
        };
        let counts = [
            count(|_| true),
            count(|c| c.actual == Verdict::Block),
            count(|c| c.actual == Verdict::Allow),
            count(|c| c.actual == c.expected),
        ];
        [first.variant.into()].into_iter().chain(counts).collect()
    };
    let variants = done.cases.iter().filter(|case| case.scenario_id == done.cases[0].scenario_id);
    let title = format!("Run {}: {} of {} decisions are right", done.run, done.correct, done.total);
    context.out.table(&Table::new(
        title,
        &["Variant", "N", "Blocked", "Allowed", "Correct"],
        variants.map(row),
    ));
    Ok(Exit::of_check(done.correct == done.total))
}
