use std::sync::Arc;

use super::Frame;
use crate::Result;
use crate::ledger::proof::Hash;
use crate::ledger::{Seq, Text};

/// One link of the chain: commitments to its texts, and a body.
#[derive(Clone, Debug)]
pub struct Entry {
    pub(super) frame: Arc<Frame>,
    pub(super) position: usize,
}

impl Entry {
    pub fn seq(&self) -> Seq {
        Seq(self.frame.first + self.position as u64)
    }

    pub fn hash(&self) -> Hash {
        self.frame.hashes()[self.position]
    }

    pub fn previous_hash(&self) -> Hash {
        self.position.checked_sub(1).map_or(self.frame.previous(), |i| self.frame.hashes()[i])
    }

    pub fn body(&self) -> &[u8] {
        self.frame.parts(self.position).1
    }

    pub fn commitments(&self) -> impl ExactSizeIterator<Item = Hash> {
        self.frame.parts(self.position).0.iter().copied().map(Hash)
    }

    /// Whether the entry is the first of its frame, where no unit is ever cut.
    pub fn starts_frame(&self) -> bool {
        self.position == 0
    }

    /// The text in `slot`, checked against its commitment, or `None` if there is no such slot.
    pub fn text(&self, slot: usize) -> Result<Option<Text<'_>>> {
        if slot >= self.commitments().len() {
            return Ok(None);
        }
        self.frame.text(self.frame.unpacked_texts()?, self.position, slot).map(Some)
    }

    pub fn texts(&self) -> Result<Vec<Text<'_>>> {
        (0..self.commitments().len()).filter_map(|slot| self.text(slot).transpose()).collect()
    }
}
