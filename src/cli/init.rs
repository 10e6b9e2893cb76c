use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit};
use crate::Result;
use crate::event::Recorder;
use crate::ledger::Layout;
use crate::proof::{SignedCheckpoint, VerifierKey, random};

/// Make a new ledger, and its signing key outside it
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger init --origin example.com/netops")]
pub struct Args {
    /// The ledger's name in its checkpoints [default: a random one]
    #[arg(long, value_name = "NAME")]
    origin: Option<String>,
    /// A ledger that this one takes over from; the first event names its key and checkpoint
    #[arg(long, value_name = "DIR")]
    after: Option<PathBuf>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let after = args.after.map(|dir| last_word(&Layout::new(dir))).transpose()?;
    let key = create(context, args.origin, after)?;
    let key_file = context.keyring.path_of(&key)?;
    context.out.value(&json!({"origin": key.name, "vkey": key.to_string(), "key_file": key_file.to_string_lossy()}));
    context.out.line(format_args!(
        "Made the ledger {} at {}",
        key.name,
        context.layout.dir.display()
    ));
    context
        .out
        .line(format_args!("Signing key (back it up, and keep it secret): {}", key_file.display()));
    context.out.line(format_args!("Verifier key (give it to your auditors): {key}"));
    Ok(Exit::Done)
}

pub fn create(
    context: &Context,
    origin: Option<String>,
    after: Option<(VerifierKey, SignedCheckpoint)>,
) -> Result<VerifierKey> {
    let random_origin = format!("gateledger.invalid/{}", hex::encode(random::<6>()?));
    Recorder::create(&context.layout, &context.keyring, &origin.unwrap_or(random_origin), after)
}

fn last_word(old: &Layout) -> Result<(VerifierKey, SignedCheckpoint)> {
    let (key, checkpoint) = (old.read_identity()?, old.read_checkpoint()?);
    checkpoint.verify(&key).map_err(|error| error.within(old.checkpoint().display()))?;
    Ok((key, checkpoint))
}
