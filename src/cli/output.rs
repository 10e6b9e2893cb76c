//! Standard output, as text that is safe for a terminal or as JSON.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::json;

use crate::api::Table;
use crate::support::escape;
use crate::{Error, Result};

pub struct Output {
    pub json: bool,
    stdout: BufWriter<io::Stdout>,
    wrote: bool,
    failure: Option<io::Error>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, stdout: BufWriter::new(io::stdout()), wrote: false, failure: None }
    }

    /// Writes text that is already safe, or whose every byte matters.
    pub fn raw(&mut self, text: impl Display) {
        self.wrote = true;
        if self.failure.is_none() {
            self.failure = write!(self.stdout, "{text}").err();
        }
    }

    /// Writes a line, unless JSON was asked for.
    pub fn line(&mut self, line: impl Display) {
        if !self.json {
            self.raw(format_args!("{}\n", escape::terminal(&line.to_string())));
        }
    }

    /// Writes a value on one line, if JSON was asked for.
    pub fn value(&mut self, value: &impl Serialize) {
        if self.json && self.failure.is_none() {
            self.wrote = true;
            self.failure = escape::write_json(&mut self.stdout, value).err();
        }
    }

    /// Writes the value if JSON was asked for, and else the text as it is.
    pub fn value_or_raw(&mut self, value: &impl Serialize, text: impl Display) {
        if self.json { self.value(value) } else { self.raw(text) }
    }

    /// Writes a table, unless JSON was asked for.
    pub fn table(&mut self, table: &Table) {
        if !self.json {
            self.raw(table.to_text());
        }
    }

    /// Whether there is no point in writing more.
    pub fn is_closed(&self) -> bool {
        self.failure.is_some()
    }

    /// A reader that has had enough, such as `head`, is no failure.
    pub fn finish(&mut self) -> Result<()> {
        // `mcp` writes on a thread of its own, which holds standard output if the client is stuck.
        if !self.wrote {
            return Ok(());
        }
        match self.failure.take().map_or_else(|| self.stdout.flush(), Err) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::io(cause).within("standard output"))
            }
            _ => Ok(()),
        }
    }

    pub fn error(&mut self, error: &Error) {
        if !self.wrote {
            self.value(&json!({"ok": false, "error": error.to_string(), "hint": error.hint()}));
        }
        let hint = error
            .hint()
            .map(|hint| format!("hint: {}\n", escape::terminal(hint)))
            .unwrap_or_default();
        // There is nowhere left to report a failure to report.
        let _ = self.finish();
        let _ = write!(io::stderr(), "error: {}\n{hint}", escape::terminal(&error.to_string()));
    }
}
