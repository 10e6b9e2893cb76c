//! `export`: Parquet tables, one file for each table and run, and a signed manifest.
//!
//! Files are written to a hidden folder. Then the manifest is taken away, the files are moved into
//! place, and the new manifest is written, so that an export that was cut short never verifies.

mod manifest;
mod parquet;
mod tables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub use self::manifest::{Manifest, file_hash, manifest_paths};

use self::manifest::Listed;
use self::parquet::TableFile;
use self::tables::{EventRow, MetricRow, Origin, StepRow, TrialRow};
use crate::event::{Archive, Run, Selection, Stored};
use crate::metrics::{Metric, Sample};
use crate::progress::Progress;
use crate::proof::{Checkpoint, SigningKey};
use crate::word::Word;
use crate::{Result, durable};

pub const TABLES: [&str; 4] = ["trials", "steps", "events", "metrics"];

#[derive(Debug, Serialize)]
pub struct Exported {
    pub rows: BTreeMap<&'static str, u64>,
    pub files: usize,
    pub manifest: String,
    pub signed: bool,
    pub checkpoint: Checkpoint,
}

pub fn is_export(dir: &Path) -> bool {
    TABLES.iter().chain([&manifest::FOLDER]).any(|name| dir.join(name).is_dir())
}

/// Exports the selection into `dir`, in place of earlier files of the same ledger and runs.
pub fn export(
    archive: &Archive<'_>,
    selection: &Selection,
    dir: &Path,
    key: Option<&SigningKey>,
) -> Result<Exported> {
    if archive.trials(selection)?.next().transpose()?.is_none() {
        return Err(Selection::nothing_matches());
    }
    let ledger = manifest::ledger_id(archive.reader.key());
    let staging = dir.join(format!(".staging-{ledger}"));
    durable::remove(&staging)?;
    durable::create_dir(&staging)?;
    let mut export = Export {
        archive,
        selection,
        staging,
        ledger,
        files: BTreeMap::new(),
        progress: Progress::new("trials", None),
    };
    let exported = export.stage().and_then(|()| export.publish(dir, key));
    durable::remove(&export.staging).and(exported)
}

struct Export<'a> {
    archive: &'a Archive<'a>,
    selection: &'a Selection,
    staging: PathBuf,
    ledger: String,
    /// By their names below the export's folder.
    files: BTreeMap<String, Listed>,
    progress: Progress,
}

impl Export<'_> {
    fn stage(&mut self) -> Result<()> {
        for run in self.archive.chosen_runs(&self.selection.runs)? {
            let selection = Selection { runs: vec![run.id.to_string()], ..self.selection.clone() };
            let origin = Arc::new(Origin::of(self.archive, &self.ledger, Some(run))?);
            let (events, trials) = rayon::join(
                || self.events(&origin, self.archive.events(&selection)?),
                || self.trials(&origin, run, &selection),
            );
            self.files.extend(trials?.into_iter().chain([events?]));
        }
        if self.selection.runs.is_empty() && !self.selection.narrows_trials() {
            let outside = |stored: &Stored| {
                stored.event.place.is_none() && self.selection.admits_time(stored.event.time)
            };
            let events = self.archive.all().filter(|stored| stored.as_ref().map_or(true, outside));
            let (name, listed) =
                self.events(&Arc::new(Origin::of(self.archive, &self.ledger, None)?), events)?;
            self.files.insert(name, listed);
        }
        Ok(())
    }

    fn file<R: tables::Row>(&self, origin: &Origin) -> Result<TableFile<R>> {
        let part = origin.run_id.map_or("common".into(), |run| format!("run-{run}"));
        TableFile::create(&self.staging, format!("{}/{}-{part}.parquet", R::TABLE, self.ledger))
    }

    fn listed<R: tables::Row>(&self, file: TableFile<R>) -> Result<(String, Listed)> {
        let (name, rows) = file.finish()?;
        let sha256 = file_hash(&self.staging.join(&name))?;
        let filtered = self.selection.narrows_trials()
            || self.selection.since.or(self.selection.until).is_some();
        Ok((name, Listed { sha256, rows, events: self.archive.reader.end(), filtered }))
    }

    fn events(
        &self,
        origin: &Arc<Origin>,
        events: impl Iterator<Item = Result<Stored>>,
    ) -> Result<(String, Listed)> {
        let mut file = self.file(origin)?;
        for stored in events {
            file.push(&EventRow { origin: Arc::clone(origin), stored: stored? })?;
        }
        self.listed(file)
    }

    fn trials(
        &self,
        origin: &Arc<Origin>,
        run: &Run,
        selection: &Selection,
    ) -> Result<[(String, Listed); 3]> {
        let (mut trials, mut steps, mut metrics) =
            (self.file(origin)?, self.file(origin)?, self.file(origin)?);
        let (inputs, mut sample) = (crate::event::Inputs::new(self.archive), Sample::default());
        for stored in self.archive.trials(selection)? {
            let trial = Arc::new(TrialRow::of(self.archive, origin, run, stored?)?);
            sample.add(self.archive, &trial.stored)?;
            trials.push(&*trial)?;
            for number in 0..trial.stored.steps.len() {
                steps.push(&StepRow::of(&inputs, &trial, number)?)?;
            }
            self.progress.advance(1);
        }
        for total in sample.deduplicated().totals() {
            for &metric in Metric::ALL {
                let (origin, dataset) = (Arc::clone(origin), total.dataset.map(Into::into));
                metrics.push(&MetricRow {
                    origin,
                    arm: total.arm.clone(),
                    dataset,
                    metric,
                    tally: total.tally.clone(),
                })?;
            }
        }
        Ok([self.listed(trials)?, self.listed(steps)?, self.listed(metrics)?])
    }

    fn publish(&self, dir: &Path, key: Option<&SigningKey>) -> Result<Exported> {
        let (reader, path) = (self.archive.reader, manifest::path_of(dir, &self.ledger));
        let mut manifest = Manifest {
            key: reader.key().clone(),
            checkpoint: reader.checkpoint().clone(),
            files: self.kept_files(dir, key.is_some())?,
        };
        durable::remove(&path)?;
        for table in TABLES {
            durable::create_dir(&dir.join(table))?;
            let names = durable::names_in(&dir.join(table))?
                .into_iter()
                .filter(|name| name.starts_with(&self.ledger));
            for name in names
                .map(|name| format!("{table}/{name}"))
                .filter(|name| !manifest.files.contains_key(name) && !self.files.contains_key(name))
            {
                crate::progress::warn(format_args!(
                    "removed {name}, which no manifest of this ledger vouches for; export its run again"
                ));
                durable::remove(&dir.join(name))?;
            }
        }
        let mut rows = BTreeMap::from(TABLES.map(|table| (table, 0)));
        for (name, listed) in &self.files {
            durable::rename(&self.staging.join(name), &dir.join(name))?;
            rows.iter_mut()
                .filter(|(table, _)| name.starts_with(**table))
                .for_each(|(_, rows)| *rows += listed.rows);
        }
        manifest.files.extend(self.files.clone());
        manifest.write(&path, key)?;
        let checkpoint = manifest.checkpoint.head;
        Ok(Exported {
            rows,
            files: self.files.len(),
            manifest: path.display().to_string(),
            signed: key.is_some(),
            checkpoint,
        })
    }

    /// The files of other runs that an earlier export listed. A signature is carried over only from
    /// a signature, and only for a history that this ledger extends.
    fn kept_files(&self, dir: &Path, will_sign: bool) -> Result<BTreeMap<String, Listed>> {
        use crate::proof::tree::Tree;
        let reader = self.archive.reader;
        let Ok((earlier, signed)) = Manifest::read(&manifest::path_of(dir, &self.ledger)) else {
            return Ok(BTreeMap::new());
        };
        let head = &earlier.checkpoint.head;
        let extends = earlier.key == *reader.key()
            && head.size <= reader.end()
            && reader.root(0..head.size)? == head.root;
        let mut files = earlier.files;
        files.retain(|name, _| extends && (signed || !will_sign) && dir.join(name).is_file());
        Ok(files)
    }
}
