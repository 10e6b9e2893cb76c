//! `export`: Parquet tables, one file for each table and run, and a signed manifest.
//!
//! Files are written to a staging folder. Then the manifest is taken away, the files are moved into
//! place, and the new manifest is written, so that an export that was cut short never verifies.

mod batches;
mod bucket;
mod dataset;
mod manifest;
mod parquet;
mod rows;
mod stage;
mod stream;
mod tables;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use self::manifest::Files;
use self::stage::Stage;
use crate::ledger::Reader;
use crate::ledger::proof::tree::Tree;
use crate::ledger::proof::{Checkpoint, SigningKey};
use crate::store::{Archive, Selection};
use crate::support::durable;
use crate::{ErrorKind, Result};

pub use self::bucket::S3Variables;
pub use self::dataset::Dataset;
pub use self::manifest::Manifest;
pub use self::manifest::TABLES;
pub use self::stream::TableName;

#[derive(Debug, Serialize)]
pub struct Exported {
    pub rows: BTreeMap<&'static str, u64>,
    pub files: usize,
    pub manifest: String,
    pub signed: bool,
    pub checkpoint: Checkpoint,
}

pub fn is_export(place: &Path) -> bool {
    place.to_string_lossy().contains("://")
        || TABLES.iter().chain([&manifest::FOLDER]).any(|name| place.join(name).is_dir())
}

/// Exports the selection, in place of earlier files of the same ledger and runs.
pub fn export(
    archive: &Archive<'_>,
    selection: &Selection,
    with_messages: bool,
    dataset: &Dataset,
    key: Option<&SigningKey>,
) -> Result<Exported> {
    let reader = archive.reader;
    let ledger = manifest::ledger_id(archive.reader.key());
    // Before the work, so that a bucket that cannot be reached is noticed at once.
    let earlier = earlier_files(reader, dataset, &ledger, key.is_some())?;
    let is_new = matches!(dataset, Dataset::Folder(dir) if !dir.exists());
    let staging = dataset.staging(&ledger)?;
    let exported = Stage::new(archive, selection, &ledger, &staging)
        .write(&earlier, with_messages)
        .and_then(|staged| {
            let rows = rows_by_table(&staged);
            let manifest = Manifest {
                key: reader.key().clone(),
                checkpoint: reader.checkpoint().clone(),
                files: earlier.into_iter().chain(staged.clone()).collect(),
            };
            durable::replace(&staging.join(manifest::FOLDER), manifest.to_json(key).as_bytes())?;
            publish(dataset, &ledger, (&staging, &staged), &manifest.files)?;
            Ok(Exported {
                files: staged.len(),
                manifest: dataset.place(&manifest::name_of(&ledger)),
                signed: key.is_some(),
                checkpoint: manifest.checkpoint.head,
                rows,
            })
        });
    let removed = durable::remove(&staging);
    if let (Err(_), Dataset::Folder(dir), true) = (&exported, dataset, is_new) {
        // This takes only an empty folder.
        let _ = std::fs::remove_dir(dir);
    }
    exported.and_then(|exported| removed.map(|()| exported))
}

fn rows_by_table(files: &Files) -> BTreeMap<&'static str, u64> {
    let mut rows = BTreeMap::new();
    for (name, file) in files {
        if let Some(table) = TABLES.into_iter().find(|table| name.starts_with(table)) {
            *rows.entry(table).or_default() += file.rows;
        }
    }
    rows
}

fn publish(
    dataset: &Dataset,
    ledger: &str,
    (staging, staged): (&Path, &Files),
    listed: &Files,
) -> Result<()> {
    dataset.remove(&manifest::name_of(ledger))?;
    for name in files_of(dataset, ledger)?.iter().filter(|name| !listed.contains_key(*name)) {
        crate::support::observer::warn(format_args!(
            "removed {name}, which no manifest of this ledger vouches for; export its run again"
        ));
        dataset.remove(name)?;
    }
    staged.keys().try_for_each(|name| dataset.put(&staging.join(name), name))?;
    dataset.put(&staging.join(manifest::FOLDER), &manifest::name_of(ledger))
}

fn files_of(dataset: &Dataset, ledger: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for table in TABLES {
        let ours = format!("{table}/{ledger}");
        names.extend(dataset.names_in(table)?.into_iter().filter(|name| name.starts_with(&ours)));
    }
    Ok(names)
}

/// The files that an earlier export listed. A signature is carried over only from a signature, and
/// only for a history that this ledger extends.
fn earlier_files(
    reader: &Reader,
    dataset: &Dataset,
    ledger: &str,
    will_sign: bool,
) -> Result<Files> {
    let present = files_of(dataset, ledger)?;
    let earlier = match Manifest::read(dataset, &manifest::name_of(ledger)) {
        Err(error) if error.kind() == ErrorKind::Damaged => None,
        read => read?,
    };
    let Some((Manifest { key, checkpoint, mut files }, signed)) = earlier else {
        return Ok(Files::new());
    };
    let head = checkpoint.head;
    let extends = key == *reader.key()
        && head.size <= reader.end()
        && reader.root(0..head.size)? == head.root;
    files.retain(|name, _| extends && (signed || !will_sign) && present.contains(name));
    Ok(files)
}
