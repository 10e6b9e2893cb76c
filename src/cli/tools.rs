use std::path::PathBuf;

use super::{Context, Exit, options, output};
use crate::support::plural::counted;
use crate::{Error, Result};

/// Start a tool file from the tools that are on record
#[derive(clap::Args)]
#[command(after_help = "Example: gateledger tools draft --out tools.json")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List every recorded tool as high-impact, for a person to lower
    #[command(after_help = "Example: gateledger tools draft --out tools.json")]
    Draft {
        /// Write to this new file, not to standard output
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        select: options::Select,
    },
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let Command::Draft { out, select } = args.command;
    if let Some(path) = out.as_ref().filter(|path| path.exists()) {
        return Err(Error::input("it exists, and may hold someone's edits")
            .within(path.display())
            .with_hint("name a new file"));
    }
    let selection = context.select(select);
    let draft = context.ledger.draft_tools(&selection)?;
    let text = draft.text()?;
    let Some(path) = out else {
        context.out.value_or_raw(&draft, text);
        return Ok(Exit::Done);
    };
    output::to_file(&path, |file| file.write_all(text.as_bytes()).map_err(Error::io))?;
    context.out.value(&draft);
    context.out.line(format_args!(
        "Wrote {} to {}. Each is high-impact until you lower its privilege.",
        counted(draft.tools.len() as u64, "tool"),
        path.display()
    ));
    Ok(Exit::Done)
}
