//! Where there are no signals, the server is told of the end only by the end of its input.

use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::mpsc::Sender;

use crate::server::mcp::pipes::Event;
use crate::server::signals;
use crate::support::http;
use crate::{Error, Result};

pub struct Server(Child);

impl Server {
    pub fn start(
        command: Command,
        events: Sender<Event>,
    ) -> Result<(Self, ChildStdin, ChildStdout)> {
        let runtime = http::runtime()?;
        std::thread::spawn(move || {
            runtime.block_on(async { signals::interruption().await });
            events.send(Event::Signalled)
        });
        let (process, input, output) = super::spawn(command)?;
        Ok((Self(process), input, output))
    }

    pub fn has_exited(&mut self) -> Result<bool> {
        Ok(self.0.try_wait().map_err(Error::io)?.is_some())
    }

    pub fn terminate(&self) {}

    pub fn kill(&mut self) {
        // It fails if the server has exited already.
        let _ = self.0.kill();
    }

    pub fn end(mut self) -> Result<ExitStatus> {
        self.kill();
        self.0.wait().map_err(Error::io)
    }
}
