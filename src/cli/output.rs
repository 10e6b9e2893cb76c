//! Standard output, as text that is safe for a terminal or as JSON.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use crate::api::Table;
use crate::support::{durable, escape};
use crate::{Error, Result};

const BYTES_HELD_BACK: usize = 1 << 20;

/// Replaces a file with what `write` writes, whole or not at all.
pub fn to_file<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    durable::replace_with(path, |file| {
        let mut out = BufWriter::new(NamedFile { file, path });
        let value = write(&mut out)?;
        out.flush().map_err(Error::io).map(|()| value)
    })
}

/// Puts the file's name into its errors, since whoever writes to it knows none.
struct NamedFile<'a> {
    file: &'a mut File,
    path: &'a Path,
}

impl Write for NamedFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let named = |cause: io::Error| {
            io::Error::new(cause.kind(), format!("{}: {cause}", self.path.display()))
        };
        self.file.write(bytes).map_err(named)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Standard output, which gets nothing until there is much or the writing has succeeded.
struct HeldBack<'a> {
    out: &'a mut Output,
    start: Option<Vec<u8>>,
}

impl HeldBack<'_> {
    fn release(&mut self) -> io::Result<()> {
        self.start.take().map_or(Ok(()), |start| self.write_all(&start))
    }
}

impl Write for HeldBack<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(start) = &mut self.start {
            start.extend_from_slice(bytes);
            if start.len() > BYTES_HELD_BACK {
                self.release()?;
            }
            return Ok(bytes.len());
        }
        self.out.wrote = true;
        if self.out.failure.is_none() {
            self.out.failure = self.out.stdout.write_all(bytes).err();
        }
        self.out.failure.as_ref().map_or(Ok(bytes.len()), |cause| Err(cause.kind().into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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

    /// Writes what `write` does, which is safe already and may be too long to hold. If it fails
    /// before it has written much, nothing is shown of that.
    pub fn stream(&mut self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut held_back = HeldBack { out: self, start: Some(Vec::new()) };
        let written = write(&mut held_back).and_then(|()| held_back.release().map_err(Error::io));
        // A failure to write is for `finish` to judge.
        if self.is_closed() { Ok(()) } else { written }
    }

    /// Writes a table, unless JSON was asked for.
    pub fn table(&mut self, table: &Table) {
        if !self.json {
            self.raw(table.to_text());
        }
    }

    /// Whether there is no point in writing more.
    /// Writes out what is held back. A failure shows in [`Output::is_closed`].
    pub fn flush(&mut self) {
        if self.failure.is_none() {
            self.failure = self.stdout.flush().err();
        }
    }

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
