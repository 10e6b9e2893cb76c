//! What an index takes from one frame. It needs no other frame, so any thread can work it out.

use std::ops::Range;

use super::Key;
use super::proof::Hash;
use super::proof::tree::{Frontier, Subtree, leaf_hash};

/// Lower subtrees are hashed anew from their events when a proof needs them.
pub(super) const LOWEST_STORED_LEVEL: u32 = 8;

pub struct Digest {
    pub(super) events: Range<u64>,
    pub(super) head: Hash,
    /// The fewest complete subtrees that cover the events.
    pub covering: Vec<(Subtree, Hash)>,
    /// The subtrees within those that an index stores.
    pub(super) stored: Vec<(Subtree, Hash)>,
    /// Each key, and how often it occurs.
    pub(super) keys: Vec<(Key, u64)>,
}

impl Digest {
    /// `hashes` are the chain hashes of the events from `first` on.
    pub(super) fn of(first: u64, hashes: &[Hash], mut keys: Vec<Key>) -> Self {
        let events = first..first + hashes.len() as u64;
        let mut stored = Vec::new();
        let hashed = |whole: Subtree| {
            let leaves = whole.leaves();
            let mut tree = Frontier::default();
            for hash in &hashes[(leaves.start - first) as usize..(leaves.end - first) as usize] {
                tree.push(0, leaf_hash(*hash), |Subtree { level, index }, hash| {
                    if level >= LOWEST_STORED_LEVEL {
                        let index = index + (leaves.start >> level);
                        stored.push((Subtree { level, index }, hash));
                    }
                });
            }
            (whole, tree.root())
        };
        let covering = Subtree::covering(events.clone()).map(hashed).collect();
        keys.sort_unstable();
        let keys = keys.chunk_by(Key::eq).map(|same| (same[0], same.len() as u64)).collect();
        Self { events, head: hashes.last().copied().unwrap_or_default(), covering, stored, keys }
    }
}

impl super::Frame {
    pub fn digest(&self, indexer: super::Indexer) -> Digest {
        let mut keys = Vec::new();
        self.bodies().for_each(|body| indexer(body, &mut keys));
        Digest::of(self.events().start, self.hashes(), keys)
    }
}
