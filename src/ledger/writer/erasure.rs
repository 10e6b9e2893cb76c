//! Carrying out a redaction, in three steps: the sealed segments, the last ones, and then sled.
//! Only the second holds up the writer.

use std::sync::Arc;

use super::Writer;
use super::background::{Erasure, Sled, Targets};
use crate::Result;
use crate::ledger::erase::rewrite_segment;
use crate::ledger::recovery::{open_segment, rebuild_store};
use crate::ledger::store::Store;
use crate::ledger::{Reader, Seq};
use crate::support::task::{Pace, Task};
use crate::support::{durable, observer};

impl Writer {
    /// Leaves a mark that makes every later writer finish the erasure. It comes before the event
    /// that records the intent, so that no such event is ever without one.
    pub fn begin_erasing(&mut self) -> Result<()> {
        self.layout().write(&self.layout().erasing(), b"")
    }

    pub fn is_erasing(&self) -> bool {
        self.layout().erasing().exists()
    }

    /// Sets about erasing the named texts. [`Writer::advance`] or [`Writer::settle`] goes on with
    /// it, and in the end takes the mark away. Done again after a crash, it comes to the same end.
    pub fn start_erasure(
        &mut self,
        pace: Pace,
        targets: impl Fn(Seq, usize) -> bool + Send + Sync + 'static,
    ) -> Result<()> {
        self.sign()?;
        let targets: Targets = Arc::new(targets);
        let rest = self.reader.tail()?.summary.first;
        let side_file_update = self.side_files.update.take();
        let sled = std::mem::replace(&mut self.sled, Sled::Closed);
        let ledger = self.ledger.clone();
        let erased = Arc::clone(&targets);
        let sealed_segments = Task::start(pace, move || {
            // Each may be reading the texts, and must have stopped before they go.
            drop((side_file_update, sled));
            durable::remove(&ledger.layout.side_files())?;
            for first in ledger.layout.segments()?.into_iter().filter(|first| *first < rest) {
                observer::check_cancelled()?;
                rewrite_segment(&ledger.layout, first, ledger.indexer, &*erased)?;
            }
            Ok(())
        });
        self.sled = Sled::AwaitingErasure(Erasure { sealed_segments, rest, targets, pace });
        Ok(())
    }

    pub(super) fn erase_from_last_segments(&mut self, erasure: Erasure) -> Result<()> {
        let Erasure { sealed_segments, rest, targets, pace } = erasure;
        sealed_segments.wait()?;
        self.sign()?;
        let ledger = &self.ledger;
        for first in ledger.layout.segments()?.into_iter().filter(|first| *first >= rest) {
            rewrite_segment(&ledger.layout, first, ledger.indexer, &*targets)?;
        }
        // The old reader has blocks with the texts in memory, and the old file is no longer the journal's.
        self.reader =
            Reader::open(&ledger.layout, ledger.indexer, Some(&ledger.key))?.with_unsigned(true);
        let tail = &self.reader.tail()?.summary;
        self.segment = open_segment(&ledger.layout, tail.first, tail.bytes)?;
        self.side_files.note_purge();
        // sled never overwrites in place, so only a new store is free of the texts.
        self.send_sled_away(pace, true, |layout, reader| {
            rebuild_store(layout, reader, false)?;
            Ok((Store::open(&layout.sled(), layout.sled_ownership())?, reader.end()))
        });
        Ok(())
    }
}
