//! Reading the journal, or a bundle: no lock is taken and no byte is changed.

mod blocks;
mod indexes;
mod proofs;
mod replaced;
mod side_files;
mod tail_index;
pub(super) mod vocabulary;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::index::Block;
use super::proof::tree::Tree;
use super::proof::{Hash, SignedCheckpoint, SigningKey, VerifierKey};
use super::{Entry, Frame, Indexer, Layout, REPAIR_HINT, SegmentIndex, Seq, Tables, name_events};
use crate::{Error, Result};

pub use self::tail_index::TAIL_INDEX;

type Frames = Arc<[Arc<Frame>]>;

/// The ledger as it stood when it was opened. What it cannot read whole is an error, never a gap.
/// Only a text that is redacted meanwhile may be read as absent.
pub struct Reader {
    key: VerifierKey,
    pub(super) checkpoint: SignedCheckpoint,
    pub(super) segments: Vec<Segment>,
    indexer: Indexer,
    /// With it, every frame that is read is shown to be the key holder's.
    mac_key: Option<[u8; 32]>,
    /// The BLAKE3 of each block that has been shown so, which a second pass need not show again.
    vouched: Mutex<HashSet<Hash>>,
    /// The one segment's bytes, if they are not in a file.
    memory: Option<Vec<u8>>,
    lost: Vec<Range<u64>>,
    shows_unsigned: bool,
    /// It has not so much as indexed what comes after its checkpoint.
    stops_at_checkpoint: bool,
    /// The ledger whose side files it uses.
    side_files: Option<Layout>,
    tables: Mutex<Option<Arc<Tables>>>,
    /// It holds only some trials of its runs.
    pub is_excerpt: bool,
    is_bundle: bool,
    /// The file `vocabulary`, if there is one.
    vocabulary_mark: Option<String>,
    /// Whether this build can read every event, once that has been checked.
    all_known: OnceLock<Result<()>>,
    /// By their events, the places of blocks that a redaction has moved since they were indexed.
    moved: Mutex<HashMap<Range<u64>, Range<u64>>>,
    cache: Mutex<VecDeque<(Block, Frames)>>,
}

/// Makes something of an entry, or passes it over with `None`.
pub trait Pick<T>: FnMut(Entry) -> Result<Option<T>> {}

impl<T, F: FnMut(Entry) -> Result<Option<T>>> Pick<T> for F {}

/// Where a bundle's bytes are.
pub enum BundleBytes {
    File(PathBuf),
    Memory(Vec<u8>),
}

pub(super) struct Segment {
    pub first: u64,
    pub path: PathBuf,
    pub index: OnceLock<Result<SegmentIndex>>,
    /// An index from the frames, for look-ups and proofs once the index's file has failed.
    rescanned: OnceLock<Result<SegmentIndex>>,
}

impl Segment {
    /// A segment whose index is loaded when it is first needed.
    fn unread(first: u64, path: PathBuf) -> Self {
        Self { first, path, index: OnceLock::new(), rescanned: OnceLock::new() }
    }

    pub fn indexed(first: u64, path: PathBuf, index: SegmentIndex) -> Self {
        Self { index: OnceLock::from(Ok(index)), ..Self::unread(first, path) }
    }
}

pub(super) fn mac_key(key: &SigningKey) -> [u8; 32] {
    key.derive("gateledger format 1 frame MAC")
}

impl Reader {
    /// Opens the signed part of a ledger. With its signing key, frames are authenticated as well.
    pub fn open(layout: &Layout, indexer: Indexer, key: Option<&SigningKey>) -> Result<Self> {
        let reader = Self::open_unchecked(layout, indexer).map_err(with_repair_hint)?;
        Self { mac_key: key.map(mac_key), side_files: Some(layout.clone()), ..reader }
            .checked(layout)
    }

    /// Opens the ledger as it stood at one of its checkpoints, however it has grown since.
    pub fn open_at(
        layout: &Layout,
        indexer: Indexer,
        key: Option<&SigningKey>,
        checkpoint: SignedCheckpoint,
    ) -> Result<Self> {
        let mut reader = Self::open_unchecked(layout, indexer).map_err(with_repair_hint)?;
        checkpoint.verify(&reader.key)?;
        reader.segments.retain(|segment| segment.first < checkpoint.head.size.max(1));
        let reader = Self { checkpoint, stops_at_checkpoint: true, ..reader };
        Self { mac_key: key.map(mac_key), side_files: Some(layout.clone()), ..reader }
            .checked(layout)
    }

    /// As [`Reader::open`], for checking the side files against.
    pub fn open_without_side_files(layout: &Layout, indexer: Indexer) -> Result<Self> {
        Self::open_unchecked(layout, indexer).map_err(with_repair_hint)?.checked(layout)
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

    /// Reads no segment yet, and so has not shown that they are what the checkpoint signs.
    pub(super) fn open_unchecked(layout: &Layout, indexer: Indexer) -> Result<Self> {
        let public = layout.read_identity()?;
        // The checkpoint comes first: the journal is then at least as long, even beside a writer.
        let checkpoint = layout.read_checkpoint()?;
        checkpoint.verify(&public).map_err(|e| e.within(layout.checkpoint().display()))?;
        let vocabulary_mark = layout.read_vocabulary_mark()?;
        let mut firsts = layout.segments()?;
        if firsts.first() != Some(&0) {
            // The segment that should be there, so that reading it names what is missing.
            firsts.insert(0, 0);
        }
        let segment = |first| Segment::unread(first, layout.segment(first));
        let mut reader = Self::over(firsts.into_iter().map(segment), public, checkpoint, indexer);
        reader.lost = layout.read_lost()?;
        reader.vocabulary_mark = vocabulary_mark;
        Ok(reader)
    }

    fn checked(self, layout: &Layout) -> Result<Self> {
        self.check_against_checkpoint(layout).map_err(with_repair_hint)?;
        Ok(self)
    }

    fn check_against_checkpoint(&self, layout: &Layout) -> Result<()> {
        let end = self.tail()?.summary.end;
        let signed = &self.checkpoint.head;
        let place = layout.journal();
        if end < signed.size && !self.is_lost(&(end..signed.size)) {
            return Err(missing(&(end..signed.size)).within(place.display()));
        }
        if self.lost.is_empty() && self.root(0..signed.size)? != signed.root {
            let cause = "these are not the events that the checkpoint signs";
            return Err(Error::damaged(cause).within(place.display()));
        }
        Ok(())
    }

    /// Reads frames that the caller has indexed and checked.
    pub fn of_bundle(
        source: BundleBytes,
        index: SegmentIndex,
        key: VerifierKey,
        checkpoint: SignedCheckpoint,
        indexer: Indexer,
    ) -> Self {
        let (path, memory) = match source {
            BundleBytes::File(path) => (path, None),
            BundleBytes::Memory(bytes) => ("bundle".into(), Some(bytes)),
        };
        let segment = Segment::indexed(0, path, index);
        Self {
            memory,
            is_bundle: true,
            ..Self::over([segment].into_iter(), key, checkpoint, indexer)
        }
    }

    fn over(
        segments: impl Iterator<Item = Segment>,
        key: VerifierKey,
        checkpoint: SignedCheckpoint,
        indexer: Indexer,
    ) -> Self {
        let segments = segments.collect();
        let lost = Vec::new();
        let cache = Mutex::default();
        Self {
            key,
            checkpoint,
            segments,
            indexer,
            mac_key: None,
            vouched: Mutex::default(),
            memory: None,
            lost,
            shows_unsigned: false,
            stops_at_checkpoint: false,
            side_files: None,
            tables: Mutex::default(),
            is_excerpt: false,
            is_bundle: false,
            vocabulary_mark: None,
            all_known: OnceLock::new(),
            moved: Mutex::default(),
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

    /// Shows witnesses' cosignatures on its checkpoint from now on.
    pub fn keep_cosigned(&mut self, cosigned: SignedCheckpoint) {
        assert_eq!(cosigned.head, self.checkpoint.head, "a cosignature changes no checkpoint");
        self.checkpoint = cosigned;
    }

    /// Whether every event before [`Reader::end`] is there, as in a ledger that has lost none.
    pub fn is_whole(&self) -> bool {
        !self.is_bundle && self.lost.is_empty()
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
}

fn missing(events: &Range<u64>) -> Error {
    Error::damaged(format!("{}: missing", name_events(events)))
}

fn damage_at(path: &Path, offset: u64, seq: u64, cause: &str) -> Error {
    Error::damaged(format!("{}, byte {offset}, from event {seq}: {cause}", path.display()))
}

pub(super) fn with_repair_hint(error: Error) -> Error {
    if error.kind() == crate::ErrorKind::Damaged { error.with_hint(REPAIR_HINT) } else { error }
}
