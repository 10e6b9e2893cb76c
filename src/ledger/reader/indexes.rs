//! Each segment's index, from its file or else from its frames.

use std::ops::Range;

use super::{Reader, Segment, damage_at, missing, with_repair_hint};
use crate::ledger::index::SegmentSummary;
use crate::ledger::proof::Hash;
use crate::ledger::segment::{Piece, pieces};
use crate::ledger::{Frame, Key, SegmentIndex};
use crate::{Error, Result};

impl Reader {
    /// How many events have a key from [`Key::counted`], signed or not.
    pub fn count(&self, key: Key) -> Result<u64> {
        let count = |number| Ok(self.index(number)?.summary.counts.get(&key).copied().unwrap_or(0));
        (0..self.segments.len()).map(count).sum()
    }

    pub(in crate::ledger) fn tail(&self) -> Result<&SegmentIndex> {
        self.index(self.segments.len() - 1)
    }

    pub(in crate::ledger) fn index(&self, number: usize) -> Result<&SegmentIndex> {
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

    /// A sealed segment's index from its frames, for when its file has failed since it was loaded.
    pub(super) fn rescanned(&self, number: usize) -> Result<&SegmentIndex> {
        let scanned = self.segments[number].rescanned.get_or_init(|| self.scan(number));
        scanned.as_ref().map_err(Error::clone)
    }

    /// Indexes a segment from its frames. Past the checkpoint, the last segment ends quietly at the
    /// first frame that does not hold: a writer is at work there, or crashed.
    pub(in crate::ledger) fn scan(&self, number: usize) -> Result<SegmentIndex> {
        self.scan_showing(number, |_| {})
    }

    /// As [`Reader::scan`], and shows `see` each frame that it reads: of a sealed segment, all.
    pub(in crate::ledger) fn scan_showing(
        &self,
        number: usize,
        mut see: impl FnMut(&Frame),
    ) -> Result<SegmentIndex> {
        let Segment { first, path, .. } = &self.segments[number];
        let next = self.segments.get(number + 1).map(|next| next.first);
        let bytes = crate::support::durable::read_if_present(path)?.unwrap_or_default();
        let saved = if next.is_none() { self.saved_tail_index(*first, &bytes) } else { None };
        let mut index = saved.map_or_else(|| self.empty_index(number), Ok)?;
        for piece in pieces(&bytes[index.summary.bytes as usize..]) {
            let SegmentSummary { end, bytes: offset, head, .. } = index.summary;
            let unsigned = next.is_none() && end >= self.checkpoint.head.size;
            if unsigned && self.stops_at_checkpoint {
                break;
            }
            let checked = match piece {
                Piece::Junk { cause, .. } => Err(cause),
                Piece::Frame(frame) => self.check_link(frame, end, head, unsigned),
            };
            match checked {
                Ok(frame) => {
                    index.add_frame(&frame, offset, self.indexer);
                    see(&frame);
                }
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

    /// A segment's index before its first frame.
    pub(super) fn empty_index(&self, number: usize) -> Result<SegmentIndex> {
        let Some(previous) = number.checked_sub(1) else { return Ok(SegmentIndex::default()) };
        Ok(SegmentIndex::after(&self.index(previous)?.summary, self.segments[number].first))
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

    pub(super) fn is_lost(&self, gap: &Range<u64>) -> bool {
        self.lost.iter().any(|lost| lost.start <= gap.start && gap.end <= lost.end)
    }
}
