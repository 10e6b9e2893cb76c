//! Copying a ledger's folder as it stood at one moment, while a writer may be at work in it.

use std::path::Path;

use walkdir::WalkDir;

use super::index::read_range;
use super::recovery::rebuild_store;
use super::{Indexer, Layout, Reader};
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};
use crate::support::observer::{self, Meter};

/// Fills the empty folder `to` with every event that had been acknowledged when this was called.
/// The copy is as private as the original. It has no side files, which a writer builds again.
pub fn copy(from: &Layout, to: &Layout, indexer: Indexer) -> Result<()> {
    // Before the checkpoint, so that it speaks of no later event.
    let vocabulary_mark = from.read_vocabulary_mark()?;
    let reader = moment_to_copy(from, indexer)?;
    from.create_dir(&to.journal())?;
    let progress = Meter::new("segments copied", Some(reader.segments.len() as u64));
    for (number, segment) in reader.segments.iter().enumerate() {
        observer::check_cancelled()?;
        let length = reader.index(number)?.summary.bytes;
        let bytes = read_range(&segment.path, 0..length).at(&segment.path)?;
        from.write(&to.segment(segment.first), &bytes)?;
        if number + 1 < reader.segments.len() {
            copy_if_present(from, &from.index(segment.first), &to.index(segment.first))?;
        }
        progress.advance(1);
    }
    drop(progress);

    to.write_identity(reader.key())?;
    to.write_checkpoint(reader.checkpoint())?;
    if let Some(mark) = vocabulary_mark {
        to.write_vocabulary_mark(&mark)?;
    }
    copy_if_present(from, &from.lost(), &to.lost())?;
    copy_if_present(from, &from.erased_strings(), &to.erased_strings())?;
    copy_set_aside(from, to)?;

    let (is_all_signed, end) = (reader.unsigned_events() == 0, reader.end());
    // Building sled takes the most memory, and has a reader of its own.
    drop(reader);
    // sled's own files cannot be copied while they are open.
    rebuild_store(to, &Reader::open(to, indexer, None)?, false)?;
    if is_all_signed { to.write_clean_close(end) } else { Ok(()) }
}

/// The ledger up to a checkpoint over all that it holds now. After a crash nobody is there to sign
/// the last events, and then they come as they are.
fn moment_to_copy(layout: &Layout, indexer: Indexer) -> Result<Reader> {
    let written = Reader::open(layout, indexer, None)?.with_unsigned(true).end();
    let reader = Reader::open_caught_up(layout, indexer, None)?;
    if reader.end() < written {
        return Ok(reader);
    }
    Reader::open_at(layout, indexer, None, reader.checkpoint().clone())
}

fn copy_if_present(layout: &Layout, from: &Path, to: &Path) -> Result<()> {
    durable::read_if_present(from)?.map_or(Ok(()), |bytes| layout.write(to, &bytes))
}

fn copy_set_aside(from: &Layout, to: &Layout) -> Result<()> {
    for name in from.set_aside_names()? {
        from.create_dir(&to.set_aside())?;
        for found in WalkDir::new(from.set_aside().join(name)).follow_root_links(false) {
            let found = found.map_err(Error::io)?;
            let path = found.path();
            let copy = to.dir.join(path.strip_prefix(&from.dir).map_err(Error::io)?);
            if found.file_type().is_dir() {
                from.create_dir(&copy)?;
            } else if found.file_type().is_file() {
                let mut original = std::fs::File::open(path).at(path)?;
                from.write_with(&copy, |file| {
                    std::io::copy(&mut original, file).map(drop).at(&copy)
                })?;
            }
        }
    }
    Ok(())
}
