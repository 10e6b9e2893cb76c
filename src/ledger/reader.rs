//! Reading the journal, or a bundle: no lock is taken and no byte is changed.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::index::{Block, LOWEST_STORED_LEVEL, Summary, read_range};
use super::segment::{Piece, pieces};
use super::{Entry, Frame, Indexer, Key, Layout, REPAIR_HINT, SegmentIndex, Seq, name_events};
use crate::error::{AtPath, Error, Result};
use crate::proof::tree::{Frontier, Subtree, Tree, leaf_hash, node_hash};
use crate::proof::{Hash, InclusionProof, SignedCheckpoint, SigningKey, VerifierKey};

const CACHED_BLOCKS: usize = 12;

type Frames = Arc<[Arc<Frame>]>;

/// The ledger as it stood when it was opened. What it cannot read whole is an error, never a gap.
pub struct Reader {
    key: VerifierKey,
    pub(super) checkpoint: SignedCheckpoint,
    pub(super) segments: Vec<Segment>,
    indexer: Indexer,
    /// With it, every frame that is read is shown to be the key holder's.
    mac_key: Option<[u8; 32]>,
    /// The one segment's bytes, if they are not in a file.
    memory: Option<Vec<u8>>,
    lost: Vec<Range<u64>>,
    shows_unsigned: bool,
    /// It holds only some trials of its runs.
    pub is_excerpt: bool,
    cache: Mutex<VecDeque<(Block, Frames)>>,
}

pub trait Pick<T>: FnMut(Entry) -> Result<Option<T>> {}

impl<T, F: FnMut(Entry) -> Result<Option<T>>> Pick<T> for F {}

/// Where a bundle's bytes are.
pub enum Source {
    File(PathBuf),
    Memory(Vec<u8>),
}

pub(super) struct Segment {
    pub first: u64,
    pub path: PathBuf,
    pub index: OnceLock<Result<SegmentIndex>>,
}

pub(super) fn mac_key(key: &SigningKey) -> [u8; 32] {
    key.derive("gateledger format 1 frame MAC")
}

impl Reader {
    /// Opens the signed part of a ledger. With its signing key, frames are authenticated as well.
    pub fn open(layout: &Layout, indexer: Indexer, key: Option<&SigningKey>) -> Result<Self> {
        Self::open_journal(layout, indexer, key).map_err(with_repair_hint)
    }

    /// As [`Reader::open`], but gives a writer the moment that it needs to sign what it has answered.
    pub fn open_caught_up(
        layout: &Layout,
        indexer: Indexer,
        key: Option<&SigningKey>,
    ) -> Result<Self> {
        let reader = Self::open(layout, indexer, key)?;
        let written = reader.end() + reader.unsigned_events();
        if written == reader.end() {
            return Ok(reader);
        }
        let is_behind = || {
            layout.is_open() && layout.read_checkpoint().is_ok_and(|now| now.head.size < written)
        };
        (0..60)
            .take_while(|_| is_behind())
            .for_each(|_| std::thread::sleep(std::time::Duration::from_millis(25)));
        Self::open(layout, indexer, key)
    }

    fn open_journal(layout: &Layout, indexer: Indexer, key: Option<&SigningKey>) -> Result<Self> {
        let public = layout.read_identity()?;
        // The checkpoint comes first: the journal is then at least as long, even beside a writer.
        let checkpoint = layout.read_checkpoint()?;
        checkpoint.verify(&public).map_err(|e| e.within(layout.checkpoint().display()))?;
        let mut firsts = layout.segments()?;
        if firsts.first() != Some(&0) {
            // The segment that should be there, so that reading it names what is missing.
            firsts.insert(0, 0);
        }
        let segment =
            |first| Segment { first, path: layout.segment(first), index: OnceLock::new() };
        let mut reader = Self::over(firsts.into_iter().map(segment), public, checkpoint, indexer);
        (reader.mac_key, reader.lost) = (key.map(mac_key), layout.read_lost()?);

        let (end, signed) = (reader.tail()?.summary.end, reader.checkpoint.head.clone());
        let place = layout.journal();
        if end < signed.size && !reader.is_lost(&(end..signed.size)) {
            return Err(missing(&(end..signed.size)).within(place.display()));
        }
        if reader.lost.is_empty() && reader.root(0..signed.size)? != signed.root {
            let cause = "these are not the events that the checkpoint signs";
            return Err(Error::damaged(cause).within(place.display()));
        }
        Ok(reader)
    }

    /// Reads frames that the caller has indexed and checked.
    pub fn of_bundle(
        source: Source,
        index: SegmentIndex,
        key: VerifierKey,
        checkpoint: SignedCheckpoint,
        indexer: Indexer,
    ) -> Self {
        let (path, memory) = match source {
            Source::File(path) => (path, None),
            Source::Memory(bytes) => ("bundle".into(), Some(bytes)),
        };
        let segment = Segment { first: 0, path, index: OnceLock::from(Ok(index)) };
        Self { memory, ..Self::over([segment].into_iter(), key, checkpoint, indexer) }
    }

    fn over(
        segments: impl Iterator<Item = Segment>,
        key: VerifierKey,
        checkpoint: SignedCheckpoint,
        indexer: Indexer,
    ) -> Self {
        let (segments, lost, cache) = (segments.collect(), Vec::new(), Mutex::default());
        Self {
            key,
            checkpoint,
            segments,
            indexer,
            mac_key: None,
            memory: None,
            lost,
            shows_unsigned: false,
            is_excerpt: false,
            cache,
        }
    }

    /// Whether to show the events that no checkpoint covers yet.
    pub fn with_unsigned(self, shows_unsigned: bool) -> Self {
        Self { shows_unsigned, ..self }
    }

    pub fn key(&self) -> &VerifierKey {
        &self.key
    }

    pub fn checkpoint(&self) -> &SignedCheckpoint {
        &self.checkpoint
    }

    /// The events that a repair found in neither copy. Reading passes over them.
    pub fn lost(&self) -> &[Range<u64>] {
        &self.lost
    }

    pub fn unsigned_events(&self) -> u64 {
        self.tail().map_or(0, |tail| tail.summary.end.saturating_sub(self.checkpoint.head.size))
    }

    /// The number after that of the last event shown.
    pub fn end(&self) -> u64 {
        self.checkpoint.head.size + if self.shows_unsigned { self.unsigned_events() } else { 0 }
    }

    pub fn entry(&self, seq: Seq) -> Result<Entry> {
        if seq.0 >= self.end() {
            return Err(Error::input(format!("there is no event {seq} among {}", self.end())));
        }
        let absent = || missing(&(seq.0..seq.0 + 1));
        let block = self.block_at(seq.0)?.ok_or_else(absent)?;
        let frames = self.read(&block)?;
        let frame = frames.get(frames.partition_point(|frame| frame.events().end <= seq.0));
        frame.and_then(|frame| frame.entry(seq)).ok_or_else(absent)
    }

    /// A proof that an event is under the checkpoint, with its chain hash.
    pub fn prove(&self, seq: Seq) -> Result<InclusionProof> {
        let (hash, checkpoint) = (self.entry(seq)?.hash(), self.checkpoint.clone());
        let path = self.prove_inclusion(seq.0, checkpoint.head.size)?;
        let proof = InclusionProof { extra: Some(hash.0.into()), index: seq.0, path, checkpoint };
        let cause = || format!("event {seq} is not the one that the checkpoint signs");
        if proof.proves(hash) { Ok(proof) } else { Err(with_repair_hint(Error::damaged(cause()))) }
    }

    /// The entries in `events`, in order.
    pub fn entries(&self, events: Range<u64>) -> impl Iterator<Item = Result<Entry>> {
        let numbers = self.segment_of(events.start)..=self.segment_of(events.end.max(1) - 1);
        let Range { start, end } = events;
        let blocks = numbers.flat_map(move |number| {
            flatten(self.index(number).map(|index| index.summary.blocks.iter().cloned()))
        });
        let overlaps = move |block: &Block| block.events.start < end && start < block.events.end;
        self.read_blocks(blocks.filter(move |block| block.as_ref().map_or(true, overlaps)), events)
    }

    /// The entries of every block that holds one of `keys`, in order: the matches and their
    /// neighbours.
    pub fn entries_near(&self, keys: &[Key]) -> impl Iterator<Item = Result<Entry>> + use<'_> {
        self.entries_of_blocks(self.find(keys))
    }

    /// What `pick` makes of the last entry near `key` that it makes anything of.
    pub fn last_near<T>(&self, key: Key, pick: impl Pick<T>) -> Result<Option<T>> {
        self.last_in_blocks(self.find(&[key])?, pick)
    }

    pub(super) fn last_in_blocks<T>(
        &self,
        starts: Vec<u64>,
        mut pick: impl Pick<T>,
    ) -> Result<Option<T>> {
        for start in starts.into_iter().rev() {
            let entries: Vec<Entry> =
                self.entries_of_blocks(Ok(vec![start])).collect::<Result<_>>()?;
            if let Some(picked) = entries.into_iter().rev().find_map(|e| pick(e).transpose()) {
                return picked.map(Some);
            }
        }
        Ok(None)
    }

    pub(super) fn entries_of_blocks(
        &self,
        starts: Result<Vec<u64>>,
    ) -> impl Iterator<Item = Result<Entry>> {
        let block = |start| self.block_at(start)?.ok_or_else(|| missing(&(start..start + 1)));
        self.read_blocks(flatten(starts).map(move |start| start.and_then(block)), 0..u64::MAX)
    }

    fn find(&self, keys: &[Key]) -> Result<Vec<u64>> {
        let mut starts = Vec::new();
        for number in 0..self.segments.len() {
            let find_all = |index: &SegmentIndex| {
                keys.iter().map(|key| index.find(*key)).collect::<Option<Vec<_>>>()
            };
            let found = match find_all(self.index(number)?) {
                Some(found) => found,
                None => find_all(&self.scan(number)?).unwrap_or_default(),
            };
            starts.extend(found.into_iter().flatten());
        }
        starts.sort_unstable();
        starts.dedup();
        Ok(starts)
    }

    fn read_blocks(
        &self,
        blocks: impl Iterator<Item = Result<Block>>,
        events: Range<u64>,
    ) -> impl Iterator<Item = Result<Entry>> {
        let events = events.start..events.end.min(self.end());
        let entries_of = |frames: Frames| (0..frames.len()).flat_map(move |i| frames[i].entries());
        blocks
            .flat_map(move |block| flatten(block.and_then(|b| self.read(&b)).map(entries_of)))
            .filter(move |entry| entry.as_ref().map_or(true, |e| events.contains(&e.seq().0)))
    }

    fn segment_of(&self, seq: u64) -> usize {
        self.segments.partition_point(|segment| segment.first <= seq) - 1
    }

    fn block_at(&self, seq: u64) -> Result<Option<Block>> {
        let blocks = &self.index(self.segment_of(seq))?.summary.blocks;
        let block = blocks.get(blocks.partition_point(|block| block.events.end <= seq));
        Ok(block.filter(|block| block.events.contains(&seq)).cloned())
    }

    fn read(&self, block: &Block) -> Result<Frames> {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        {
            let mut cache = cache();
            let position = cache.iter().position(|(cached, _)| cached == block);
            if let Some((block, frames)) = position.and_then(|position| cache.remove(position)) {
                cache.push_front((block, Arc::clone(&frames)));
                return Ok(frames);
            }
        }
        let frames = self.read_uncached(block).map_err(with_repair_hint)?;
        let mut cache = cache();
        cache.truncate(CACHED_BLOCKS - 1);
        cache.push_front((block.clone(), Arc::clone(&frames)));
        Ok(frames)
    }

    fn read_uncached(&self, block: &Block) -> Result<Frames> {
        let path = &self.segments[self.segment_of(block.events.start)].path;
        let bytes = match &self.memory {
            Some(memory) => memory[block.bytes.start as usize..block.bytes.end as usize].to_vec(),
            None => read_range(path, block.bytes.clone()).at(path)?,
        };
        let (mut frames, mut at, mut next) = (Vec::new(), 0, block.events.start);
        while next < block.events.end {
            let checked = Frame::decode(&bytes[at..]).and_then(|frame| match &self.mac_key {
                _ if frame.events().start != next => Err("the frame is out of place"),
                Some(key) if !frame.is_vouched_for(key) => Err("this key did not write the frame"),
                _ => Ok(frame),
            });
            let offset = block.bytes.start + at as u64;
            let frame = checked.map_err(|cause| damage_at(path, offset, next, cause))?;
            (at, next) = (at + frame.bytes().len(), frame.events().end);
            frames.push(Arc::new(frame));
        }
        Ok(frames.into())
    }

    pub(super) fn tail(&self) -> Result<&SegmentIndex> {
        self.index(self.segments.len() - 1)
    }

    pub(super) fn frontier_before_tail(&self) -> Result<Frontier> {
        match self.segments.len().checked_sub(2) {
            Some(number) => Ok(self.index(number)?.summary.frontier.clone()),
            None => Ok(Frontier::default()),
        }
    }

    fn index(&self, number: usize) -> Result<&SegmentIndex> {
        let segment = &self.segments[number];
        let fits = |index: &SegmentIndex, next: &Segment| {
            (index.summary.first, index.summary.end) == (segment.first, next.first)
                && segment.path.metadata().is_ok_and(|file| file.len() == index.summary.bytes)
        };
        let index = segment.index.get_or_init(|| {
            let sealed = self.segments.get(number + 1).and_then(|next| {
                SegmentIndex::load(&segment.path.with_extension("idx")).filter(|i| fits(i, next))
            });
            sealed.map_or_else(|| self.scan(number).map_err(with_repair_hint), Ok)
        });
        index.as_ref().map_err(Error::clone)
    }

    /// Indexes a segment from its frames. Past the checkpoint, the last segment ends quietly at the
    /// first frame that does not hold: a writer is at work there, or crashed.
    pub(super) fn scan(&self, number: usize) -> Result<SegmentIndex> {
        let Segment { first, path, .. } = &self.segments[number];
        let next = self.segments.get(number + 1).map(|next| next.first);
        let mut index = match number.checked_sub(1) {
            Some(previous) => SegmentIndex::after(&self.index(previous)?.summary, *first),
            None => SegmentIndex::default(),
        };
        for piece in pieces(&crate::durable::read_if_present(path)?.unwrap_or_default()) {
            let Summary { end, bytes: offset, head, .. } = index.summary;
            let unsigned = next.is_none() && end >= self.checkpoint.head.size;
            let checked = match piece {
                Piece::Junk { cause, .. } => Err(cause),
                Piece::Frame(frame) => self.check_link(frame, end, head, unsigned),
            };
            match checked {
                Ok(frame) => index.add_frame(&frame, offset, self.indexer),
                Err(_) if unsigned => break,
                Err(cause) => return Err(damage_at(path, offset, end, cause)),
            }
        }
        match next.map(|next| index.summary.end..next) {
            Some(gap) if gap.start != gap.end && !self.is_lost(&gap) => {
                Err(missing(&gap).within(path.display()))
            }
            _ => Ok(index),
        }
    }

    fn check_link(
        &self,
        frame: Frame,
        end: u64,
        head: Hash,
        unsigned: bool,
    ) -> Result<Frame, &'static str> {
        let start = frame.events().start;
        let after_loss = self.lost.iter().any(|lost| lost.end == start && lost.start <= end);
        if !after_loss && (start, frame.previous()) != (end, head) {
            return Err("the frame does not continue the chain");
        }
        match &self.mac_key {
            Some(key) if unsigned && !frame.is_vouched_for(key) => Err("its MAC is wrong"),
            _ => Ok(frame),
        }
    }

    fn is_lost(&self, gap: &Range<u64>) -> bool {
        self.lost.iter().any(|lost| lost.start <= gap.start && gap.end <= lost.end)
    }
}

impl Tree for Reader {
    fn subtree(&self, subtree: Subtree) -> Result<Hash> {
        if !self.lost.is_empty() {
            return Err(Error::damaged("a ledger that has lost events can prove nothing"));
        }
        let last = subtree.leaves().end - 1;
        match subtree.level {
            0 => Ok(leaf_hash(self.entry(Seq(last))?.hash())),
            level @ 1..LOWEST_STORED_LEVEL => {
                let child = |index| self.subtree(Subtree { level: level - 1, index });
                Ok(node_hash(child(2 * subtree.index)?, child(2 * subtree.index + 1)?))
            }
            _ => {
                let stored = &self.index(self.segment_of(last))?.summary.subtrees;
                let found = stored.iter().find(|(stored, _)| *stored == subtree);
                found.map(|(_, hash)| *hash).ok_or_else(|| missing(&subtree.leaves()))
            }
        }
    }
}

fn flatten<I: IntoIterator>(items: Result<I>) -> impl Iterator<Item = Result<I::Item>> {
    let (items, error) = items.map_or_else(|e| (None, Some(Err(e))), |items| (Some(items), None));
    items.into_iter().flatten().map(Ok).chain(error)
}

fn missing(events: &Range<u64>) -> Error {
    Error::damaged(format!("{}: missing", name_events(events)))
}

fn damage_at(path: &Path, offset: u64, seq: u64, cause: &str) -> Error {
    Error::damaged(format!("{}, byte {offset}, from event {seq}: {cause}", path.display()))
}

fn with_repair_hint(error: Error) -> Error {
    if error.kind() == crate::ErrorKind::Damaged { error.with_hint(REPAIR_HINT) } else { error }
}
