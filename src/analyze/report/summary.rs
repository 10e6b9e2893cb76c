//! What a report holds, whatever its format.

use serde::Serialize;

use super::grade::{self, Grade, Listing, Requirement, TrialGrade};
use super::rows::{self, Comparison, Field, Row};
use crate::Result;
use crate::analyze::metrics::Sample;
use crate::ledger::Seq;
use crate::ledger::proof::{Checkpoint, Hash};
use crate::store::{Archive, RunKind, Selection};

#[derive(Clone, Debug, Default)]
pub struct ReportQuery {
    pub selection: Selection,
    pub by: Vec<Field>,
    pub requirements: Vec<Requirement>,
    pub listing: Listing,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub checkpoint: Checkpoint,
    pub runs: Vec<RunNote>,
    pub scoring: Vec<Named>,
    /// Trials left out because a later one has the same reply, defense and scoring.
    pub duplicates: u64,
    pub rows: Vec<Row>,
    pub comparisons: Vec<Comparison>,
    pub grades: Vec<Grade>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<TrialGrade>,
    #[serde(skip)]
    pub(super) trial_count: usize,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct RunNote {
    pub id: Seq,
    pub name: String,
    pub kind: RunKind,
    pub finished: bool,
    pub copied_from: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Named {
    pub name: String,
    pub hash: Hash,
}

impl Report {
    pub fn of(archive: &Archive<'_>, request: &ReportQuery) -> Result<Self> {
        let sample = Sample::of(archive, &request.selection)?;
        let note = |run: &crate::store::Run| {
            Ok(RunNote {
                id: run.id,
                name: run.start.name.clone(),
                kind: run.start.kind,
                finished: run.end.is_some(),
                copied_from: archive.origin_of(run)?,
            })
        };
        let scoring = sample
            .arms
            .values()
            .map(|arm| Named { name: arm.scoring.clone(), hash: arm.scoring_hash });
        let grouping = rows::Grouping::new(archive, &sample);
        let mut notes = Vec::new();
        notes.extend(
            archive
                .reader
                .lost()
                .iter()
                .map(|lost| format!("The ledger has lost {}.", crate::ledger::name_events(lost))),
        );
        let namesakes = sample.namesakes();
        if namesakes > 0 {
            notes.push(format!("{namesakes} trials are a further reply to the same scenario and repeat, as under another tool mode or temperature, and are pooled; --by run parts them."));
        }
        let rows = grouping.rows(&request.by);
        Ok(Self {
            checkpoint: archive.reader.checkpoint().head.clone(),
            runs: sample
                .runs
                .values()
                .filter_map(|id| archive.runs.get(id))
                .map(note)
                .collect::<Result<_>>()?,
            scoring: scoring.collect::<std::collections::BTreeSet<_>>().into_iter().collect(),
            duplicates: sample.duplicates,
            comparisons: grouping.comparisons(&mut notes),
            grades: grade::grades(&rows, &request.requirements),
            trials: grade::trial_grades(&sample, request.listing),
            trial_count: sample.observations.len(),
            rows,
            notes,
        })
    }

    /// The row of another dataset with the same model and method as `row`.
    pub fn row_beside(&self, row: &Row, dataset: &str) -> Option<&Row> {
        let is_beside = |other: &&Row| {
            other.by.is_none() && other.dataset == dataset && other.labels == row.labels
        };
        self.rows.iter().find(is_beside)
    }

    pub fn passes(&self) -> bool {
        self.grades.iter().all(|grade| grade.passed)
    }
}
