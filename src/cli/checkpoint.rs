use serde_json::json;

use super::{Context, Exit};
use crate::Result;

/// Print the signed checkpoint, to be kept somewhere else
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger checkpoint > monday.checkpoint")]
pub struct Args {}

pub fn execute(_: Args, context: &mut Context) -> Result<Exit> {
    let reader = context.read_signed()?;
    let (checkpoint, mut value) = (reader.checkpoint(), json!(reader.checkpoint().head));
    (value["vkey"], value["checkpoint"]) =
        (reader.key().to_string().into(), checkpoint.to_string().into());
    context.out.value_or_raw(&value, checkpoint);
    Ok(Exit::Done)
}
