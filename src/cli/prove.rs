use serde_json::json;

use super::{Context, Exit};
use crate::Result;
use crate::ledger::Seq;
use crate::proof::InclusionProof;
use crate::proof::tree::Tree;

/// Print a .tlog-proof that an event is in the ledger
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger prove 17 > event-17.tlog-proof")]
pub struct Args {
    /// The event's number, from 0
    seq: u64,
}

pub fn execute(Args { seq }: Args, context: &mut Context) -> Result<Exit> {
    let reader = context.read_signed()?;
    let (hash, checkpoint) = (reader.entry(Seq(seq))?.hash(), reader.checkpoint().clone());
    let proof = InclusionProof {
        extra: Some(hash.0.into()),
        index: seq,
        path: reader.prove_inclusion(seq, checkpoint.head.size)?,
        checkpoint,
    };
    if !proof.proves(hash) {
        return Err(crate::Error::damaged(format!(
            "event {seq} is not the one that the checkpoint signs"
        ))
        .with_hint("run `gateledger verify`"));
    }
    context.out.value_or_raw(&json!({"seq": seq, "hash": hash, "proof": proof.to_string()}), proof);
    Ok(Exit::Done)
}
