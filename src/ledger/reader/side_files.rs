//! Taking up the side files that belong to this ledger's history, and passing over all others.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, PoisonError};

use super::Reader;
use crate::Result;
use crate::ledger::proof::tree::{Tree, extends};
use crate::ledger::{Key, SideFile, Stamp, Table, Tables};

impl Reader {
    /// The stamp for a side file that is made now, from the first `size` events.
    pub fn stamp(&self, name: String, size: u64) -> Result<Stamp> {
        Ok(Stamp { name, size, root: self.root(0..size)?, texts_as_of: self.end() })
    }

    /// Whether the checkpoint signs the very events that a side file was made from.
    pub fn signs(&self, stamp: &Stamp) -> bool {
        let signed = &self.checkpoint.head;
        stamp.size.max(stamp.texts_as_of) <= signed.size
            && self.prove_consistency(stamp.size, signed.size).is_ok_and(|proof| {
                extends((stamp.size, stamp.root), (signed.size, signed.root), &proof)
            })
    }

    /// The side file with this name, if it can be used. `verify` tells why one cannot.
    pub fn side_file(&self, name: &str) -> Option<SideFile> {
        self.open_side_file(name).filter(|file| self.signs(&file.stamp))
    }

    pub(super) fn open_side_file(&self, name: &str) -> Option<SideFile> {
        let layout = self.side_files.as_ref().filter(|_| self.lost.is_empty())?;
        SideFile::open(layout, name, &self.key).ok()?
    }

    /// The tables as they were when they were first asked for.
    pub fn tables(&self) -> Arc<Tables> {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(tables.get_or_insert_with(|| Arc::new(self.open_tables())))
    }

    /// Has the next lookup open the tables anew.
    pub fn forget_tables(&self) {
        *self.tables.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn open_tables(&self) -> Tables {
        let names = self.side_files.as_ref().and_then(|layout| SideFile::names(layout).ok());
        let mut stretches =
            Vec::from_iter(names.iter().flatten().filter_map(|name| Table::events_named(name)));
        // A merged table is there for a moment, or after a crash, beside those that it replaces.
        stretches.sort_unstable_by_key(|events| (events.start, Reverse(events.end)));
        let mut tables = Tables::default();
        for events in stretches {
            if events.start == tables.end()
                && let Some(file) = self.side_file(&Table::name_of(&events))
                && let Ok(table) = Table::of(file)
            {
                tables.0.push(table);
            }
        }
        tables
    }

    /// The first event of each block that has an event of `table` with one of `keys`, in no order.
    /// It is `None` if the table is damaged there.
    pub fn blocks_in_table(
        &self,
        table: &Table,
        keys: &RangeInclusive<Key>,
    ) -> Result<Option<Vec<u64>>> {
        let Ok(postings) = table.find(keys) else { return Ok(None) };
        let mut starts = Vec::new();
        for posting in postings {
            starts.extend(self.blocks_over(posting.events())?.iter().map(|block| block.start));
        }
        Ok(Some(starts))
    }

    /// The events of each block that holds any of `events`, in order.
    pub fn blocks_over(&self, events: Range<u64>) -> Result<Vec<Range<u64>>> {
        let mut blocks = Vec::new();
        if events.is_empty() {
            return Ok(blocks);
        }
        for number in self.segment_of(events.start)..=self.segment_of(events.end - 1) {
            let found = self.index(number)?.summary.blocks_over(&events);
            blocks.extend(found.iter().map(|block| block.events.clone()));
        }
        Ok(blocks)
    }
}
