//! The lists of runs and of imported files. Nearly every command needs one whole, and their events
//! lie all over the ledger, so a side file holds each up to some event.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Stored, has_texts_as_of};
use crate::Result;
use crate::ledger::proof::Hash;
use crate::ledger::{Key, Reader, Seq};
use crate::store::{Body, RunKind, RunStart, Time, keys, slot};
use crate::support::codec;

/// A list that follows from the events with one key, taken in order.
pub trait Catalogue: Default + Serialize + DeserializeOwned {
    /// Of its side file.
    const NAME: &str;
    const KEY: Key;

    /// Takes an event, which may be of any kind.
    fn add(&mut self, stored: Stored) -> Result<()>;

    /// The list as of the reader's last event.
    fn read(reader: &Reader) -> Result<Self> {
        let (mut list, size) = Self::saved(reader)?.unwrap_or_default();
        list.extend(reader, size..reader.end())?;
        Ok(list)
    }

    /// The side file's list, with the number of events that it covers.
    fn saved(reader: &Reader) -> Result<Option<(Self, u64)>> {
        let Some(file) = reader.side_file(Self::NAME) else { return Ok(None) };
        if !has_texts_as_of(reader, file.stamp.texts_as_of)? {
            return Ok(None);
        }
        Ok(codec::decode(&file.content).map(|list| (list, file.stamp.size)))
    }

    /// Takes in `events`, and gives the number of blocks that it had to read.
    fn extend(&mut self, reader: &Reader, events: std::ops::Range<u64>) -> Result<usize> {
        let mut blocks = reader.blocks_near_from(&[Self::KEY], events.start)?;
        blocks.retain(|start| *start < events.end);
        let count = blocks.len();
        for entry in reader.entries_in(Ok(blocks)) {
            let entry = entry?;
            if events.contains(&entry.seq().0) {
                self.add(Stored::decode(entry)?)?;
            }
        }
        Ok(count)
    }
}

/// A run, as its first and its last event tell of it. Its id is the number of the first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: Seq,
    pub start: RunStart,
    pub started: Time,
    /// The import that brought it from another ledger.
    pub import: Option<Seq>,
    /// Its last event and the number of its trials, once it is finished.
    pub end: Option<(Seq, u64)>,
}

impl Run {
    /// A live run takes trials for as long as the ledger does.
    pub fn is_live(&self) -> bool {
        self.start.kind == RunKind::Serve
    }

    /// Whether this ledger's own gate records in it.
    pub fn is_own_gate(&self) -> bool {
        self.start.kind.is_open_ended() && self.import.is_none()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Runs(pub BTreeMap<Seq, Run>);

impl Catalogue for Runs {
    const NAME: &str = "runs";
    const KEY: Key = keys::RUN_BOUNDS;

    fn add(&mut self, Stored { entry, event }: Stored) -> Result<()> {
        let Some(id) = event.run() else { return Ok(()) };
        match event.body {
            Body::RunStart(start) => {
                let import = event.copy_of.map(|original| original.import);
                self.0.insert(id, Run { id, start, started: event.time, import, end: None });
            }
            Body::RunEnd { trials, .. } => {
                self.0.entry(id).and_modify(|run| run.end = Some((entry.seq(), trials)));
            }
            _ => {}
        }
        Ok(())
    }
}

/// What tells an import that it has seen a file before.
#[derive(Serialize, Deserialize)]
pub struct ImportedFile {
    pub run: Option<Seq>,
    pub identity: Hash,
    pub sha256: Hash,
    pub path_hash: Option<Hash>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ImportedFiles(pub Vec<ImportedFile>);

impl ImportedFiles {
    /// Of a `source_file` event, unless its path has been erased.
    pub fn path_hash(stored: &Stored) -> Result<Option<Hash>> {
        Ok(stored.text(slot::CONTENT)?.ok().map(|path| Hash::blake3(path.as_bytes())))
    }
}

impl Catalogue for ImportedFiles {
    const NAME: &str = "imported-files";
    const KEY: Key = keys::SOURCE_FILES;

    fn add(&mut self, stored: Stored) -> Result<()> {
        if let Body::SourceFile { identity, sha256, .. } = stored.event.body {
            let path_hash = Self::path_hash(&stored)?;
            self.0.push(ImportedFile { run: stored.event.run(), identity, sha256, path_hash });
        }
        Ok(())
    }
}
