use std::path::PathBuf;

use super::{Context, Exit, give_freed_memory_back_soon, options};
use crate::api::{RedactOptions, Redaction, Time};
use crate::support::plural::counted;
use crate::{Error, Result};

/// Erase texts for good; hashes, proofs and scores stand
#[derive(clap::Args)]
#[command(
    after_help = "Example: gateledger redact --text-file secrets.txt --reason 'Password pasted in a ticket'"
)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Args {
    /// Erase every text that holds this string, raw or JSON-escaped; may be repeated
    #[arg(long, value_name = "STRING", group = "what", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    text: Vec<String>,
    /// The same for each line of this file, which keeps secrets out of the shell's history
    #[arg(long, value_name = "FILE", group = "what")]
    text_file: Option<PathBuf>,
    /// Erase all text recorded before this time, but for prompts, tool files, policies and rules
    #[arg(long, value_name = "TIME", group = "what", value_parser = options::time)]
    before: Option<Time>,
    /// Why; it is recorded
    #[arg(long, required_unless_present = "dry_run", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: Option<String>,
    /// Count the texts, and erase nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    give_freed_memory_back_soon();
    let options =
        RedactOptions { strings: args.text, strings_file: args.text_file, before: args.before };
    let Redaction(done) = match args.reason.filter(|_| !args.dry_run) {
        Some(reason) => context.ledger.redact(&options, &reason)?,
        None => context.ledger.plan_redaction(&options)?,
    };
    context.out.value(&done);
    context.out.line(format_args!(
        "{} {}",
        if args.dry_run { "Would erase" } else { "Erased" },
        counted(done.texts, "text")
    ));
    for path in &done.set_aside {
        context.out.line(format_args!("This set-aside copy may still hold the text; delete it when it is no longer evidence: {}", path.display()));
    }
    if done.unreadable_versions > 0 {
        context.out.line(format_args!(
            "{} later versions of the approvals file cannot be read without them; each call keeps the rows that it cites",
            done.unreadable_versions
        ));
    }
    if done.seq.is_some() {
        context.out.line("Exports, bundles and backups made before now still hold the text");
    }
    if let Some(first) = done.recorded_meanwhile.first() {
        return Err(Error::input(format!(
            "meanwhile the gate recorded the string again, in {} from event {first} on",
            counted(done.recorded_meanwhile.len() as u64, "event")
        ))
        .with_hint("remove it at its source, restart the gate if that is its policy or tool file, and redact again"));
    }
    match done.still_in_events.first() {
        None => Ok(Exit::Done),
        Some(first) => Err(Error::input(format!(
            "the string is also in the names or ids of {}, from event {first} on, which the chain covers and which cannot be erased",
            counted(done.still_in_events.len() as u64, "event")
        ))),
    }
}
