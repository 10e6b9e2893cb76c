//! Erasing texts from frames and segments, with every entry and hash left as it is.

use std::fs;
use std::sync::Arc;

use super::frame::COMPRESSION_LEVEL;
use super::recovery::restore_index;
use super::segment::{Piece, pieces};
use super::{Absence, Frame, FrameBuilder, Indexer, Layout, REPAIR_HINT, Seq, Text};
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};

/// The frame's bytes less the texts that `erased` names, or `None` if it has none of them.
pub(super) fn without_texts(
    frame: &Arc<Frame>,
    erased: &(impl Fn(Seq, usize) -> bool + ?Sized),
) -> Result<Option<Vec<u8>>> {
    if !frame
        .entries()
        .any(|entry| (0..entry.commitments().len()).any(|slot| erased(entry.seq(), slot)))
    {
        return Ok(None);
    }
    let mut builder = FrameBuilder::new(Seq(frame.events().start), frame.previous());
    let mut changed = false;
    for entry in frame.entries() {
        let mut texts = entry.texts()?;
        for (slot, text) in texts.iter_mut().enumerate() {
            if erased(entry.seq(), slot) && text.content().is_ok() {
                *text = Text::Absent(Absence::Redacted);
                changed = true;
            }
        }
        builder.push_entry(&entry, &texts);
    }
    changed.then(|| builder.finish(frame.mac(), COMPRESSION_LEVEL)).transpose()
}

/// Replaces a segment if it has a named text, and its index if it is sealed.
pub(super) fn rewrite_segment(
    layout: &Layout,
    first: u64,
    indexer: Indexer,
    erased: &(impl Fn(Seq, usize) -> bool + ?Sized),
) -> Result<()> {
    let path = layout.segment(first);
    durable::remove(&durable::partial_path(&path))?;
    let old = fs::read(&path).at(&path)?;
    let mut new = Vec::new();
    for piece in pieces(&old) {
        match piece {
            Piece::Frame(frame) => {
                let frame = Arc::new(frame);
                new.extend_from_slice(
                    without_texts(&frame, erased)?.as_deref().unwrap_or(frame.bytes()),
                );
            }
            Piece::Junk { bytes, cause } => {
                let place = format!("{}, byte {}", path.display(), bytes.start);
                return Err(Error::damaged(cause).within(place).with_hint(REPAIR_HINT));
            }
        }
    }
    if new != old {
        durable::remove(&layout.index(first))?;
        durable::replace(&path, &new)?;
    }
    // At once, since a gate that lacks a segment's index has to scan the segment.
    restore_index(layout, first, indexer)
}
