//! The server leads a process group of its own, so that a signal also reaches
//! what it has started: `npx`, `uv run` and a shell all put the real server in a child.

use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::mpsc::Sender;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::signal::unix::{SignalKind, signal};

use crate::server::mcp::pipes::Event;
use crate::support::http;
use crate::{Error, Result};

pub struct Server {
    process: Child,
    pid: Pid,
}

impl Server {
    /// From here on, a signal that asks us to stop goes to the server and to `events`.
    pub fn start(
        mut command: Command,
        events: Sender<Event>,
    ) -> Result<(Self, ChildStdin, ChildStdout)> {
        let runtime = http::runtime()?;
        let listen = |kind| {
            let _within = runtime.enter();
            signal(kind).map_err(Error::io)
        };
        let mut terminate = listen(SignalKind::terminate())?;
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut hang_up = listen(SignalKind::hangup())?;

        command.process_group(0);
        let (process, input, output) = super::spawn(command)?;
        let pid = Pid::from_child(&process);
        // On a thread of its own, since the proxy's may be waiting for a gate that is away.
        std::thread::spawn(move || {
            let signal = runtime.block_on(async {
                tokio::select! {
                    _ = terminate.recv() => Signal::TERM,
                    _ = interrupt.recv() => Signal::INT,
                    _ = hang_up.recv() => Signal::HUP,
                }
            });
            // The event goes first, so that the server's end is not taken for its own doing.
            let _ = events.send(Event::Signalled);
            send(pid, signal);
        });
        Ok((Self { process, pid }, input, output))
    }

    /// It is not reaped yet, so that no other process can get its number while we may signal it.
    pub fn has_exited(&self) -> Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(self.pid), options).map_err(Error::io)?.is_some())
    }

    pub fn terminate(&self) {
        send(self.pid, Signal::TERM);
    }

    pub fn kill(&self) {
        send(self.pid, Signal::KILL);
    }

    pub fn end(mut self) -> Result<ExitStatus> {
        if !self.has_exited().unwrap_or(false) {
            self.kill();
        }
        self.process.wait().map_err(Error::io)
    }
}

fn send(group: Pid, signal: Signal) {
    // It fails if none of the group is left, which is what the signal was for.
    let _ = kill_process_group(group, signal);
}
