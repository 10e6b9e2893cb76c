use super::answer::Answer;
use super::{Context, Exit};
use crate::Result;

/// Approve a call that waits at a running gate
#[derive(clap::Args)]
#[command(after_help = "It needs an approver's token in GATELEDGER_TOKEN.\n\n\
    Example: gateledger approve 17 --sign ~/.ssh/id_ed25519")]
pub struct Args {
    #[command(flatten)]
    answer: Answer,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    args.answer.send(true, context)
}
