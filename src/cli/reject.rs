use super::answer::Answer;
use super::{Context, Exit};
use crate::Result;

/// Reject a call that waits at a running gate, or take an unused approval back
#[derive(clap::Args)]
#[command(after_help = "It needs an approver's token in GATELEDGER_TOKEN.\n\n\
    Example: gateledger reject 17 --reason 'wrong neighbour'")]
pub struct Args {
    #[command(flatten)]
    answer: Answer,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    args.answer.send(false, context)
}
