use serde_json::json;

use super::{Context, Exit};
use crate::Result;
use crate::api::Seq;

/// Print a .tlog-proof that an event is in the ledger
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger prove 17 > event-17.tlog-proof")]
pub struct Args {
    /// The event's number, from 0
    seq: u64,
}

pub fn execute(Args { seq }: Args, context: &mut Context) -> Result<Exit> {
    let (proof, hash) = context.ledger.proof_and_hash(Seq(seq))?;
    context.out.value_or_raw(&json!({"seq": seq, "hash": hash, "proof": proof.to_string()}), proof);
    Ok(Exit::Done)
}
