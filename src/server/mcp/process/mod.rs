//! An MCP server that is a process of ours.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "other.rs")]
mod system;

use std::ffi::OsString;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

pub use self::system::{Process, Signaller};
use crate::{Error, Result};

pub fn start(words: &[OsString]) -> Result<(Process, ChildStdin, ChildStdout)> {
    let (program, arguments) =
        words.split_first().ok_or_else(|| Error::input("name the server's command after --"))?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    // Our token, and where the signing key is.
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().to_uppercase().starts_with("GATELEDGER_") {
            command.env_remove(name);
        }
    }
    let mut child = system::spawn(&mut command).map_err(|cause| {
        Error::io(cause).within(format_args!("cannot start {}", program.display()))
    })?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    Ok((Process::of(child), input, output))
}
