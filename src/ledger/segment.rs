//! Finding the frames in a stretch of bytes, damaged or not.

use std::io::Read;
use std::ops::Range;

use super::Frame;
use super::frame::{HEADER_LEN, MAGIC, stated_len};

pub(super) enum Piece {
    Frame(Frame),
    Junk { bytes: Range<usize>, cause: &'static str },
}

/// Cuts `bytes` into whole frames and what lies between them, so that one damaged place hides
/// nothing after it.
pub(super) fn pieces(bytes: &[u8]) -> impl Iterator<Item = Piece> {
    let mut at = 0;
    let mut found = None;
    std::iter::from_fn(move || {
        let next = match found.take() {
            Some(frame) => Ok(frame),
            None if at == bytes.len() => return None,
            None => Frame::decode(&bytes[at..]),
        };
        Some(match next {
            Ok(frame) => {
                at += frame.bytes().len();
                Piece::Frame(frame)
            }
            Err(cause) => {
                let start = at;
                (at, found) = memchr::memmem::find_iter(&bytes[start + 1..], MAGIC)
                    .map(|offset| start + 1 + offset)
                    .find_map(|next| Some((next, Some(Frame::decode(&bytes[next..]).ok()?))))
                    .unwrap_or((bytes.len(), None));
                Piece::Junk { bytes: start..at, cause }
            }
        })
    })
}

/// Cuts `bytes` into stretches for threads to work on, only where one frame's stated end is the
/// start of another. There is always at least one.
pub(super) fn stretches(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    const LEAST_BYTES: usize = 64 << 10;
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let start = next?;
        let following = |at: &usize| {
            let end = at + stated_len(&bytes[*at..]).ok()?;
            bytes.get(end..)?.starts_with(MAGIC).then_some(end)
        };
        next = std::iter::successors(next, following).find(|at| at - start >= LEAST_BYTES);
        Some(start..next.unwrap_or(bytes.len()))
    })
}

/// The whole frames in `bytes`, wherever they lie.
pub fn frames_in(bytes: &[u8]) -> impl Iterator<Item = Frame> {
    pieces(bytes).filter_map(|piece| match piece {
        Piece::Frame(frame) => Some(frame),
        Piece::Junk { .. } => None,
    })
}

impl Frame {
    /// Reads the next frame of a stream, or `None` at its end.
    pub fn read_from(stream: &mut impl Read) -> Result<Option<Self>, String> {
        let mut bytes = Vec::new();
        let mut read = |len: usize, bytes: &mut Vec<u8>| {
            stream.by_ref().take(len as u64).read_to_end(bytes).map_err(|cause| cause.to_string())
        };
        if read(HEADER_LEN, &mut bytes)? == 0 {
            return Ok(None);
        }
        read(stated_len(&bytes)? - HEADER_LEN, &mut bytes)?;
        Ok(Some(Self::decode(&bytes)?))
    }
}
