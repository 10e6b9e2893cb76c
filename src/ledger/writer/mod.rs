//! The one writer. The order is: append to the journal, sync, acknowledge, copy to sled, sign.

mod background;
mod erasure;
mod own_ledger;
mod packer;
mod side_files;
mod sled_copy;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use self::background::{SideFileUpkeep, Sled};
use self::packer::{PackedFrame, Packer};
use super::proof::{Hash, SignedCheckpoint, SigningKey};
use super::reader::{Pick, Segment, mac_key, vocabulary, with_repair_hint};
use super::recovery::{LastClose, check_frontier, open_segment, open_store, sled_may_have_more};
use super::{Entry, Indexer, Key, Keyring, Layout, Reader, SegmentIndex, Seq, Unit, name_events};
use crate::support::error::{AtPath, Error, Result};
use crate::support::task::Pace;
use crate::support::{durable, parallel};

pub use self::own_ledger::OwnLedger;
pub use self::side_files::Backlog;
pub use self::sled_copy::Milestone;

/// A segment is sealed past either bound, which bounds the scan that opening a ledger costs.
const SEGMENT_BYTES: u64 = 8 << 20;
const SEGMENT_EVENTS: u64 = if cfg!(test) { 600 } else { 1 << 16 };
/// Each copy to sled has a fixed cost, so small frames wait until there are so many, or for a signing.
const FRAMES_PER_COPY: usize = 16;
/// Under a second, so that a caller who ticks ten times a second keeps the promise of one.
const SIGN_EVERY: Duration = Duration::from_millis(800);

/// Appends to a ledger. Dropping it without [`Writer::close`] is as a crash: it loses what was not
/// committed, and nothing else.
pub struct Writer {
    ledger: OwnLedger,
    reader: Reader,
    vocabulary: u64,
    segment: File,
    sled: Sled,
    side_files: SideFileUpkeep,
    packer: Packer,
    /// Frames that sled gets once the journal is synced, so that it is never ahead.
    unsynced: Vec<(u64, Vec<u8>)>,
    /// Synced frames that sled gets at a later tick, so that no answer waits for it.
    uncopied: Vec<(u64, Vec<u8>)>,
    signed_at: Instant,
    failure: OnceLock<Error>,
    // Last, so that it is released after sled is, and after every thread behind the writer has stopped.
    _lock: File,
}

impl Writer {
    /// Makes a ledger with no events in a folder that is empty or absent.
    pub fn create(layout: &Layout, keyring: &Keyring, key: &SigningKey) -> Result<()> {
        let dir = layout.dir.display();
        if layout.exists() {
            return Err(Error::input(format!("there is already a ledger at {dir}")));
        }
        if durable::names_in(&layout.dir)?.iter().any(|name| name != "lost+found") {
            return Err(Error::input(format!("{dir} is not empty"))
                .with_hint("name an empty or new folder with --ledger"));
        }
        durable::create_dir(&layout.dir)?;
        let _lock = layout.lock()?;
        keyring.save(key)?;
        layout.write_identity(key.public())?;
        let empty = SegmentIndex::default().summary.frontier.root();
        layout.write_checkpoint(&SignedCheckpoint::sign(0, empty, key))?;
        durable::create_dir(&layout.journal())
    }

    /// `vocabulary` is the number of kinds and words that `indexer` knows. A ledger with an event
    /// that needs more is refused, and left as it is. `pace` says whether to wait for sled.
    pub fn open(
        layout: &Layout,
        keyring: &Keyring,
        indexer: Indexer,
        vocabulary: u64,
        pace: Pace,
    ) -> Result<Self> {
        let key = keyring.require(&layout.read_identity()?)?;
        Self::open_locked(layout.clone(), layout.lock()?, key, indexer, vocabulary, pace)
    }

    pub(super) fn open_locked(
        layout: Layout,
        lock: File,
        key: SigningKey,
        indexer: Indexer,
        vocabulary: u64,
        pace: Pace,
    ) -> Result<Self> {
        if let Some(lost) = layout.read_lost()?.first() {
            return Err(Error::damaged(format!("this ledger has lost {}", name_events(lost)))
                .with_hint("go on in a new one: `gateledger --ledger NEW init --after OLD`"));
        }
        let reader = Reader::open(&layout, indexer, Some(&key))?.with_unsigned(true);
        let under_mark = reader.segments_under_mark(vocabulary);
        reader.require_known_from(under_mark, under_mark)?;
        let tail = reader.tail()?.summary.clone();
        let head = match tail.end.checked_sub(1) {
            Some(last) => reader.entry(Seq(last))?.hash(),
            None => Hash::default(),
        };
        check_frontier(&reader).map_err(with_repair_hint)?;
        let last_close = LastClose::take(&layout, &reader).map_err(with_repair_hint)?;
        let waits_for_sled = pace == Pace::Foreground || sled_may_have_more(&layout, &reader)?;
        let sled = if waits_for_sled {
            Sled::Open(open_store(&layout, &reader, last_close).map_err(with_repair_hint)?)
        } else {
            Sled::Closed
        };
        let sealed = reader.segments.len() - 1;
        if under_mark < sealed {
            let last = &reader.index(sealed - 1)?.summary;
            layout.write_vocabulary_mark(&vocabulary::mark(vocabulary, last))?;
        }
        // A gate commits too often to gain from other threads, and must not fail for want of one.
        let is_gate = pace == Pace::Background;
        let packing =
            if is_gate || parallel::threads() == 1 { Pace::Foreground } else { Pace::Background };
        let mut writer = Self {
            segment: open_segment(&layout, tail.first, tail.bytes)?,
            sled,
            side_files: SideFileUpkeep::default(),
            packer: Packer::new(Seq(tail.end), head, mac_key(&key), packing),
            unsynced: Vec::new(),
            uncopied: Vec::new(),
            signed_at: Instant::now(),
            failure: OnceLock::new(),
            ledger: OwnLedger { layout, key, indexer },
            reader,
            vocabulary,
            _lock: lock,
        };
        writer.sign()?;
        if !waits_for_sled {
            writer.start_opening_sled(last_close);
        }
        Ok(writer)
    }

    pub fn layout(&self) -> &Layout {
        &self.ledger.layout
    }

    /// Reads what has been written out. [`Writer::commit`] writes out everything.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Signs, and gives a reader of the ledger as it now stands, to use while writing goes on.
    pub fn snapshot(&mut self) -> Result<Reader> {
        self.sign()?;
        self.ledger.read_signed()
    }

    /// As [`Reader::entries_near`], answered by sled if there are no lookup tables.
    pub fn entries_near(&self, key: Key) -> impl Iterator<Item = Result<Entry>> {
        self.reader.entries_in(self.blocks_near(key))
    }

    /// As [`Reader::last_near`], among uncommitted events too.
    pub fn last_near<T>(&mut self, key: Key, pick: impl Pick<T>) -> Result<Option<T>> {
        self.write_out(key)?;
        self.reader.last_near(key, pick)
    }

    /// Lets [`Writer::reader`] see every appended event that has `key`.
    pub fn write_out(&mut self, key: Key) -> Result<()> {
        if self.packer.open_frame_has(key) {
            self.packer.close_frame(Pace::Foreground);
        }
        if self.packer.has_closed_frames() {
            self.guarded(Self::write_closed_frames)
        } else {
            Ok(())
        }
    }

    fn blocks_near(&self, key: Key) -> Result<Vec<u64>> {
        // sled reads a bucket for every segment. Lookup tables take no longer as the ledger grows.
        let has_tables = self.reader.tables().end() > 0;
        let Some(store) = self.store().filter(|_| !has_tables) else {
            return self.reader.blocks_near(&[key]);
        };
        // A sled that fails once goes on failing, until the next writer rebuilds it.
        let mut starts = store.find(key).inspect_err(|error| self.stop_writing(error))?;
        // sled gets the last segment's postings when that is sealed or the ledger is closed.
        starts.extend(self.reader.tail()?.find(key).unwrap_or_default());
        starts.sort_unstable();
        starts.dedup();
        Ok(starts)
    }

    /// A key for hashes that only the holder of the signing key can make.
    pub fn secret(&self, purpose: &str) -> [u8; 32] {
        self.ledger.key.derive(purpose)
    }

    /// An empty unit. It must be appended before another is.
    pub fn unit(&self) -> Unit {
        Unit::starting_at(self.packer.end())
    }

    /// Adds a unit. It is durable, and may be acknowledged, after the next [`Writer::commit`].
    pub fn append(&mut self, unit: &Unit) -> Result<()> {
        self.guarded(|writer| {
            writer.packer.add(unit);
            while let Some(frame) = writer.packer.next_due()? {
                writer.write(frame)?;
            }
            Ok(())
        })?;
        self.tick()
    }

    /// Makes everything appended durable.
    pub fn commit(&mut self) -> Result<()> {
        self.guarded(|writer| {
            writer.packer.close_frame(Pace::Foreground);
            writer.write_closed_frames()?;
            writer.sync()
        })
    }

    /// Signs, or copies frames to sled, if that is due. A caller that waits between appends calls
    /// this meanwhile.
    pub fn tick(&mut self) -> Result<()> {
        if self.signed_at.elapsed() >= SIGN_EVERY {
            self.sign()
        } else if self.uncopied.len() >= FRAMES_PER_COPY {
            self.guarded(Self::copy_to_sled)
        } else {
            self.guarded(|_| Ok(()))
        }
    }

    /// Commits, and signs a checkpoint over everything.
    pub fn sign(&mut self) -> Result<()> {
        self.commit()?;
        self.guarded(Self::sign_synced)
    }

    /// Takes the present checkpoint back with witnesses' cosignatures on it.
    pub fn keep_cosigned(&mut self, cosigned: SignedCheckpoint) -> Result<()> {
        self.reader.keep_cosigned(cosigned);
        self.guarded(|writer| writer.layout().write_checkpoint(&writer.reader.checkpoint))
    }

    pub fn close(mut self) -> Result<SignedCheckpoint> {
        self.settle()?;
        self.sign()?;
        self.close_sled()?;
        let checkpoint = self.reader.checkpoint.clone();
        self.layout().write_clean_close(checkpoint.head.size)?;
        Ok(checkpoint)
    }

    /// After one failure the state of the disk is unknown, so nothing more is written.
    fn guarded<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        write(self).inspect_err(|error| self.stop_writing(error))
    }

    /// Makes every later write, and closing, fail with `cause`. The next writer recovers as after
    /// a crash.
    pub fn stop_writing(&self, cause: &Error) {
        self.failure.get_or_init(|| cause.clone());
    }

    fn write_closed_frames(&mut self) -> Result<()> {
        while let Some(frame) = self.packer.next_closed()? {
            self.write(frame)?;
        }
        Ok(())
    }

    fn write(&mut self, PackedFrame { bytes, digest }: PackedFrame) -> Result<()> {
        let tail = &self.reader.tail()?.summary;
        if tail.bytes >= SEGMENT_BYTES || tail.end - tail.first >= SEGMENT_EVENTS {
            self.start_segment()?;
        }
        let segment = self.reader.segments.last_mut().expect("a reader has a segment");
        self.segment.write_all(&bytes).at(&segment.path)?;
        if let Some(Ok(index)) = segment.index.get_mut() {
            index.add(&digest, index.summary.bytes..index.summary.bytes + bytes.len() as u64);
        }
        self.unsynced.push((digest.events.start, bytes));
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        if self.unsynced.is_empty() {
            return Ok(());
        }
        self.segment.sync_data().at(&self.layout().segment(self.reader.tail()?.summary.first))?;
        self.uncopied.append(&mut self.unsynced);
        Ok(())
    }

    fn sign_synced(&mut self) -> Result<()> {
        self.copy_to_sled()?;
        let frontier = &self.reader.tail()?.summary.frontier;
        if frontier.size() > self.reader.checkpoint.head.size {
            let checkpoint =
                SignedCheckpoint::sign(frontier.size(), frontier.root(), &self.ledger.key);
            self.layout().write_checkpoint(&checkpoint)?;
            self.reader.checkpoint = checkpoint;
        }
        self.signed_at = Instant::now();
        Ok(())
    }

    /// Seals the last segment. It is signed first, so that only the last can hold unsigned events.
    fn start_segment(&mut self) -> Result<()> {
        self.sync()?;
        self.sign_synced()?;
        let sealed = self.reader.tail()?;
        self.layout().write(&self.layout().index(sealed.summary.first), &sealed.to_bytes())?;
        self.layout().write_vocabulary_mark(&vocabulary::mark(self.vocabulary, &sealed.summary))?;
        if let Some(store) = self.store() {
            store.put_postings(sealed)?;
        }
        let first = sealed.summary.end;
        let index = SegmentIndex::after(&sealed.summary, first);
        self.segment = open_segment(self.layout(), first, 0)?;
        // The sealed index is read back from its file when needed, which keeps memory flat.
        self.reader.segments.last_mut().map(|sealed| sealed.index.take());
        let path = self.layout().segment(first);
        self.reader.segments.push(Segment::indexed(first, path, index));
        Ok(())
    }
}
