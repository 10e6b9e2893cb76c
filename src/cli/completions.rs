use clap::CommandFactory;

use super::{Cli, Context, Exit};
use crate::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example: source <(gateledger completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn execute(args: Args, context: &mut Context) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gateledger", &mut script);
    let script = String::from_utf8_lossy(&script);
    context.out.value_or_raw(&script, &script);
    Ok(Exit::Done)
}
