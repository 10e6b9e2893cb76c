//! `approve` and `reject`, which differ only in their verdict.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::holds::{self, GateAddress};
use super::{Context, Exit, Output};
use crate::api::wire::AnswerRequest;
use crate::api::{HoldState, HoldStatement};
use crate::{Error, Result};

#[derive(clap::Args)]
pub struct Answer {
    /// The hold's number, as `gateledger holds` lists it
    id: u64,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Sign with this SSH key, by way of ssh-keygen; a .pub file has your ssh-agent sign
    #[arg(long, value_name = "KEYFILE")]
    sign: Option<PathBuf>,
    /// At a terminal, do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    gate: GateAddress,
}

impl Answer {
    pub fn send(self, approves: bool, Context { out, .. }: &mut Context) -> Result<Exit> {
        let gate = self.gate.client()?;
        let hold = holds::fetch(&gate, self.id)?;
        holds::print(&hold, out);
        if approves && !self.yes && !is_confirmed(out)? {
            return Err(Error::input("nothing was approved"));
        }
        let sign = |key: &PathBuf| {
            let erased =
                || Error::input("the held call has been erased, so there is nothing to sign");
            signature(&hold.statement(approves).ok_or_else(erased)?, key)
        };
        // An erased call is rejected with no signature.
        let key = self.sign.as_ref().filter(|_| approves || hold.call.is_some());
        let answer = AnswerRequest { signature: key.map(sign).transpose()?, reason: self.reason };
        let route = format!("v1/holds/{}/{}", self.id, if approves { "approve" } else { "reject" });
        let state: HoldState = gate.post(&route, &answer).map_err(Error::remote)?;
        out.value(&state);
        let approvals = state.answers.iter().filter(|answer| answer.approves).count();
        out.line(format_args!(
            "Hold {} is {}, with {approvals} of {} approvals",
            state.id, state.status, state.quorum
        ));
        Ok(Exit::Done)
    }
}

/// A script has nobody to ask.
fn is_confirmed(out: &mut Output) -> Result<bool> {
    if out.json || !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Ok(true);
    }
    out.raw("Approve this call? [y/N] ");
    out.flush();
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).map_err(Error::io)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// `ssh-keygen` knows passphrases, agents and hardware keys, and we never see the key.
fn signature(statement: &str, key: &Path) -> Result<String> {
    let cannot_run = |cause| Error::io(cause).within("cannot run ssh-keygen");
    let mut signer = Command::new("ssh-keygen")
        .args(["-q", "-Y", "sign", "-n", HoldStatement::NAMESPACE, "-f"])
        .arg(key)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(cannot_run)?;
    let written = signer.stdin.take().expect("it is piped").write_all(statement.as_bytes());
    let output = signer.wait_with_output().map_err(cannot_run)?;
    if !output.status.success() {
        return Err(Error::input("ssh-keygen could not sign with it").within(key.display()));
    }
    written.map_err(cannot_run)?;
    String::from_utf8(output.stdout).map_err(Error::io)
}
