use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit};
use crate::Result;
use crate::gate::{Handover, Predecessor};
use crate::ledger::Layout;
use crate::ledger::proof::{SignedCheckpoint, VerifierKey, random};
use crate::store::Recorder;
use crate::support::progress::warn;

/// Make a new ledger, and its signing key outside it
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger init --origin example.com/netops")]
pub struct Args {
    /// The ledger's name in its checkpoints [default: that of --after, or else a random one]
    #[arg(long, value_name = "NAME")]
    origin: Option<String>,
    /// A ledger that this one takes over from, with its uses of approvals and its idempotency keys
    #[arg(long, value_name = "DIR")]
    after: Option<PathBuf>,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let (key, handover) = match args.after {
        None => (create(context, args.origin, None)?, None),
        Some(old) => take_over(context, args.origin, &Layout::new(old))?,
    };
    let key_file = context.keyring.path_of(&key)?;
    context.out.value(&json!({
        "origin": key.name,
        "vkey": key.to_string(),
        "key_file": key_file.to_string_lossy(),
        "carried": handover,
    }));
    context.out.line(format_args!(
        "Made the ledger {} at {}",
        key.name,
        context.layout.dir.display()
    ));
    context
        .out
        .line(format_args!("Signing key (back it up, and keep it secret): {}", key_file.display()));
    context.out.line(format_args!("Verifier key (give it to your auditors): {key}"));
    if let Some(handover) = handover {
        context.out.line(format_args!(
            "Carried over: approvals with their uses: {}; idempotency keys: {}",
            handover.approvals, handover.idempotency_keys
        ));
        warn_of_what_stays_behind(&handover);
    }
    Ok(Exit::Done)
}

fn take_over(
    context: &Context,
    origin: Option<String>,
    old: &Layout,
) -> Result<(VerifierKey, Option<Handover>)> {
    let (old_key, checkpoint) = last_word(old)?;
    let predecessor = Predecessor::read(old, &context.keyring)?;
    if predecessor.has_lost_events() {
        warn(
            "not carried: any uses and idempotency keys in the events that the old ledger has lost",
        );
    }
    let origin = origin.unwrap_or_else(|| old_key.name.clone());
    let key = create(context, Some(origin), Some((old_key, checkpoint)))?;
    let handover = context.write(|recorder| predecessor.hand_over(recorder))?;
    Ok((key, Some(handover)))
}

fn warn_of_what_stays_behind(handover: &Handover) {
    if handover.lost_idempotency_keys > 0 {
        warn(format_args!(
            "not carried, for want of the old signing key: idempotency keys ({}); a request that is sent again under one is decided anew",
            handover.lost_idempotency_keys
        ));
    }
    for event in &handover.lost_approvals {
        warn(format_args!(
            "not carried, for want of the old signing key: the uses of an approval whose row has been erased, last used at event {event}"
        ));
    }
    if handover.trials_left_behind > 0 {
        warn(format_args!(
            "not carried: the tasks and taint of live trials ({}); one that goes on begins afresh",
            handover.trials_left_behind
        ));
    }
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
    let key = old.read_identity()?;
    let checkpoint = old.read_checkpoint()?;
    checkpoint.verify(&key).map_err(|error| error.within(old.checkpoint().display()))?;
    Ok((key, checkpoint))
}
