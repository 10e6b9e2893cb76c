//! Erasing texts from both copies, with every entry and hash left as it is.

use std::fs;
use std::sync::Arc;

use super::recovery::{open_segment, rebuild_store, restore_indexes};
use super::segment::{Piece, pieces};
use super::store::Store;
use super::writer::COMPRESSION_LEVEL;
use super::{Absence, Frame, FrameBuilder, REPAIR_HINT, Reader, Seq, Text, Writer};
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};

/// The frame's bytes less the texts that `erased` names, or `None` if it has none of them.
pub(super) fn without_texts(
    frame: &Arc<Frame>,
    erased: &impl Fn(Seq, usize) -> bool,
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

impl Writer {
    /// Leaves a mark that makes every later writer finish the erasure. It comes before the event
    /// that records the intent, so that no such event is ever without one.
    pub fn begin_erasing(&mut self) -> Result<()> {
        self.layout.write(&self.layout.erasing(), b"")
    }

    pub fn is_erasing(&self) -> bool {
        self.layout.erasing().exists()
    }

    /// Replaces each segment that has a named text, rebuilds sled, and takes the mark away. Done
    /// again after a crash, it comes to the same end.
    pub fn erase(&mut self, erased: impl Fn(Seq, usize) -> bool) -> Result<()> {
        self.sign()?;
        self.guarded(|writer| {
            writer.store = None;
            let layout = writer.layout.clone();
            for first in layout.segments()? {
                rewrite_segment(&layout, first, &erased)?;
            }
            writer.reader =
                Reader::open(&layout, writer.indexer, Some(&writer.key))?.with_unsigned(true);
            restore_indexes(&layout, &writer.reader)?;
            let tail = &writer.reader.tail()?.summary;
            writer.segment = open_segment(&layout, tail.first, tail.bytes)?;
            // sled never overwrites in place, so only a new store is free of the texts.
            rebuild_store(&layout, &writer.reader, false)?;
            writer.store = Some(Store::open(&layout.sled(), layout.sled_ownership())?);
            durable::remove(&layout.erasing())
        })
    }
}

fn rewrite_segment(
    layout: &super::Layout,
    first: u64,
    erased: &impl Fn(Seq, usize) -> bool,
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
                return Err(Error::damaged(format!(
                    "{}, byte {}: {cause}",
                    path.display(),
                    bytes.start
                ))
                .with_hint(REPAIR_HINT));
            }
        }
    }
    if new == old {
        return Ok(());
    }
    durable::remove(&layout.index(first))?;
    durable::replace(&path, &new)
}
