//! The one error type: a cause that names its place, and a hint where we have one.

use std::fmt::Display;
use std::path::Path;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, an argument or a request is not acceptable.
    Input,
    /// The operating system refused a read or a write.
    Io,
    /// Another process is writing to the ledger.
    Locked,
    /// Stored data fails a check.
    Damaged,
    /// A model server or a witness failed.
    Remote,
    /// The observer asked for the work to stop.
    Cancelled,
}

/// A failure, in words fit to show to a user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// How much of the message names the place, with the colon and the space after it.
    place_len: u32,
    hint: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), place_len: 0, hint: None }
    }

    pub(crate) fn input(message: impl Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn io(message: impl Display) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    pub(crate) fn damaged(message: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn remote(message: impl Display) -> Self {
        Self::new(ErrorKind::Remote, message)
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled")
    }

    /// For an event of a kind, or with a word, that was added after this version.
    pub(crate) fn later_event() -> Self {
        Self::input("a later version of gateledger wrote it, and this one cannot read it")
            .with_hint("upgrade gateledger")
    }

    pub(crate) fn with_hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Puts the place in front of the cause.
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        let place = format!("{place}: ");
        self.place_len += place.len() as u32;
        self.message.insert_str(0, &place);
        self
    }

    /// Adds what follows from the cause.
    pub(crate) fn and(mut self, consequence: impl Display) -> Self {
        self.message = format!("{}, {consequence}", self.message);
        self
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Where it went wrong, such as a file and a line in it, if that is told apart from the cause.
    pub fn place(&self) -> Option<&str> {
        self.message[..self.place_len as usize].strip_suffix(": ")
    }

    /// The message without its [place](Error::place).
    pub fn cause(&self) -> &str {
        &self.message[self.place_len as usize..]
    }

    /// What the user could do about it.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for std::io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(cause).within(path.display()))
    }
}
