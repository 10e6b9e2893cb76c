//! From a file's bytes to its text.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::support::error::{AtPath, Error, Result};
use crate::support::observer::warn;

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

/// Reads a file that sets gateledger up: a tool file, a policy, TOML, a key or a checkpoint.
///
/// Their formats prescribe Unicode, so `--encoding` does not apply. It is given for the sake of
/// some export, and would garble a UTF-8 policy that the same command reads.
pub fn read_text(path: &Path) -> Result<String> {
    Encoding::default().try_decode(&read_bytes(path)?).map_err(|Undecodable { line, encoding }| {
        Error::input(format!("line {line}: not {encoding} text; save the file as UTF-8"))
            .within(path.display())
            .with_hint("--encoding is only for approvals, scenarios, imports and lists of strings")
    })
}

struct Undecodable {
    line: usize,
    encoding: &'static str,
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
    /// This encoding if the user named it, and else the other.
    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    /// Reads a file of data, such as scenarios.
    pub fn read(self, path: &Path) -> Result<String> {
        let bytes = read_bytes(path)?;
        if let Some(doubt) = self.doubt(&bytes) {
            warn(format_args!("{}: {doubt}", path.display()));
        }
        self.decode(&bytes, 1).map_err(|error| error.within(path.display()))
    }

    /// `first_line` is the line of its file that `bytes` begin on.
    pub fn decode(self, bytes: &[u8], first_line: usize) -> Result<String> {
        self.try_decode(bytes).map_err(|Undecodable { line, encoding }| {
            Error::input(format!(
                "line {}: not {encoding} text; name the file's encoding with --encoding, or save it as UTF-8",
                first_line + line - 1
            ))
        })
    }

    /// The text with U+FFFD for what cannot be decoded. It serves only to tell what kind of file
    /// this is.
    pub fn peek(self, bytes: &[u8]) -> Cow<'_, str> {
        self.without_mark(bytes).decode(bytes).0
    }

    /// A warning if the named encoding will garble what looks like UTF-8. Most single-byte
    /// encodings accept any bytes, so decoding would not fail.
    pub fn doubt(self, bytes: &[u8]) -> Option<String> {
        let named = self.0.filter(|named| *named != UTF_8 && named.is_ascii_compatible())?;
        let is_marked = encoding_rs::Encoding::for_bom(bytes).is_some();
        if is_marked || bytes.is_ascii() || str::from_utf8(bytes).is_err() {
            return None;
        }
        Some(format!("it is read as {}, as was asked, but it looks like UTF-8", named.name()))
    }

    fn try_decode(self, bytes: &[u8]) -> Result<String, Undecodable> {
        // A byte-order mark comes first, as in every browser.
        let (text, encoding, has_errors) = self.without_mark(bytes).decode(bytes);
        if !has_errors {
            return Ok(text.into_owned());
        }
        let readable = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        Err(Undecodable { line: 1 + readable.matches('\n').count(), encoding: encoding.name() })
    }

    /// The encoding of these bytes, unless they begin with a byte-order mark.
    fn without_mark(self, bytes: &[u8]) -> &'static encoding_rs::Encoding {
        self.0.unwrap_or(match bytes {
            [1..=0x7f, 0, _, 0, ..] => UTF_16LE,
            [0, 1..=0x7f, 0, _, ..] => UTF_16BE,
            _ => UTF_8,
        })
    }
}

/// The line and column, from 1, of a byte offset.
pub fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.rsplit('\n').next().unwrap_or_default();
    (1 + before.matches('\n').count(), 1 + line.chars().count())
}
