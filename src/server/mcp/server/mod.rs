//! The MCP server's process.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "other.rs")]
mod system;

use std::ffi::OsString;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

pub use self::system::Server;
use crate::{Error, Result};

pub fn command(words: &[OsString]) -> Result<Command> {
    let (program, arguments) =
        words.split_first().ok_or_else(|| Error::input("name the server's command after --"))?;
    let mut command = Command::new(program);
    command.args(arguments);
    // Our token, and where the signing key is.
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().to_uppercase().starts_with("GATELEDGER_") {
            command.env_remove(name);
        }
    }
    Ok(command)
}

fn spawn(mut command: Command) -> Result<(Child, ChildStdin, ChildStdout)> {
    let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut process = started.map_err(|cause| {
        Error::io(cause).within(format_args!("cannot start {}", command.get_program().display()))
    })?;
    let (input, output) = process.stdin.take().zip(process.stdout.take()).expect("both are piped");
    Ok((process, input, output))
}
