//! When the side files are brought up to date: behind a gate as it goes, and as any writer closes.
//! What they hold is the business of the layer above.

use super::background::{SideFileUpkeep, Sled};
use super::{OwnLedger, Writer};
use crate::Result;
use crate::support::durable;
use crate::support::observer::warn;
use crate::support::task::{Pace, Task};

/// So many signed events may lie beyond the side files, for a reader to scan.
const EVENTS_BETWEEN_UPDATES: u64 = 2048;

/// How much work an update may take on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// All that there is.
    Any,
    /// Only a moment's, since somebody is waiting.
    Small,
}

pub type UpdateSideFiles = fn(&OwnLedger, Backlog) -> Result<()>;

impl SideFileUpkeep {
    /// The ledger is whole without them, so a failure stops nothing.
    fn report(&mut self, updated: Result<()>) {
        if let Err(error) = &updated
            && !self.has_warned
        {
            warn(format_args!("the side files were not updated, which slows lookups: {error}"));
        }
        self.has_warned = updated.is_err();
    }
}

impl Writer {
    /// Takes up a finished update, and starts the next in the background if that is due.
    pub fn update_side_files_if_due(&mut self, update: UpdateSideFiles) {
        let upkeep = &mut self.side_files;
        if let Some(finished) = upkeep.update.take_if(|update| update.is_done()) {
            upkeep.report(finished.wait());
            self.reader.forget_tables();
        }
        let size = self.reader.checkpoint.head.size;
        let is_due = upkeep.updated_at.is_none_or(|last| size >= last + EVENTS_BETWEEN_UPDATES);
        // No side file may reflect the texts that are about to go.
        let awaits_erasure = matches!(self.sled, Sled::AwaitingErasure(_));
        if is_due && upkeep.update.is_none() && !awaits_erasure {
            let ledger = self.ledger.clone();
            upkeep.updated_at = Some(size);
            upkeep.was_purged = false;
            upkeep.update =
                Some(Task::start(Pace::Background, move || update(&ledger, Backlog::Any)));
        }
    }

    /// Deletes them all, for the next update to write anew.
    pub fn purge_side_files(&mut self) -> Result<()> {
        self.side_files.update = None;
        self.side_files.note_purge();
        self.reader.forget_tables();
        durable::remove(&self.layout().side_files())
    }

    /// Brings the side files up to date now. After a purge it does so however long that takes.
    pub fn update_side_files(&mut self, update: UpdateSideFiles, backlog: Backlog) -> Result<()> {
        self.settle()?;
        self.sign()?;
        self.side_files.update = None;
        if !self.is_erasing() {
            let was_purged = std::mem::take(&mut self.side_files.was_purged);
            let updated = update(&self.ledger, if was_purged { Backlog::Any } else { backlog });
            self.side_files.report(updated);
            self.reader.forget_tables();
        }
        Ok(())
    }
}
