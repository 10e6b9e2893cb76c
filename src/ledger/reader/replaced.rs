//! Reading on when a redaction has replaced a segment under the reader.
//!
//! The new file has the same frames with the same events, less some texts, so they lie elsewhere
//! and may be grouped into other blocks. A reader keeps the blocks that it began with, and finds
//! their frames again by their events' numbers.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::PoisonError;

use super::{Frames, Reader};
use crate::ledger::Key;
use crate::ledger::frame::{stated_events, stated_len};
use crate::ledger::index::Block;
use crate::support::error::{AtPath, Result};

impl Reader {
    /// Where a block was last found.
    pub(super) fn place_of(&self, block: &Block) -> Range<u64> {
        let moved = self.moved.lock().unwrap_or_else(PoisonError::into_inner);
        moved.get(&block.events).unwrap_or(&block.bytes).clone()
    }

    /// Looks for a block that is not in its place. If it is not whole anywhere, that is damage.
    pub(super) fn read_moved(&self, block: &Block) -> Result<Option<Frames>> {
        let number = self.segment_of(block.events.start);
        let path = &self.segments[number].path;
        // Read at once, so that yet another redaction cannot move the block again meanwhile.
        let file = std::fs::read(path).at(path)?;
        let offsets = frame_offsets(&file);
        let place = |block: &Block| {
            let start = *offsets.get(&block.events.start)?;
            let end = *offsets.get(&block.events.end)?;
            (start < end).then_some(start..end)
        };
        let Some(found) = place(block) else { return Ok(None) };
        let bytes = &file[found.start as usize..found.end as usize];
        let Ok(frames) = self.decode_block(block, found.start, bytes) else { return Ok(None) };

        let blocks = &self.index(number)?.summary.blocks;
        let mut moved = self.moved.lock().unwrap_or_else(PoisonError::into_inner);
        moved.extend(blocks.iter().filter_map(|block| Some((block.events.clone(), place(block)?))));
        Ok(Some(frames))
    }

    /// The first event of each of our blocks that may hold one of `keys`, in a segment whose index
    /// file is damaged or no longer the one that we opened.
    pub(super) fn find_by_scan(&self, number: usize, keys: &[Key]) -> Result<Vec<u64>> {
        let ours = &self.index(number)?.summary;
        let scanned = self.rescanned(number)?;
        let mut starts = Vec::new();
        for start in keys.iter().filter_map(|key| scanned.find(*key)).flatten() {
            for theirs in scanned.summary.blocks_over(&(start..start + 1)) {
                let blocks = ours.blocks_over(&theirs.events);
                starts.extend(blocks.iter().map(|block| block.events.start));
            }
        }
        Ok(starts)
    }
}

/// For each event that begins a frame or follows one, the offset of that place, by headers alone.
fn frame_offsets(file: &[u8]) -> HashMap<u64, u64> {
    let mut offsets = HashMap::new();
    let mut at = 0;
    while let Ok(len) = stated_len(&file[at..])
        && at + len <= file.len()
    {
        let events = stated_events(&file[at..]);
        offsets.insert(events.start, at as u64);
        at += len;
        offsets.insert(events.end, at as u64);
    }
    offsets
}
