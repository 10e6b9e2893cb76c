use std::ops::ControlFlow;

use super::{Context, Exit, options};
use crate::Result;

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

pub fn execute(args: Args, Context { ledger, out }: &mut Context) -> Result<Exit> {
    ledger.each_event(&args.select.into(), |event| {
        if out.json {
            out.value(&event.to_json(args.texts)?);
        } else {
            out.line(event.to_line());
        }
        Ok(if out.is_closed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(Exit::Done)
}
