//! Where there are no signals, the server is told of the end only by the end of its input.

use std::process::{Child, Command, ExitStatus};

use crate::server::signals::Stop;
use crate::{Error, Result};

pub struct Process(Child);

pub struct Signaller;

pub fn spawn(command: &mut Command) -> std::io::Result<Child> {
    command.spawn()
}

impl Process {
    pub fn of(child: Child) -> Self {
        Self(child)
    }

    pub fn signaller(&self) -> Signaller {
        Signaller
    }

    pub fn has_exited(&mut self) -> Result<bool> {
        Ok(self.0.try_wait().map_err(Error::io)?.is_some())
    }

    pub fn kill(&mut self) {
        // It fails if the server has exited already.
        let _ = self.0.kill();
    }

    pub fn end(mut self) -> Result<ExitStatus> {
        self.kill();
        self.0.wait().map_err(Error::io)
    }
}

impl Signaller {
    pub fn send(&self, _: Stop) {}
}
