//! What a reader needs to use a segment without scanning it. It can always be rebuilt.
//!
//! The file is the length of the summary, the summary, its checksum, and then the buckets of
//! postings, so that a look-up reads and checks one bucket only.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::digest::LOWEST_STORED_LEVEL;
use super::frame::checksum;
use super::postings::{GrowingPostings, bucket_of, search_bucket};
use super::proof::Hash;
use super::proof::tree::{Frontier, Subtree};
use super::{Digest, Frame, Indexer, Key};
use crate::support::codec;
use crate::support::error::{AtPath, Result};

/// Small frames are indexed, and read, in blocks of about this size.
const BLOCK_BYTES: u64 = 32 << 10;

type Subtrees = BTreeMap<Subtree, Hash>;
/// Each bucket's length and checksum.
type BucketList = Vec<(u32, [u8; 16])>;

/// Consecutive frames that are read together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Block {
    pub events: Range<u64>,
    pub bytes: Range<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SegmentSummary {
    pub first: u64,
    /// The number after that of the last event.
    pub end: u64,
    pub bytes: u64,
    pub head: Hash,
    pub frontier: Frontier,
    pub blocks: Vec<Block>,
    /// The subtrees whose last leaf is in this segment. A loaded index leaves them in its file.
    subtrees: Subtrees,
    /// How many events have each of the keys that are counted.
    pub counts: BTreeMap<Key, u64>,
}

impl SegmentSummary {
    /// The blocks that hold any of `events`.
    pub fn blocks_over(&self, events: &Range<u64>) -> &[Block] {
        let before = self.blocks.partition_point(|block| block.events.end <= events.start);
        let rest = &self.blocks[before..];
        &rest[..rest.partition_point(|block| block.events.start < events.end)]
    }
}

/// Where the larger parts of an index are: its postings and its subtrees.
#[derive(Debug)]
enum Parts {
    Memory(GrowingPostings),
    File { path: PathBuf, start: u64, buckets: BucketList, subtrees: OnceLock<Option<Subtrees>> },
}

/// Where a segment's blocks lie, which keys each has, and the subtree hashes that proofs need.
#[derive(Debug)]
pub struct SegmentIndex {
    pub(super) summary: SegmentSummary,
    parts: Parts,
}

impl Default for SegmentIndex {
    fn default() -> Self {
        Self::after(&SegmentSummary::default(), 0)
    }
}

impl SegmentIndex {
    /// An empty index for the segment that begins at `first` and follows `previous`.
    pub(super) fn after(previous: &SegmentSummary, first: u64) -> Self {
        let head = previous.head;
        let frontier = previous.frontier.clone();
        let summary =
            SegmentSummary { first, end: first, head, frontier, ..SegmentSummary::default() };
        Self { summary, parts: Parts::Memory(GrowingPostings::default()) }
    }

    /// Takes in the frame that lies at `offset`.
    pub fn add_frame(&mut self, frame: &Frame, offset: u64, indexer: Indexer) {
        self.add(&frame.digest(indexer), offset..offset + frame.bytes().len() as u64);
    }

    /// Takes in the frame that lies at `place`.
    pub fn add(&mut self, frame: &Digest, place: Range<u64>) {
        let SegmentSummary { blocks, frontier, subtrees, counts, head, end, bytes, .. } =
            &mut self.summary;
        *end = frame.events.end;
        *bytes = place.end;
        *head = frame.head;
        // Past a gap there is no tree.
        if frontier.size() == frame.events.start {
            subtrees.extend(frame.stored.iter().copied());
            for (subtree, hash) in &frame.covering {
                frontier.push(subtree.level, *hash, |subtree, hash| {
                    if subtree.level >= LOWEST_STORED_LEVEL {
                        subtrees.insert(subtree, hash);
                    }
                });
            }
        }
        let joins = |last: &&mut Block| {
            (last.events.end, last.bytes.end) == (frame.events.start, place.start)
                && place.end - last.bytes.start <= BLOCK_BYTES
        };
        let block = if let Some(last) = blocks.last_mut().filter(joins) {
            last.events.end = *end;
            last.bytes.end = *bytes;
            last.events.start
        } else {
            blocks.push(Block { events: frame.events.clone(), bytes: place });
            frame.events.start
        };
        for (key, count) in frame.keys.iter().filter(|(key, _)| key.is_counted()) {
            *counts.entry(*key).or_default() += count;
        }
        if let Parts::Memory(postings) = &mut self.parts {
            let begins_block = block == frame.events.start;
            for (key, _) in &frame.keys {
                if begins_block { postings.push(*key, block) } else { postings.add(*key, block) }
            }
        }
    }

    /// Keeps a bundle's index small, since it covers any number of events. It cannot be stored afterwards.
    pub fn spill_if_large(&mut self) -> Result<()> {
        match &mut self.parts {
            Parts::Memory(postings) => postings.spill_if_large().at(&std::env::temp_dir()),
            Parts::File { .. } => Ok(()),
        }
    }

    pub(super) fn has_unknown_events(&self) -> bool {
        self.summary.counts.contains_key(&Key::UNKNOWN)
    }

    /// The first event of each block that may hold `key`, or `None` if the index's file is damaged.
    pub(super) fn find(&self, key: Key) -> Option<Vec<u64>> {
        match &self.parts {
            Parts::Memory(postings) => postings.find(key).ok(),
            Parts::File { path, start, buckets, .. } => {
                let number = usize::from(bucket_of(key));
                let (len, expected) = buckets.get(number)?;
                let before: u64 = buckets[..number].iter().map(|(len, _)| u64::from(*len)).sum();
                let bucket = read_range(path, start + before..start + before + u64::from(*len));
                let bucket = bucket.ok().filter(|bucket| checksum(bucket) == *expected)?;
                Some(search_bucket(&bucket, self.summary.first, key).collect())
            }
        }
    }

    /// The subtrees whose last leaf is in this segment, or `None` if the index's file is damaged
    /// or has been replaced by that of other events.
    pub(super) fn subtrees(&self) -> Option<&Subtrees> {
        match &self.parts {
            Parts::Memory(_) => Some(&self.summary.subtrees),
            Parts::File { path, subtrees, .. } => {
                let read = || {
                    let (now, ..) = read_summary(path)?;
                    // A redaction changes the file, but neither the events nor their hashes.
                    let is_ours = (now.first, now.head) == (self.summary.first, self.summary.head);
                    is_ours.then_some(now.subtrees)
                };
                subtrees.get_or_init(read).as_ref()
            }
        }
    }

    /// The 256 buckets of an index that was built in memory.
    pub(super) fn buckets(&self) -> Vec<Vec<u8>> {
        match &self.parts {
            Parts::Memory(postings) => postings.stored_buckets(self.summary.first),
            Parts::File { buckets, .. } => vec![Vec::new(); buckets.len()],
        }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let buckets = self.buckets();
        let listed: Vec<_> = buckets.iter().map(|b| (b.len() as u32, checksum(b))).collect();
        let summary = codec::encode(&(&self.summary, listed));
        let len = (summary.len() as u32).to_le_bytes();
        [&len[..], &summary, &checksum(&summary), &buckets.concat()].concat()
    }

    /// An index that was built in memory, for a file that is checked as a whole.
    pub(super) fn to_unchecked_bytes(&self) -> Vec<u8> {
        [codec::encode(&self.summary), self.buckets().concat()].concat()
    }

    /// The index of [`SegmentIndex::to_unchecked_bytes`], which can take in more frames.
    pub(super) fn from_unchecked_bytes(bytes: &[u8]) -> Option<Self> {
        let (summary, postings): (SegmentSummary, _) = codec::decode_prefix(bytes)?;
        let parts = Parts::Memory(GrowingPostings::from_stored(postings, summary.first));
        Some(Self { summary, parts })
    }

    /// Reads an index's summary, or gives `None` if the file is missing or damaged.
    pub(super) fn load(path: &Path) -> Option<Self> {
        let (mut summary, buckets, start) = read_summary(path)?;
        // They are most of a summary. A reader may keep hundreds of those, and a proof needs few.
        summary.subtrees.clear();
        let parts = Parts::File { path: path.into(), start, buckets, subtrees: OnceLock::new() };
        (summary.frontier.size() <= summary.end && summary.end < 1 << 62)
            .then_some(Self { summary, parts })
    }
}

/// The first part of an index's file, and the offset at which its buckets begin.
fn read_summary(path: &Path) -> Option<(SegmentSummary, BucketList, u64)> {
    let len = u64::from(u32::from_le_bytes(read_range(path, 0..4).ok()?.try_into().ok()?));
    let bytes = read_range(path, 4..20 + len).ok()?;
    let (encoded, stated) = bytes.split_last_chunk()?;
    let (summary, buckets) = codec::decode(encoded).filter(|_| checksum(encoded) == *stated)?;
    Some((summary, buckets, 20 + len))
}

/// Reads as much of `range` as the file has.
pub(super) fn read_range(path: &Path, range: Range<u64>) -> std::io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let len = range.end.min(file.metadata()?.len()).saturating_sub(range.start);
    let mut bytes = Vec::with_capacity(len as usize);
    file.seek(SeekFrom::Start(range.start))?;
    file.take(len).read_to_end(&mut bytes)?;
    Ok(bytes)
}
