//! Reading JSON Lines or protobuf of any length, a few records at a time. Any other file is one piece.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::framing::Framing;
use super::gzip::{self, Content};
use super::text::{Encoding, MAX_FILE_BYTES, too_large};
use crate::support::error::{AtPath, Result};

const PIECE_BYTES: usize = 128 << 10;
const UTF_8_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Piece {
    pub bytes: Vec<u8>,
    pub first_line: usize,
    /// Of its first byte in the file.
    pub offset: u64,
    pub is_last: bool,
    /// Set if the file is protobuf, and not text.
    pub framing: Option<Framing>,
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
    file: Option<Content>,
    unread: u64,
    rest: Vec<u8>,
    line: usize,
    offset: u64,
    framing: Option<Framing>,
    is_marked: bool,
    is_whole: bool,
}

/// The last place where `}` ends a line and `{` begins the next. Within one JSON value a comma would
/// stand between them, and a string holds no line break.
fn last_line_cut(bytes: &[u8], from: usize) -> Option<usize> {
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
        let (file, unread) = gzip::open(path)?;
        Ok(Self {
            path: path.into(),
            file: Some(file),
            unread,
            rest: Vec::new(),
            line: 1,
            offset: 0,
            framing: None,
            is_marked: false,
            is_whole: false,
        })
    }

    /// Makes the first piece the whole file, for a format whose lines belong together.
    pub fn whole(self) -> Self {
        Self { is_whole: true, ..self }
    }

    pub fn read(&mut self) -> Result<Piece> {
        let mut bytes = std::mem::take(&mut self.rest);
        let first_line = self.line;
        let offset = self.offset;
        while let Some(mut file) = self.file.take() {
            let searched = bytes.len().saturating_sub(1);
            let has_no_records =
                bytes.len() >= PIECE_BYTES && self.framing.is_none() && !begins_an_object(&bytes);
            let is_whole = self.is_whole || has_no_records;
            let due = if is_whole { self.unread } else { self.unread.min(PIECE_BYTES as u64) };
            if bytes.len() as u64 + due > MAX_FILE_BYTES {
                return Err(too_large(&self.path));
            }
            bytes.try_reserve(due as usize + 1).map_err(std::io::Error::from).at(&self.path)?;
            let most = due.max(PIECE_BYTES as u64);
            let read = file.by_ref().take(most).read_to_end(&mut bytes).at(&self.path)? as u64;
            self.unread = self.unread.saturating_sub(read);
            if offset == 0 {
                self.framing = Framing::of(&bytes);
            }
            if read < most {
                break;
            }
            self.file = Some(file);
            if let Some(cut) = self.last_cut(&bytes, searched) {
                self.rest = bytes.split_off(cut);
                self.line += memchr::memchr_iter(b'\n', &bytes).count();
                self.offset += cut as u64;
                break;
            }
        }
        self.is_marked |= offset == 0 && bytes.starts_with(UTF_8_MARK);
        let Self { framing, is_marked, .. } = *self;
        Ok(Piece { bytes, first_line, offset, is_last: self.file.is_none(), framing, is_marked })
    }

    /// Where the last whole record ends. Of text, the first `searched` bytes have no such place.
    fn last_cut(&self, bytes: &[u8], searched: usize) -> Option<usize> {
        match self.framing {
            _ if self.is_whole => None,
            Some(framing) => framing.last_cut(bytes),
            None => begins_an_object(bytes).then(|| last_line_cut(bytes, searched)).flatten(),
        }
    }
}

impl Iterator for Pieces {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        self.file.is_some().then(|| self.read())
    }
}
