//! Taking a ledger up as the last writer left it, cleanly or not.

use std::fs::File;
use std::path::Path;

use super::index::read_range;
use super::proof::tree::{Frontier, Subtree, Tree};
use super::store::{SledOwnership, Store};
use super::{Frame, Indexer, Layout, Reader, frames_in, name_events};
use crate::support::error::{AtPath, Error, Result};
use crate::support::{durable, parallel};

/// The writer signs what the frontier says, and that starts from an index file. So it must be shown
/// to lead to the root that was last signed.
pub(super) fn check_frontier(reader: &Reader) -> Result<()> {
    let signed = reader.checkpoint.head.size;
    // Opening the reader has shown that these subtrees lead to the signed root.
    let mut frontier = Frontier::default();
    for subtree in Subtree::covering(0..signed) {
        frontier.push(subtree.level, reader.subtree(subtree)?, |_, _| {});
    }
    for entry in reader.entries(signed..reader.end()) {
        frontier.push_entry(entry?.hash());
    }
    if frontier == reader.tail()?.summary.frontier {
        return Ok(());
    }
    Err(Error::damaged("the journal's last segment does not lead to the checkpoint"))
}

/// Whether sled may have events that the journal has lost, as to a torn tail or a partial restore.
/// They may be uses of approvals, so that must be known before anything is decided or appended.
pub(super) fn sled_may_have_more(layout: &Layout, reader: &Reader) -> Result<bool> {
    let tail = &reader.tail()?.summary;
    let is_torn = layout.segment(tail.first).metadata().is_ok_and(|file| file.len() > tail.bytes);
    Ok(is_torn || Store::may_reach_past(&layout.sled(), tail.end))
}

/// Opens a segment to append at `whole_bytes`. What lies past that is a torn tail, and is set aside.
pub(super) fn open_segment(layout: &Layout, first: u64, whole_bytes: u64) -> Result<File> {
    let path = layout.segment(first);
    let file = layout.open_to_append(&path)?;
    if file.metadata().at(&path)?.len() > whole_bytes {
        let torn = read_range(&path, whole_bytes..u64::MAX).at(&path)?;
        layout.keep_aside(&format!("torn-tail-{first}-{whole_bytes}"), &torn)?;
        // Windows does not let a handle that only appends shorten its file.
        File::options().write(true).open(&path).and_then(|f| f.set_len(whole_bytes)).at(&path)?;
    }
    // Frames that a killed writer left unsynced are about to be signed.
    file.sync_all().at(&path)?;
    durable::sync_parent(&path)?;
    Ok(file)
}

/// How the last writer left the ledger.
#[derive(Clone, Copy)]
pub(super) struct LastClose {
    was_clean: bool,
    /// The number of events that the journal had then.
    journal_end: u64,
}

impl LastClose {
    /// Reads the mark of a clean close, and takes it away, since sled is about to change.
    pub fn take(layout: &Layout, reader: &Reader) -> Result<Self> {
        let closed = layout.read_clean_close()?;
        let last_close = Self { was_clean: closed.is_some(), journal_end: reader.end() };
        if let Some(closed) = closed.filter(|closed| closed.size > reader.end()) {
            return Err(last_close.sled_is_ahead(layout, closed.size));
        }
        durable::remove(&layout.clean_close())?;
        Ok(last_close)
    }

    fn sled_is_ahead(self, layout: &Layout, sled_end: u64) -> Error {
        let events = name_events(&(self.journal_end..sled_end));
        Error::damaged(format!("{events}: missing, though sled had them"))
            .within(layout.journal().display())
    }
}

/// What the last writer left of sled.
enum OldStore {
    /// It was closed cleanly, and agrees with the journal.
    Current(Box<Store>),
    /// It has this many events, which the journal does not.
    Ahead(u64),
    /// It has to be built anew. If it shows damage, it is set aside.
    Unusable { is_evidence: bool },
}

impl OldStore {
    fn open(layout: &Layout, reader: &Reader, last_close: LastClose) -> Result<Self> {
        let LastClose { was_clean, journal_end } = last_close;
        if !layout.sled().join("db").is_file() {
            return Ok(Self::Unusable { is_evidence: was_clean });
        }
        let opened = Store::open(&layout.sled(), layout.sled_ownership());
        Ok(match opened.and_then(|store| Ok((store.end()?, store))) {
            Ok((Some(end), _)) if end > journal_end => Self::Ahead(end),
            Ok((Some(end), store)) if was_clean && end == journal_end => {
                Self::Current(store.into())
            }
            Ok(_) => Self::Unusable { is_evidence: was_clean },
            // It may pass. If it does not, the next writer finds no clean close and sets sled aside.
            Err(error) if was_clean && error.kind() == crate::ErrorKind::Io => return Err(error),
            // After a crash that is no evidence of anything, and not worth the room that the gate needs.
            Err(_) => {
                Self::Unusable { is_evidence: was_clean || has_room_for_two_stores(layout, reader) }
            }
        })
    }

    /// The store, built anew if need be, with the first event that it lacks.
    fn take_up(
        self,
        layout: &Layout,
        reader: &Reader,
        last_close: LastClose,
    ) -> Result<(Store, u64)> {
        match self {
            Self::Current(store) => Ok((*store, last_close.journal_end)),
            Self::Ahead(end) => Err(last_close.sled_is_ahead(layout, end)),
            Self::Unusable { is_evidence } => {
                rebuild_store(layout, reader, is_evidence)?;
                Ok((Store::open(&layout.sled(), layout.sled_ownership())?, reader.end()))
            }
        }
    }
}

/// Opens sled if it was closed cleanly and agrees with the journal, and rebuilds it otherwise.
pub(super) fn open_store(layout: &Layout, reader: &Reader, last_close: LastClose) -> Result<Store> {
    let old = OldStore::open(layout, reader, last_close)?;
    old.take_up(layout, reader, last_close).map(|(store, _)| store)
}

/// As [`open_store`], while the journal grows. It gives too the first event that sled lacks.
pub(super) fn open_store_behind_writer(
    layout: &Layout,
    reader: &Reader,
    last_close: LastClose,
) -> Result<(Store, u64)> {
    let old = OldStore::open(layout, reader, last_close)?;
    if let OldStore::Ahead(_) = old {
        // The journal may soon be as long, and the next writer would take this for a crash's leavings.
        layout.move_sled_aside()?;
    }
    old.take_up(layout, reader, last_close)
}

/// Builds sled anew from the journal. The old copy goes only once the new one is whole, or, on a
/// disk without room for both, once the whole journal has been read without a fault.
pub(super) fn rebuild_store(layout: &Layout, reader: &Reader, keep_old: bool) -> Result<()> {
    let ownership = layout.sled_ownership();
    let building = durable::partial_path(&layout.sled());
    durable::remove(&building)?;
    if !keep_old && layout.sled().exists() && !has_room_for_two_stores(layout, reader) {
        parallel::in_order(0..reader.segments.len(), |number| reader.scan(number).map(drop), Ok)?;
        // By way of the scratch name, so that a crash leaves no half of it to be taken for damage.
        durable::rename(&layout.sled(), &building)?;
        durable::remove(&building)?;
    }
    if let Err(error) = build_store(&building, ownership, reader) {
        // It may be what fills the disk. The first error is the one to report.
        let _ = durable::remove(&building);
        return Err(error);
    }
    if keep_old {
        layout.move_sled_aside()?
    } else {
        durable::remove(&layout.sled())?
    }
    durable::rename(&building, &layout.sled())
}

/// A generous guess, since a wrong no costs only one more reading of the journal.
fn has_room_for_two_stores(layout: &Layout, reader: &Reader) -> bool {
    const SLED_BYTES_PER_JOURNAL_BYTE: u64 = 4;
    const SPARE_BYTES: u64 = 32 << 20;
    let files = reader.segments.iter().filter_map(|segment| segment.path.metadata().ok());
    let journal: u64 = files.map(|file| file.len()).sum();
    let needed = SLED_BYTES_PER_JOURNAL_BYTE * journal + SPARE_BYTES;
    durable::free_bytes(&layout.dir).is_none_or(|free| free >= needed)
}

fn build_store(dir: &Path, ownership: SledOwnership, reader: &Reader) -> Result<()> {
    let store = Store::open(dir, ownership)?;
    copy_to_store(&store, reader, 0)?;
    store.put_checkpoint(&reader.checkpoint.to_string())?;
    store.close()
}

/// Gives sled the reader's frames from event `from` on, with their postings, and gives their end.
pub(super) fn copy_to_store(store: &Store, reader: &Reader, from: u64) -> Result<u64> {
    let last = reader.segments.len() - 1;
    let read = |number: usize| {
        let mut frames = Vec::new();
        let mut keep = |frame: &Frame| {
            if frame.events().start >= from {
                frames.push((frame.events().start, frame.bytes().to_vec()));
            }
        };
        // An index file has its postings in another form, and the last segment's are in memory.
        if number < last {
            let scanned = reader.scan_showing(number, keep)?;
            return Ok((Some(scanned), frames));
        }
        let tail = &reader.tail()?.summary;
        if let Some(first) = tail.blocks_over(&(from..u64::MAX)).first() {
            let path = &reader.segments[last].path;
            let bytes = read_range(path, first.bytes.start..tail.bytes).at(path)?;
            frames_in(&bytes).for_each(|frame| keep(&frame));
        }
        Ok((None, frames))
    };
    parallel::in_order(reader.segment_of(from)..=last, read, |(scanned, frames)| {
        store.put_postings(scanned.as_ref().unwrap_or(reader.tail()?))?;
        store.put_frames(&frames)
    })?;
    Ok(reader.tail()?.summary.end)
}

/// Writes the index of the segment that begins at `first`, if it is sealed and lacks one.
pub(super) fn restore_index(layout: &Layout, first: u64, indexer: Indexer) -> Result<()> {
    if layout.index(first).exists() || layout.segments()?.last() == Some(&first) {
        return Ok(());
    }
    let reader = Reader::open_unchecked(layout, indexer)?;
    layout.write(&layout.index(first), &reader.scan(reader.segment_of(first))?.to_bytes())
}
