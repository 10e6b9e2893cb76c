use serde_json::json;

use super::{Context, Exit};
use crate::Result;

/// Print the signed checkpoint, to be kept somewhere else
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger checkpoint > monday.checkpoint")]
pub struct Args {}

pub fn execute(_: Args, context: &mut Context) -> Result<Exit> {
    let checkpoint = context.ledger.signed_checkpoint()?;
    let mut value = json!(checkpoint.head);
    value["vkey"] = context.ledger.verifier_key()?.into();
    value["checkpoint"] = checkpoint.to_string().into();
    context.out.value_or_raw(&value, checkpoint);
    Ok(Exit::Done)
}
