use super::{Context, Exit};
use crate::api::name_events;
use crate::{Error, Result};

/// Restore the journal or sled from the other, and keep what was damaged aside
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger repair")]
pub struct Args {}

pub fn execute(_: Args, context: &mut Context) -> Result<Exit> {
    let done = context.ledger.repair()?;
    context.out.value(&done);
    done.actions.iter().for_each(|action| context.out.line(format_args!("Repair: {action}")));
    if !done.lost.is_empty() {
        let lost = done.lost.iter().map(name_events).collect::<Vec<_>>().join(", ");
        return Err(Error::damaged(format!("neither copy has {lost}; the rest can still be read"))
            .with_hint("restore a backup, or go on in a new ledger: `gateledger --ledger NEW init --after OLD`"));
    }
    if done.actions.is_empty() {
        context.out.line("Nothing needed repair");
    }
    Ok(Exit::Done)
}
