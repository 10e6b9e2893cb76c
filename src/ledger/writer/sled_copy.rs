//! The writer's hold on sled, which a gate does not wait for.
//!
//! While sled is being opened or built behind a gate, new frames go to the journal alone. sled then
//! takes them from there.

use super::Writer;
use super::background::{ReopenedSled, Sled};
use crate::ledger::recovery::{self, LastClose};
use crate::ledger::store::Store;
use crate::ledger::{Layout, Reader};
use crate::support::durable;
use crate::support::task::{Pace, Task};
use crate::{Error, Result};

/// The writer itself copies up to about so many events that came while sled was away.
const MOST_EVENTS_BEHIND: u64 = 4096;
/// Each round is shorter than the one before, unless the gate writes as quickly as sled does.
const MOST_ROUNDS: usize = 10;

/// What has been finished behind the writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// The journal no longer has the texts, so no memory may keep them either.
    TextsErased,
    /// Its old files may have been set aside.
    SledOpen,
}

impl Writer {
    /// Opens sled in the background, and builds it anew if it is not as the journal was left.
    pub(super) fn start_opening_sled(&mut self, last_close: LastClose) {
        self.send_sled_away(Pace::Background, false, move |layout, reader| {
            recovery::open_store_behind_writer(layout, reader, last_close)
        });
    }

    /// `open` gives sled, with the first event that it lacks.
    pub(super) fn send_sled_away(
        &mut self,
        pace: Pace,
        ends_erasure: bool,
        open: impl FnOnce(&Layout, &Reader) -> Result<(Store, u64)> + Send + 'static,
    ) {
        let ledger = self.ledger.clone();
        let task = Task::start(pace, move || {
            let (store, mut end) = open(&ledger.layout, &ledger.read_signed()?)?;
            for _ in 0..MOST_ROUNDS {
                if ledger.layout.read_checkpoint()?.head.size <= end + MOST_EVENTS_BEHIND {
                    break;
                }
                end = recovery::copy_to_store(&store, &ledger.read_signed()?, end)?;
            }
            Ok(ReopenedSled { store, end })
        });
        self.sled = Sled::Away { task, ends_erasure };
    }

    /// Whether sled is being opened, or texts are being erased.
    pub fn is_busy(&self) -> bool {
        self.store().is_none()
    }

    /// Takes the next step of what goes on behind the writer, if the last one is over.
    pub fn advance(&mut self) -> Result<Option<Milestone>> {
        let is_due = match &self.sled {
            Sled::Away { task, .. } => task.is_done(),
            Sled::AwaitingErasure(erasure) => erasure.sealed_segments.is_done(),
            Sled::Open(_) | Sled::Closed => false,
        };
        if is_due { self.wait_and_advance() } else { Ok(None) }
    }

    /// Waits until nothing more goes on behind the writer, and tells whether anything did.
    pub fn settle(&mut self) -> Result<bool> {
        let mut has_waited = false;
        while self.wait_and_advance()?.is_some() {
            has_waited = true;
        }
        Ok(has_waited)
    }

    fn wait_and_advance(&mut self) -> Result<Option<Milestone>> {
        self.guarded(|writer| match std::mem::replace(&mut writer.sled, Sled::Closed) {
            Sled::AwaitingErasure(erasure) => {
                writer.erase_from_last_segments(erasure)?;
                Ok(Some(Milestone::TextsErased))
            }
            Sled::Away { task, ends_erasure } => {
                writer.take_sled_back(task.wait()?)?;
                if ends_erasure {
                    durable::remove(&writer.layout().erasing())?;
                }
                Ok(Some(Milestone::SledOpen))
            }
            at_rest => {
                writer.sled = at_rest;
                Ok(None)
            }
        })
    }

    fn take_sled_back(&mut self, ReopenedSled { store, end }: ReopenedSled) -> Result<()> {
        // sled must never be ahead of what is synced.
        self.commit()?;
        self.uncopied.clear();
        if end < self.reader.end() {
            recovery::copy_to_store(&store, &self.reader, end)?;
        }
        self.sled = Sled::Open(store);
        Ok(())
    }

    pub(super) fn store(&self) -> Option<&Store> {
        match &self.sled {
            Sled::Open(store) => Some(store),
            _ => None,
        }
    }

    pub(super) fn copy_to_sled(&mut self) -> Result<()> {
        let frames = std::mem::take(&mut self.uncopied);
        match self.store() {
            Some(store) if !frames.is_empty() => store.put_frames(&frames),
            _ => Ok(()),
        }
    }

    pub(super) fn close_sled(&mut self) -> Result<()> {
        let Sled::Open(store) = std::mem::replace(&mut self.sled, Sled::Closed) else {
            return Err(Error::io("sled is closed"));
        };
        store.put_postings(self.reader.tail()?)?;
        store.put_checkpoint(&self.reader.checkpoint.to_string())?;
        store.close()
    }
}
