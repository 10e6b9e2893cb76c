//! From a file's bytes to its text.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::error::{AtPath, Error, Result};

/// The most that is read into memory from one file.
pub const MAX_FILE_BYTES: u64 = 512 << 20;

pub(super) fn too_large(path: &Path) -> Error {
    Error::input(format!("larger than the limit of {} MiB", MAX_FILE_BYTES >> 20))
        .within(path.display())
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).at(path)?;
    let len = file.metadata().at(path)?.len();
    if len > MAX_FILE_BYTES {
        return Err(too_large(path));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize).map_err(std::io::Error::from).at(path)?;
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).at(path)?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(too_large(path)) } else { Ok(bytes) }
}

pub fn read_text(path: &Path) -> Result<String> {
    decode(read_bytes(path)?).map_err(|error| error.within(path.display()))
}

/// The encoding of a file. By default it is UTF-8, or UTF-16 where the first bytes show that. No
/// other is ever guessed, since a wrong guess could alter a patch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoding(Option<&'static encoding_rs::Encoding>);

impl FromStr for Encoding {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        match encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) => Ok(Self(Some(encoding))),
            None => Err(format!("{label:?} is not an encoding such as windows-1252 or shift_jis")),
        }
    }
}

impl Encoding {
    /// Whether the user named it.
    pub fn is_stated(self) -> bool {
        self.0.is_some()
    }

    /// A byte-order mark comes first, as in every browser. `first_line` is the line of its file
    /// that `bytes` begin on.
    pub fn decode(self, bytes: &[u8], first_line: usize) -> Result<String> {
        let unmarked = self.0.unwrap_or(match bytes {
            [1..=0x7f, 0, _, 0, ..] => UTF_16LE,
            [0, 1..=0x7f, 0, _, ..] => UTF_16BE,
            _ => UTF_8,
        });
        let (text, encoding, has_errors) = unmarked.decode(bytes);
        if !has_errors {
            return Ok(text.into_owned());
        }
        let readable = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let line = first_line + readable.matches('\n').count();
        Err(Error::input(format!(
            "line {line}: not {} text; name the file's encoding with --encoding, or save it as UTF-8",
            encoding.name()
        )))
    }
}

/// Reads a file in the default encoding.
pub fn decode(bytes: Vec<u8>) -> Result<String> {
    decode_from(bytes, 1)
}

/// As [`decode`], for a piece of a file.
pub fn decode_from(bytes: Vec<u8>, first_line: usize) -> Result<String> {
    Encoding::default().decode(&bytes, first_line)
}

/// The line and column, from 1, of a byte offset.
pub fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.rsplit('\n').next().unwrap_or_default();
    (1 + before.matches('\n').count(), 1 + line.chars().count())
}
