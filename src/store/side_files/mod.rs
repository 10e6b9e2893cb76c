//! What the side files hold: the last segment's index, the lists of runs and of imported files, and
//! in a gate's ledger the lookup tables. The ledger's writer says when to update them.

mod check;
mod tables;

use super::{Catalogue, ImportedFiles, Runs};
use crate::Result;
use crate::ledger::{Backlog, OwnLedger, Reader};
use crate::support::codec;

pub use self::check::{are_sound, check};

/// A list is saved once reading it takes so many blocks beyond its side file.
const BLOCKS_WORTH_SAVING: usize = 3;

pub fn update(ledger: &OwnLedger, backlog: Backlog) -> Result<()> {
    let reader = ledger.read_signed()?;
    ledger.save_tail_index(&reader)?;
    let Runs(runs) = update_catalogue(ledger, &reader)?;
    update_catalogue::<ImportedFiles>(ledger, &reader)?;
    // Other jobs read whole runs, and could only lose time by keeping tables.
    if runs.values().any(|run| run.is_own_gate()) {
        tables::update(ledger, &reader, backlog)?;
    }
    Ok(())
}

fn update_catalogue<C: Catalogue>(ledger: &OwnLedger, reader: &Reader) -> Result<C> {
    let saved = C::saved(reader)?;
    if saved.is_none() {
        ledger.remove_side_file(C::NAME)?;
    }
    let (mut list, size) = saved.unwrap_or_default();
    if list.extend(reader, size..reader.end())? >= BLOCKS_WORTH_SAVING {
        let stamp = reader.stamp(C::NAME.into(), reader.end())?;
        ledger.write_side_file(&stamp, |_| Ok(codec::encode(&list)))?;
    }
    Ok(list)
}
