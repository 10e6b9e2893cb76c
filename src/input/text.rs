//! From a file's bytes to its text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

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

/// Reads UTF-8 or UTF-16, with or without a byte-order mark. Other encodings cannot be told apart,
/// and a guess could alter a patch.
pub fn decode(bytes: Vec<u8>) -> Result<String> {
    decode_from(bytes, 1)
}

/// As [`decode`], for a piece of a file.
pub fn decode_from(mut bytes: Vec<u8>, first_line: usize) -> Result<String> {
    match bytes[..] {
        [0xff, 0xfe, ..] => utf16(&bytes[2..], u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(&bytes[2..], u16::from_be_bytes),
        [1..=0x7f, 0, _, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0, 1..=0x7f, 0, _, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => {
            if bytes.starts_with("\u{feff}".as_bytes()) {
                bytes.drain(..3);
            }
            String::from_utf8(bytes).map_err(|error| {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = first_line + memchr::memchr_iter(b'\n', valid).count();
                Error::input(format!("line {line}: not UTF-8 or UTF-16 text"))
                    .with_hint("save the file as UTF-8")
            })
        }
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, rest) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok().filter(|_| rest.is_empty()).ok_or_else(|| Error::input("broken UTF-16 text"))
}

/// The line and column, from 1, of a byte offset.
pub fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.rsplit('\n').next().unwrap_or_default();
    (1 + before.matches('\n').count(), 1 + line.chars().count())
}
