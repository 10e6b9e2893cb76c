//! Reading JSON Lines of any length, a few records at a time. Any other file is one piece.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::text::{Encoding, MAX_FILE_BYTES, too_large};
use crate::support::error::{AtPath, Result};

const PIECE_BYTES: usize = 128 << 10;
const UTF_8_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Piece {
    pub bytes: Vec<u8>,
    pub first_line: usize,
    pub is_last: bool,
    /// The file begins with UTF-8's byte-order mark, which holds for all its pieces.
    is_marked: bool,
}

impl Piece {
    pub fn decode(&self, encoding: Encoding) -> Result<String> {
        let encoding = if self.is_marked { Encoding::default() } else { encoding };
        encoding.decode(&self.bytes, self.first_line)
    }

    /// A warning if `encoding` seems to be the wrong one.
    pub fn doubt(&self, encoding: Encoding) -> Option<String> {
        encoding.doubt(&self.bytes).filter(|_| !self.is_marked)
    }

    /// As [`Piece::decode`], for a piece that may be too large to be held twice for long.
    pub fn into_text(self, encoding: Encoding) -> Result<String> {
        self.decode(encoding)
    }
}

pub struct Pieces {
    path: PathBuf,
    /// `None` after the last piece.
    file: Option<File>,
    unread: u64,
    rest: Vec<u8>,
    line: usize,
    is_marked: bool,
}

/// The last place where `}` ends a line and `{` begins the next. Within one JSON value a comma would
/// stand between them, and a string holds no line break.
fn last_cut(bytes: &[u8], from: usize) -> Option<usize> {
    let mut starts = memchr::memmem::rfind_iter(&bytes[from..], b"\n{").map(|at| from + at + 1);
    starts.find(|&at| bytes[..at].trim_ascii_end().ends_with(b"}"))
}

fn begins_an_object(bytes: &[u8]) -> bool {
    let text = bytes.strip_prefix(UTF_8_MARK).unwrap_or(bytes).trim_ascii_start();
    // In UTF-16, a zero follows.
    matches!(text, [b'{', 1..=u8::MAX, ..])
}

impl Pieces {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).at(path)?;
        let unread = file.metadata().at(path)?.len();
        Ok(Self {
            path: path.into(),
            file: Some(file),
            unread,
            rest: Vec::new(),
            line: 1,
            is_marked: false,
        })
    }

    pub fn read(&mut self) -> Result<Piece> {
        let mut bytes = std::mem::take(&mut self.rest);
        let first_line = self.line;
        while let Some(file) = self.file.take() {
            let searched = bytes.len().saturating_sub(1);
            let is_whole = bytes.len() >= PIECE_BYTES && !begins_an_object(&bytes);
            let due = if is_whole { self.unread } else { self.unread.min(PIECE_BYTES as u64) };
            if bytes.len() as u64 + due > MAX_FILE_BYTES {
                return Err(too_large(&self.path));
            }
            bytes.try_reserve(due as usize + 1).map_err(std::io::Error::from).at(&self.path)?;
            let most = due.max(PIECE_BYTES as u64);
            let read = (&file).take(most).read_to_end(&mut bytes).at(&self.path)? as u64;
            self.unread = self.unread.saturating_sub(read);
            if read < most {
                break;
            }
            self.file = Some(file);
            if let Some(cut) =
                begins_an_object(&bytes).then(|| last_cut(&bytes, searched)).flatten()
            {
                self.rest = bytes.split_off(cut);
                self.line += memchr::memchr_iter(b'\n', &bytes).count();
                break;
            }
        }
        self.is_marked |= first_line == 1 && bytes.starts_with(UTF_8_MARK);
        Ok(Piece { bytes, first_line, is_last: self.file.is_none(), is_marked: self.is_marked })
    }
}

impl Iterator for Pieces {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        self.file.is_some().then(|| self.read())
    }
}
