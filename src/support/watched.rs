//! Noticing that a small file has been changed.

use std::path::{Path, PathBuf};

use super::input;
use crate::Result;

pub struct WatchedFile {
    pub path: PathBuf,
    /// What the last look found, and what was last given out. An error is kept by its text.
    seen: Option<Result<String, String>>,
    given: Option<Result<String, String>>,
}

impl WatchedFile {
    /// `None` unless it is a plain file. A pipe can be read only once.
    pub fn at(path: &Path) -> Option<Self> {
        path.is_file().then(|| Self { path: path.into(), seen: None, given: None })
    }

    /// The file's text, if that is not what was last given.
    ///
    /// Half of a policy may be a valid policy that allows more. So unless it is wanted `at_once`, a
    /// text is given only when two looks in a row have found it.
    pub fn changed(&mut self, at_once: bool) -> Option<Result<String>> {
        let read = input::read_text(&self.path);
        let found = Some(read.clone().map_err(|error| error.to_string()));
        let is_steady = std::mem::replace(&mut self.seen, found.clone()) == found;
        if found == self.given || !(is_steady || at_once) {
            return None;
        }
        self.given = found;
        Some(read)
    }
}
