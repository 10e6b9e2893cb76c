//! Adding lookup tables for new events, and merging them so that they stay few.

use std::ops::Range;

use crate::ledger::{Backlog, OwnLedger, Posting, Reader, STRIPE_EVENTS, SideFile, Table};
use crate::store::{Archive, Inputs, postings_of};
use crate::{Error, ErrorKind, Result};

/// A new table is sorted in memory, so it has at most so many events.
pub(super) const MOST_NEW_EVENTS: u64 = 128 * STRIPE_EVENTS;
/// A merge of more events is no moment's work.
const MOST_EVENTS_MERGED_AT_CLOSE: u64 = 1 << 20;

pub(super) fn update(ledger: &OwnLedger, reader: &Reader, backlog: Backlog) -> Result<()> {
    let archive = Archive::without_runs(reader);
    let inputs = Inputs::new(&archive);
    let found = reader.tables();
    let mut stretches =
        Vec::from_iter(archive.current_tables(&found.0)?.iter().map(|table| table.events.clone()));
    remove_all_but(ledger, &stretches)?;

    let whole_stripes = reader.end() / STRIPE_EVENTS * STRIPE_EVENTS;
    loop {
        let covered = stretches.last().map_or(0, |last| last.end);
        let left = whole_stripes.saturating_sub(covered);
        if left == 0 || (backlog == Backlog::Small && left > MOST_NEW_EVENTS) {
            return Ok(());
        }
        let events = covered..covered + left.min(MOST_NEW_EVENTS);
        let postings = postings_of(&inputs, events.clone())?;
        write(ledger, reader, &events, postings.into_iter().map(Ok))?;
        stretches.push(events);
        merge_newest(ledger, reader, &mut stretches, backlog)?;
    }
}

/// Merges the newest tables, so that each has at least twice the events of the next.
fn merge_newest(
    ledger: &OwnLedger,
    reader: &Reader,
    stretches: &mut Vec<Range<u64>>,
    backlog: Backlog,
) -> Result<()> {
    let mut from = stretches.len() - 1;
    let mut merged = stretches[from].clone();
    while let Some(older) = stretches[..from].last()
        && older.end - older.start < 2 * (merged.end - merged.start)
        && (backlog == Backlog::Any || merged.end - older.start <= MOST_EVENTS_MERGED_AT_CLOSE)
    {
        merged.start = older.start;
        from -= 1;
    }
    if from == stretches.len() - 1 {
        return Ok(());
    }

    let parts = stretches.split_off(from);
    let open = |events| Table::of(reader.side_file(&Table::name_of(events))?).ok();
    let written = match parts.iter().map(open).collect::<Option<Vec<Table>>>() {
        Some(tables) => write(ledger, reader, &merged, Table::merged(&tables)),
        None => Err(Error::damaged("a lookup table has gone or is damaged")),
    };
    match &written {
        Ok(()) => stretches.push(merged),
        // Without the parts, the next update reads their events from the journal again.
        Err(error) if error.kind() == ErrorKind::Damaged => {}
        Err(_) => return written,
    }
    remove_all_but(ledger, stretches).and(written)
}

fn write(
    ledger: &OwnLedger,
    reader: &Reader,
    events: &Range<u64>,
    postings: impl Iterator<Item = Result<Posting>>,
) -> Result<()> {
    let stamp = reader.stamp(Table::name_of(events), events.end)?;
    ledger.write_side_file(&stamp, |out| Table::write(out, postings))
}

/// Removes the tables that were merged or cannot be used, and what a crash left of any.
fn remove_all_but(ledger: &OwnLedger, stretches: &[Range<u64>]) -> Result<()> {
    for name in SideFile::names(&ledger.layout)? {
        let is_spare = match Table::events_named(&name) {
            Some(events) => !stretches.contains(&events),
            None => name.ends_with(crate::support::durable::PARTIAL),
        };
        if is_spare {
            ledger.remove_side_file(&name)?;
        }
    }
    Ok(())
}
