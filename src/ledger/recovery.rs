//! Taking a ledger up as the last writer left it, cleanly or not.

use std::fs::{self, File};
use std::path::Path;

use super::store::{SledOwnership, Store};
use super::{Layout, Reader, frames_in, name_events};
use crate::support::error::{AtPath, Error, Result};
use crate::support::{durable, parallel};

/// The writer signs what the frontier says, and that starts from an index file. So it must be shown
/// to lead to the root that was last signed.
pub(super) fn check_frontier(reader: &Reader) -> Result<()> {
    let signed = &reader.checkpoint.head;
    let mut frontier = reader.frontier_before_tail()?;
    for entry in reader.entries(frontier.size()..signed.size) {
        frontier.push_entry(entry?.hash());
    }
    if (frontier.size(), frontier.root()) == (signed.size, signed.root) {
        return Ok(());
    }
    Err(Error::damaged("the journal's last segment does not lead to the checkpoint"))
}

/// Opens a segment to append at `whole_bytes`. What lies past that is a torn tail, and is set aside.
pub(super) fn open_segment(layout: &Layout, first: u64, whole_bytes: u64) -> Result<File> {
    let path = layout.segment(first);
    let file = layout.open_to_append(&path)?;
    if file.metadata().at(&path)?.len() > whole_bytes {
        let torn = super::index::read_range(&path, whole_bytes..u64::MAX).at(&path)?;
        layout.keep_aside(&format!("torn-tail-{first}-{whole_bytes}"), &torn)?;
        // Windows does not let a handle that only appends shorten its file.
        File::options().write(true).open(&path).and_then(|f| f.set_len(whole_bytes)).at(&path)?;
    }
    // Frames that a killed writer left unsynced are about to be signed.
    file.sync_all().at(&path)?;
    durable::sync_parent(&path)?;
    Ok(file)
}

/// Opens sled if it was closed cleanly and agrees with the journal, and rebuilds it otherwise.
pub(super) fn open_store(layout: &Layout, reader: &Reader) -> Result<Store> {
    let ahead = |end: u64| {
        let cause = format!("{}: missing, though sled had them", name_events(&(reader.end()..end)));
        Error::damaged(cause).within(layout.journal().display())
    };
    let closed = layout.read_clean_close()?;
    if let Some(closed) = closed.as_ref().filter(|closed| closed.size > reader.end()) {
        return Err(ahead(closed.size));
    }
    durable::remove(&layout.clean_close())?;
    let existed = layout.sled().join("db").is_file();
    let old = existed.then(|| {
        Store::open(&layout.sled(), layout.sled_ownership()).and_then(|s| Ok((s.end()?, s)))
    });
    let damaged = match old {
        Some(Ok((Some(end), _))) if end > reader.end() => return Err(ahead(end)),
        Some(Ok((Some(end), store))) if closed.is_some() && end == reader.end() => {
            return Ok(store);
        }
        // It may pass. If it does not, the next writer finds no clean close and sets sled aside.
        Some(Err(error)) if closed.is_some() && error.kind() == crate::ErrorKind::Io => {
            return Err(error);
        }
        // After a crash that is no evidence of anything, and not worth the room that the gate needs.
        Some(Err(_)) => closed.is_some() || has_room_for_two_stores(layout, reader),
        Some(Ok((_, store))) => {
            // The disk has the room of its files back only once they are closed.
            drop(store);
            closed.is_some()
        }
        None => closed.is_some(),
    };
    rebuild_store(layout, reader, damaged)?;
    Store::open(&layout.sled(), layout.sled_ownership())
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
    let read = |number: usize| {
        let index = reader.scan(number)?;
        let path = &reader.segments[number].path;
        let bytes = if index.summary.bytes > 0 { fs::read(path).at(path)? } else { Vec::new() };
        let frames = frames_in(&bytes).take_while(|f| f.events().end <= index.summary.end);
        let frames: Vec<_> = frames.map(|f| (f.events().start, f.bytes().to_vec())).collect();
        Ok((index, frames))
    };
    parallel::in_order(0..reader.segments.len(), read, |(index, frames)| {
        store.put_postings(&index)?;
        store.put_frames(&frames)
    })?;
    store.put_checkpoint(&reader.checkpoint.to_string())?;
    store.close()
}

/// Writes the index of each sealed segment that lacks one, and gives their number.
pub(super) fn restore_indexes(layout: &Layout, reader: &Reader) -> Result<usize> {
    let mut restored = 0;
    for (number, segment) in reader.segments.iter().enumerate().take(reader.segments.len() - 1) {
        if !layout.index(segment.first).exists() {
            layout.write(&layout.index(segment.first), &reader.scan(number)?.to_bytes())?;
            restored += 1;
        }
    }
    Ok(restored)
}
