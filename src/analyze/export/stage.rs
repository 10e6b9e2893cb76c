//! Writing the selected runs' tables into a staging folder.

use std::path::Path;
use std::sync::Arc;

use super::dataset::file_hash;
use super::manifest::{Files, Listed};
use super::parquet::{Row, TableFile};
use super::tables::{EventRow, MessageRow, MetricRow, Origin, StepRow, TrialRow};
use crate::Result;
use crate::analyze::metrics::{Metric, Observed, Sample};
use crate::ledger::Seq;
use crate::store::{Archive, Inputs, Run, Selection, Stored, StoredTrial, Superseded, keys};
use crate::support::observer::Meter;
use crate::support::parallel;
use crate::support::word::Word;

pub struct Stage<'a> {
    archive: &'a Archive<'a>,
    inputs: Inputs<'a>,
    selection: &'a Selection,
    ledger: &'a str,
    dir: &'a Path,
    progress: Meter,
}

impl<'a> Stage<'a> {
    pub fn new(
        archive: &'a Archive<'a>,
        selection: &'a Selection,
        ledger: &'a str,
        dir: &'a Path,
    ) -> Self {
        let inputs = Inputs::new(archive);
        let progress = Meter::new("trials", None);
        Self { archive, inputs, selection, ledger, dir, progress }
    }

    /// A run whose messages are among the `earlier` files gets them anew, even if they are not asked
    /// for. Otherwise they would keep what has been superseded or redacted since.
    pub fn write(self, earlier: &Files, with_messages: bool) -> Result<Files> {
        let archive = self.archive;
        let mut files = Files::new();
        let mut trial_count = 0;
        for run in self.runs(earlier)?.iter().filter_map(|id| archive.runs.get(id)) {
            let selection = Selection { runs: vec![run.id.to_string()], ..self.selection.clone() };
            let origin = Arc::new(Origin::of(archive, self.ledger, Some(run))?);
            let with_messages =
                with_messages || earlier.contains_key(&self.name::<MessageRow>(Some(run.id)));
            let (events, trials) = parallel::both(
                || self.events(&origin, archive.events(&selection)?),
                || self.trials(&origin, run, &selection, with_messages),
            );
            let trials = trials?;
            trial_count += trials[0].1.rows;
            files.extend(trials.into_iter().chain([events?]));
        }
        if trial_count == 0 {
            return Err(Selection::nothing_matches());
        }
        if self.selection.runs.is_empty() && !self.selection.narrows_trials() {
            let outside = |stored: &Stored| {
                stored.event.place.is_none() && self.selection.admits_time(stored.event.time)
            };
            let events = archive.near(&[keys::OUTSIDE_RUNS]);
            let events = events.filter(|stored| stored.as_ref().map_or(true, outside));
            files
                .extend([self.events(&Arc::new(Origin::of(archive, self.ledger, None)?), events)?]);
        }
        Ok(files)
    }

    /// The selected runs with their corrections, and those whose `earlier` files hold trials that
    /// have been superseded since, which would count twice beside the corrections.
    fn runs(&self, earlier: &Files) -> Result<Vec<Seq>> {
        let superseded = Superseded::read(self.archive)?;
        let chosen = self.archive.chosen_runs(&self.selection.runs)?;
        let mut runs = Vec::from_iter(chosen.iter().map(|run| run.id));
        for &run in self.archive.runs.keys() {
            if let Some(file) = earlier.get(&self.name::<TrialRow>(Some(run)))
                && superseded.has_changed(self.archive, run, file.events)?
            {
                runs.push(run);
            }
        }
        superseded.with_correcting_runs(self.archive, &runs)
    }

    fn name<R: Row>(&self, run: Option<Seq>) -> String {
        let part = run.map_or("common".into(), |run| format!("run-{run}"));
        format!("{}/{}-{part}.parquet", R::TABLE, self.ledger)
    }

    fn file<R: Row>(&self, origin: &Origin) -> Result<TableFile<R>> {
        TableFile::create(self.dir, self.name::<R>(origin.run_id))
    }

    fn listed<R: Row>(&self, file: TableFile<R>) -> Result<(String, Listed)> {
        let (name, rows) = file.finish()?;
        let sha256 = file_hash(&self.dir.join(&name))?;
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

    /// The files of trials, steps and metrics, and perhaps of messages.
    fn trials(
        &self,
        origin: &Arc<Origin>,
        run: &Run,
        selection: &Selection,
        with_messages: bool,
    ) -> Result<Vec<(String, Listed)>> {
        let mut trials = self.file(origin)?;
        let mut steps = self.file(origin)?;
        let mut messages = with_messages.then(|| self.file(origin)).transpose()?;
        let archive = self.archive;
        let mut sample = Sample::with_room(self.archive, selection)?;
        let rows = |stored: StoredTrial| {
            let observed = Observed::of(archive, &stored)?;
            let calls = stored
                .steps
                .iter()
                .map(|step| step.call().map(Result::ok))
                .collect::<Result<Vec<_>>>()?;
            let trial = Arc::new(TrialRow::of(
                archive,
                origin,
                (run, observed.arm.clone()),
                stored,
                &calls,
            )?);
            let step =
                |number: usize| StepRow::of(&self.inputs, &trial, number, calls[number].as_ref());
            let steps = (0..calls.len()).map(step).collect::<Result<Vec<_>>>()?;
            let messages = with_messages.then(|| MessageRow::all_of(archive, &trial));
            Ok((observed, steps, messages.transpose()?.unwrap_or_default(), trial))
        };
        archive.each_own_trial(selection, rows, |(observed, its_steps, its_messages, trial)| {
            sample.add(observed);
            self.progress.advance(1);
            trials.push(&*trial)?;
            if let Some(messages) = &mut messages {
                its_messages.iter().try_for_each(|message| messages.push(message))?;
            }
            its_steps.iter().try_for_each(|step| steps.push(step))
        })?;
        let mut files =
            vec![self.listed(trials)?, self.listed(steps)?, self.metrics(origin, sample)?];
        files.extend(messages.map(|messages| self.listed(messages)).transpose()?);
        Ok(files)
    }

    fn metrics(&self, origin: &Arc<Origin>, sample: Sample) -> Result<(String, Listed)> {
        let mut metrics = self.file(origin)?;
        for total in sample.deduplicated().totals() {
            for &metric in Metric::ALL {
                let origin = Arc::clone(origin);
                let dataset = total.dataset.map(Into::into);
                let arm = total.arm.clone();
                let tally = total.tally.clone();
                metrics.push(&MetricRow { origin, arm, dataset, metric, tally })?;
            }
        }
        self.listed(metrics)
    }
}
