//! What any thread needs to read a ledger as its writer does, and to sign side files.

use std::io::Write;

use crate::Result;
use crate::ledger::proof::SigningKey;
use crate::ledger::{Indexer, Layout, Reader, SideFile, Stamp};
use crate::support::durable;

/// A ledger whose lock this process holds, with its signing key.
#[derive(Clone)]
pub struct OwnLedger {
    pub layout: Layout,
    pub(in crate::ledger) key: SigningKey,
    pub(in crate::ledger) indexer: Indexer,
}

impl OwnLedger {
    /// The ledger up to its present checkpoint. All of that is synced.
    pub fn read_signed(&self) -> Result<Reader> {
        Reader::open_at(&self.layout, self.indexer, Some(&self.key), self.layout.read_checkpoint()?)
    }

    /// As [`SideFile::write`].
    pub fn write_side_file(
        &self,
        stamp: &Stamp,
        fill: impl FnOnce(&mut dyn Write) -> Result<Vec<u8>>,
    ) -> Result<()> {
        SideFile::write(&self.layout, &self.key, stamp, fill)
    }

    pub fn remove_side_file(&self, name: &str) -> Result<()> {
        durable::remove(&self.layout.side_files().join(name))
    }

    /// `reader` is from [`OwnLedger::read_signed`].
    pub fn save_tail_index(&self, reader: &Reader) -> Result<()> {
        reader.save_tail_index(&self.layout, &self.key)
    }
}
