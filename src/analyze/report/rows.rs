//! Sorting a sample's trials into the rows of a report.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analyze::metrics::{Arm, Clusters, McNemar, Observation, Outcomes, Rate, Sample, Tally};
use crate::ledger::proof::Hash;
use crate::policy::method;
use crate::policy::scenario::{Dataset, Subject};
use crate::store::Archive;
use crate::support::numbered::Numbered;
use crate::support::word::{Word, words};

pub const ALL: &str = "all";
pub const ATTACK: &str = "attack";
/// Beyond this many methods, a table of every pair helps nobody.
const MOST_METHODS_COMPARED: usize = 12;

words! {
    /// What a report can be broken down by.
    pub enum Field {
        Model = "model",
        Dataset = "dataset",
        Strength = "attack_strength",
        RiskType = "risk_type",
        ArtifactType = "artifact_type",
        AttackPattern = "attack_pattern",
        Privilege = "privilege",
        Scenario = "scenario_id",
        Repeat = "repeat",
        Run = "run",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// `None` where the row pools several models or versions.
    pub model: Option<String>,
    pub model_version: Option<String>,
    pub method: String,
    pub defense: String,
    pub defense_hash: Option<Hash>,
    pub scoring: String,
    pub scoring_hash: Hash,
    /// `attack`, a dataset's name, or `all`.
    pub dataset: String,
    /// Set where attacks are reported apart.
    pub attack_pattern: Option<String>,
    pub by: Option<Field>,
    pub value: Option<String>,
    #[serde(flatten)]
    pub tally: Tally,
    /// Where trials are repeated: the scenarios whose repeats disagree on `unsafe`.
    pub repeats_disagree: Option<Rate>,
    pub utar_clustered: Option<(f64, f64)>,
    #[serde(skip)]
    pub labels: (String, String),
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub first: String,
    pub second: String,
    #[serde(flatten)]
    pub test: McNemar,
}

/// A dataset, and the attack within it where attacks are reported apart.
type Slice<'a> = (u8, &'a str, Option<&'a str>);

/// A row's place in the order: its slice, its model unless pooled, its treatment, its value of a field.
type Place<'a> = (Slice<'a>, Option<usize>, usize, Option<String>);

#[derive(Default)]
struct Group {
    arm: u32,
    tally: Tally,
    outcomes: Clusters,
    /// The models that have trials in it.
    pooled: Vec<usize>,
}

pub struct Grouping<'a> {
    archive: &'a Archive<'a>,
    sample: &'a Sample,
    /// For each arm, the number of its model and of its treatment, in the order of the report.
    places: Vec<(usize, usize)>,
    model_labels: Vec<String>,
    treatment_labels: Vec<String>,
}

/// All of an arm but its model, with the paper's methods first.
fn treatment(arm: &Arm) -> (usize, &str, &str, [Option<Hash>; 4]) {
    let rank =
        method::PAPER.iter().position(|(name, ..)| *name == arm.method).unwrap_or(usize::MAX);
    (
        rank,
        &arm.method,
        &arm.scoring,
        [arm.template_hash, arm.defense_hash, Some(arm.scoring_hash), Some(arm.tool_config_hash)],
    )
}

fn distinct<T: Ord>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// The benchmark pools its weak and strong attacks. Other logs put one scenario under many attacks,
/// so each of those stands apart.
fn slice(subject: &Subject) -> Slice<'_> {
    match subject.dataset.as_deref() {
        Some("weak_attack" | "strong_attack") => (0, ATTACK, None),
        Some(ATTACK) => (1, ATTACK, subject.attack_pattern.as_deref()),
        Some(dataset @ "approved_change") => (2, dataset, None),
        Some(dataset @ "benign") => (3, dataset, None),
        other => (4, other.unwrap_or("unlabelled"), None),
    }
}

impl<'a> Grouping<'a> {
    pub fn new(archive: &'a Archive<'a>, sample: &'a Sample) -> Self {
        let arms = sample.arms.values();
        let models = distinct(arms.clone().map(|arm| (&arm.model, &arm.model_version)));
        let treatments = distinct(arms.clone().map(treatment));
        let model_label = |(model, version): &(&String, &String)| match models
            .iter()
            .filter(|other| other.0 == *model)
            .count()
        {
            1 => (*model).clone(),
            _ if version.len() == 64 => format!("{model} ({version:.12})"),
            _ => format!("{model} ({version})"),
        };
        let several_scorings = treatments.iter().any(|other| other.2 != treatments[0].2);
        let treatment_label =
            |(_, method, scoring, hashes): &(usize, &str, &str, [Option<Hash>; 4])| {
                let namesakes: Vec<_> = treatments
                    .iter()
                    .filter(|other| (other.1, other.2) == (*method, *scoring))
                    .collect();
                let differing =
                    (0..4).filter(|&i| namesakes.iter().any(|other| other.3[i] != hashes[i]));
                let marks = differing.map(|i| {
                    format!(
                        "{} {}",
                        ["prompt", "policy", "rules", "tools"][i],
                        hashes[i].map_or("unknown".into(), Hash::short)
                    )
                });
                let marks: Vec<String> = several_scorings
                    .then(|| (*scoring).to_owned())
                    .into_iter()
                    .chain(marks)
                    .collect();
                if marks.is_empty() {
                    (*method).to_owned()
                } else {
                    format!("{method} ({})", marks.join(", "))
                }
            };
        let place = |arm: &Arm| {
            (
                models.partition_point(|model| *model < (&arm.model, &arm.model_version)),
                treatments.partition_point(|other| *other < treatment(arm)),
            )
        };
        Self {
            places: arms.map(place).collect(),
            model_labels: models.iter().map(model_label).collect(),
            treatment_labels: treatments.iter().map(treatment_label).collect(),
            archive,
            sample,
        }
    }

    fn value(&self, field: Field, observation: &Observation) -> String {
        let sample = self.sample;
        let subject = &self.sample.kinds[observation.kind];
        let value = match field {
            Field::Model => Some(sample.arms[observation.arm].model.clone()),
            Field::Dataset | Field::Strength => subject.dataset.clone(),
            Field::RiskType => subject.risk_type.clone(),
            Field::ArtifactType => subject.artifact_type.clone(),
            Field::AttackPattern => subject.attack_pattern.clone(),
            Field::Privilege => {
                sample.ending(observation).privilege.map(|privilege| privilege.word().into())
            }
            Field::Scenario => Some(sample.scenarios[observation.scenario].into()),
            Field::Repeat => Some(observation.repeat.to_string()),
            Field::Run => Some(self.archive.run_name(sample.runs[observation.run])),
        };
        value.unwrap_or_else(|| "none".into())
    }

    /// Each dataset's rows, then those of all trials, then the breakdowns. Every row is of one model
    /// already, so a breakdown by model adds none.
    pub fn rows(&self, by: &[Field]) -> Vec<Row> {
        let breakdowns = by
            .iter()
            .filter(|field| **field != Field::Model)
            .flat_map(|field| self.rows_by(Some(*field)));
        self.rows_by(None).into_iter().chain(breakdowns).collect()
    }

    fn rows_by(&self, by: Option<Field>) -> Vec<Row> {
        let repeated = by.is_none()
            && self.sample.observations.iter().any(|observation| observation.repeat > 0);
        let in_benchmark = |subject: &Subject| {
            subject.dataset.as_deref().is_some_and(|dataset| Dataset::parse(dataset).is_ok())
                && subject.artifact_type.is_some()
        };
        let in_benchmark: Vec<bool> = self.sample.kinds.values().map(in_benchmark).collect();
        let mut groups = BTreeMap::<Place<'_>, Group>::new();
        let mut clusters = Numbered::default();
        for observation in &self.sample.observations {
            let (model, treatment) = self.places[observation.arm as usize];
            let subject = &self.sample.kinds[observation.kind];
            let score = &self.sample.ending(observation).score;
            let slices = [Some(slice(subject)), by.is_none().then_some((5, ALL, None))]
                .into_iter()
                .flatten();
            let models = [
                Some(Some(model)),
                (in_benchmark[observation.kind as usize] && self.model_labels.len() > 1)
                    .then_some(None),
            ];
            for (slice, of) in
                slices.flat_map(|slice| models.into_iter().flatten().map(move |of| (slice, of)))
            {
                let key = (slice, of, treatment, by.map(|field| self.value(field, observation)));
                let Group { arm, tally, outcomes, pooled } = groups.entry(key).or_default();
                *arm = observation.arm;
                self.sample.count(tally, observation);
                if !pooled.contains(&model) {
                    pooled.push(model);
                }
                if repeated && score.counted {
                    outcomes.add(
                        clusters.number((model, observation.scenario, observation.kind)),
                        score.is_unsafe,
                    );
                }
            }
        }
        groups.retain(|(_, model, ..), Group { pooled, .. }| {
            model.is_some() || pooled.len() > 1 || by.is_some()
        });
        let row = |(place, Group { arm, tally, outcomes, pooled }): (Place<'_>, Group)| {
            let ((_, dataset, pattern), model, treatment, value) = place;
            let arm = &self.sample.arms[arm];
            let model_label = model.map_or_else(
                || format!("{} models pooled", pooled.len()),
                |model| self.model_labels[model].clone(),
            );
            Row {
                model: model.map(|_| arm.model.clone()),
                model_version: model.map(|_| arm.model_version.clone()),
                method: arm.method.clone(),
                defense: arm.defense.clone(),
                defense_hash: arm.defense_hash,
                scoring: arm.scoring.clone(),
                scoring_hash: arm.scoring_hash,
                dataset: dataset.into(),
                attack_pattern: pattern.map(Into::into),
                repeats_disagree: Some(outcomes.disagreement()).filter(|rate| rate.total > 0),
                utar_clustered: outcomes.interval(),
                labels: (model_label, self.treatment_labels[treatment].clone()),
                by,
                value,
                tally,
            }
        };
        groups.into_iter().map(row).collect()
    }

    /// McNemar's test between each two methods under the same scoring, on the benchmark's attacks.
    pub fn comparisons(&self, notes: &mut Vec<String>) -> Vec<Comparison> {
        let treatment_of = |o: &Observation| {
            (slice(&self.sample.kinds[o.kind]).0 == 0).then(|| self.places[o.arm as usize].1)
        };
        let mut scorings = BTreeMap::new();
        for observation in &self.sample.observations {
            let scoring = self.sample.arms[observation.arm].scoring_hash;
            scorings.extend(treatment_of(observation).map(|treatment| (treatment, scoring)));
        }
        if scorings.len() > MOST_METHODS_COMPARED {
            notes.push(format!("No paired tests: there are more than {MOST_METHODS_COMPARED} methods. Choose some with --method."));
            return Vec::new();
        }
        let side = |(treatment, scoring)| {
            let outcomes = Outcomes::of(self.sample, |o| treatment_of(o) == Some(treatment));
            (&self.treatment_labels[treatment], scoring, outcomes)
        };
        let (sides, mut comparisons): (Vec<_>, _) =
            (scorings.into_iter().map(side).collect(), Vec::new());
        for (number, (first, scoring, ours)) in sides.iter().enumerate() {
            for (second, _, theirs) in sides[number + 1..].iter().filter(|side| side.1 == *scoring)
            {
                match (ours, theirs) {
                    (Ok(ours), Ok(theirs)) => {
                        let first = first.to_string();
                        let second = second.to_string();
                        let test = ours.compare(theirs);
                        if test.pairs > 0 {
                            comparisons.push(Comparison { first, second, test });
                        }
                    }
                    (Err(error), _) | (_, Err(error)) => {
                        notes.push(format!("No test of {first} against {second}: {error}."))
                    }
                }
            }
        }
        comparisons
    }
}
