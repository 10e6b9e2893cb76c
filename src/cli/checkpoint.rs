use serde_json::json;

use super::{Context, Exit};
use crate::Result;

/// Print the signed checkpoint, to be kept somewhere else
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger checkpoint > monday.checkpoint")]
pub struct Args {}

pub fn execute(_: Args, context: &mut Context) -> Result<Exit> {
    let reader = context.read_signed()?;
    let checkpoint = reader.checkpoint();
    let mut value = json!(reader.checkpoint().head);
    value["vkey"] = reader.key().to_string().into();
    value["checkpoint"] = checkpoint.to_string().into();
    context.out.value_or_raw(&value, checkpoint);
    Ok(Exit::Done)
}
