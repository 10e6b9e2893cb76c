//! Refusing a ledger that holds an event of a later version of gateledger.
//!
//! Such an event may change what the others mean, so it must be found wherever it stands. Indexes
//! that we build list it under [`Key::UNKNOWN`]. Those that the later version wrote do not, and
//! reading every sealed segment would make each command as slow as `verify`. So writers leave a
//! mark that says how many kinds and words they knew, and only what no such mark covers is read.
//! Kinds and words are only ever added, so their number, the vocabulary, orders the versions.

use std::sync::Arc;

use super::Reader;
use crate::ledger::index::SegmentSummary;
use crate::ledger::proof::{Hash, parse_decimal};
use crate::ledger::{Entry, Frame, Key, Seq, frames_in};
use crate::support::{durable, parallel};
use crate::{Error, Result};

/// Says that a build with this vocabulary can read every event up to the end of `sealed`.
pub(in crate::ledger) fn mark(vocabulary: u64, sealed: &SegmentSummary) -> String {
    let SegmentSummary { end, head, .. } = sealed;
    // The chain hash ties it to this history.
    let checksum = Hash::blake3(format!("{vocabulary} {end} {head}").as_bytes());
    format!("{vocabulary} {end} {}\n", checksum.short())
}

impl Reader {
    /// Fails if the ledger has an event that a build with this vocabulary cannot read.
    pub fn require_known(&self, vocabulary: u64) -> Result<()> {
        // Versions that leave no mark know no more than we do. A reader relies on that, since it
        // cannot leave a mark itself and would have to read everything each time.
        let under_mark = self.segments_under_mark(vocabulary);
        let unread =
            if self.vocabulary_mark.is_some() { under_mark } else { self.segments.len() - 1 };
        self.require_known_from(under_mark, unread)
    }

    /// The number of sealed segments that the mark shows to be readable with this vocabulary.
    pub(in crate::ledger) fn segments_under_mark(&self, vocabulary: u64) -> usize {
        let covered = || {
            let text = self.vocabulary_mark.as_deref()?;
            let mut numbers = text.split(' ').map(parse_decimal);
            let theirs = numbers.next()??;
            let last = self.segment_of(numbers.next()??.checked_sub(1)?);
            let holds = text == mark(theirs, &self.index(last).ok()?.summary);
            (holds && theirs <= vocabulary).then_some(last + 1)
        };
        covered().unwrap_or(0).min(self.segments.len() - 1)
    }

    /// Looks in the indexes from number `unmarked` on, and reads the sealed segments from `unread` on.
    pub(in crate::ledger) fn require_known_from(
        &self,
        unmarked: usize,
        unread: usize,
    ) -> Result<()> {
        let check = || {
            self.check_indexed(unmarked)?;
            let sealed = unread..self.segments.len() - 1;
            parallel::in_order(sealed, |number| self.check_segment(number), Ok)
        };
        self.all_known.get_or_init(check).clone()
    }

    fn check_indexed(&self, from: usize) -> Result<()> {
        // A segment that cannot be indexed is reported by whoever needs its events.
        let indexes = (from..self.segments.len()).filter_map(|number| self.index(number).ok());
        for index in indexes.filter(|index| index.has_unknown_events()) {
            for entry in self.entries(index.summary.first..index.summary.end) {
                self.check_entry(&entry?, &mut Vec::new())?;
            }
        }
        Ok(())
    }

    fn check_segment(&self, number: usize) -> Result<()> {
        let bytes = durable::read_if_present(&self.segments[number].path)?.unwrap_or_default();
        let mut keys = Vec::new();
        frames_in(&bytes)
            .flat_map(|frame| Frame::entries(&Arc::new(frame)))
            .try_for_each(|entry| self.check_entry(&entry, &mut keys))
    }

    fn check_entry(&self, entry: &Entry, keys: &mut Vec<Key>) -> Result<()> {
        keys.clear();
        (self.indexer)(entry.body(), keys);
        if !keys.contains(&Key::UNKNOWN) {
            return Ok(());
        }
        // A changed byte can look like a later kind too. A bundle was checked when it was opened.
        if self.is_whole() && entry.seq() < Seq(self.checkpoint.head.size) {
            self.prove(entry.seq())?;
        }
        Err(Error::later_event().within(format_args!("event {}", entry.seq())))
    }
}
