use std::path::PathBuf;

use super::{Context, Exit, give_freed_memory_back_soon};
use crate::Result;
use crate::api::Backup;

/// Copy the ledger and verify the copy; it works while a gate runs, and needs no key
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger backup /backups/ledger-2026-12-01")]
pub struct Args {
    /// A folder that does not exist yet
    #[arg(value_name = "DEST")]
    destination: PathBuf,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    give_freed_memory_back_soon();
    let Backup(done) = context.ledger.backup(&args.destination)?;
    context.out.value(&done);
    for note in &done.notes {
        context.out.line(format_args!("Note: {note}"));
    }
    let path = done.path.display();
    context
        .out
        .line(format_args!("Copied {} events to {path}, and verified the copy", done.events));
    context.out.line("The signing key is not in it; back that up apart");
    Ok(Exit::Done)
}
