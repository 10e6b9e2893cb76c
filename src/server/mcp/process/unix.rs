//! The server leads a process group of its own, so that a signal also reaches
//! what it has started: `npx`, `uv run` and a shell all put the real server in a child.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::server::signals::Stop;
use crate::{Error, Result};

pub struct Process {
    child: Child,
    pid: Pid,
}

/// Passes a signal on from any thread.
pub struct Signaller(Pid);

pub fn spawn(command: &mut Command) -> std::io::Result<Child> {
    command.process_group(0).spawn()
}

impl Process {
    pub fn of(child: Child) -> Self {
        Self { pid: Pid::from_child(&child), child }
    }

    pub fn signaller(&self) -> Signaller {
        Signaller(self.pid)
    }

    /// It is not reaped yet, so that no other process can get its number while we may signal it.
    pub fn has_exited(&mut self) -> Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(self.pid), options).map_err(Error::io)?.is_some())
    }

    pub fn kill(&mut self) {
        send(self.pid, Signal::KILL);
    }

    pub fn end(mut self) -> Result<ExitStatus> {
        if !self.has_exited().unwrap_or(false) {
            self.kill();
        }
        self.child.wait().map_err(Error::io)
    }
}

impl Signaller {
    pub fn send(&self, stop: Stop) {
        let signal = match stop {
            Stop::Terminate => Signal::TERM,
            Stop::Interrupt => Signal::INT,
            Stop::HangUp => Signal::HUP,
        };
        send(self.0, signal);
    }
}

fn send(group: Pid, signal: Signal) {
    // It fails if none of the group is left, which is what the signal was for.
    let _ = kill_process_group(group, signal);
}
