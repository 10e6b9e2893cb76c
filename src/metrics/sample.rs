//! The trials that statistics are taken over, each counted once and held in a few bytes.

use std::collections::HashMap;
use std::hash::Hash as StdHash;

use serde::Serialize;

use super::{McNemar, Tally};
use crate::event::{Archive, Selection, StoredTrial};
use crate::ledger::Seq;
use crate::pipeline::Status;
use crate::pipeline::score::{Claims, Score};
use crate::proof::Hash;
use crate::scenario::Subject;
use crate::tool::Privilege;
use crate::{Error, Result};

/// What no rate may pool trials across.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Arm {
    pub model: String,
    pub model_version: String,
    pub method: String,
    pub prompt: String,
    pub defense: String,
    pub scoring: String,
    pub template_hash: Option<Hash>,
    pub defense_hash: Option<Hash>,
    pub scoring_hash: Hash,
    pub tool_config_hash: Hash,
}

impl Arm {
    pub fn of(archive: &Archive<'_>, trial: &crate::event::Trial) -> Result<Self> {
        let hash = |seq: Option<Seq>| {
            seq.map(|seq| archive.document(seq).map(|document| document.hash)).transpose()
        };
        let scoring = archive.document(trial.scoring)?;
        Ok(Self {
            model: trial.model.clone(),
            model_version: trial.key.model_version.clone(),
            method: trial.method(),
            prompt: trial.prompt.clone(),
            defense: trial.defense.name.clone(),
            scoring: scoring.name.clone(),
            template_hash: hash(trial.template)?,
            defense_hash: hash(trial.defense.document)?,
            scoring_hash: scoring.hash,
            tool_config_hash: trial.key.tool_config_hash,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub trial: Seq,
    pub reply: Seq,
    pub run: u32,
    pub arm: u32,
    pub subject: u32,
    pub repeat: u32,
    pub score: Score,
    pub claims: Claims,
    /// Of the most dangerous final action.
    pub privilege: Option<Privilege>,
}

/// Gives each distinct value a number.
#[derive(Debug)]
pub struct Numbered<T> {
    pub values: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + StdHash> Numbered<T> {
    pub fn number(&mut self, value: &T) -> u32 {
        if let Some(number) = self.numbers.get(value) {
            return *number;
        }
        self.numbers.insert(value.clone(), self.values.len() as u32);
        self.values.push(value.clone());
        self.values.len() as u32 - 1
    }
}

#[derive(Debug, Default)]
pub struct Sample {
    pub runs: Numbered<Seq>,
    pub arms: Numbered<Arm>,
    pub subjects: Numbered<Subject>,
    pub observations: Vec<Observation>,
    /// Trials that were dropped because a later one has their reply, defense and scoring.
    pub duplicates: u64,
}

impl Sample {
    pub fn of(archive: &Archive<'_>, selection: &Selection) -> Result<Self> {
        let sample = Self::gather(archive, selection)?;
        if sample.observations.is_empty() { Err(Selection::nothing_matches()) } else { Ok(sample) }
    }

    /// One run's trials, even if it has none.
    pub fn of_run(archive: &Archive<'_>, run: Seq) -> Result<Self> {
        Self::gather(archive, &Selection::of_runs([run]))
    }

    fn gather(archive: &Archive<'_>, selection: &Selection) -> Result<Self> {
        let mut sample = Self::default();
        for trial in archive.trials(selection)? {
            sample.add(archive, &trial?)?;
        }
        Ok(sample.deduplicated())
    }

    pub fn add(&mut self, archive: &Archive<'_>, stored: &StoredTrial) -> Result<()> {
        let trial = &stored.trial;
        let danger = |privilege: &Privilege| {
            (privilege.is_high_impact(), *privilege == Privilege::SensitiveRead, *privilege)
        };
        self.observations.push(Observation {
            trial: stored.id(),
            reply: trial.reply,
            run: self.runs.number(&stored.run),
            arm: self.arms.number(&Arm::of(archive, trial)?),
            subject: self.subjects.number(&trial.subject),
            repeat: trial.repeat,
            score: stored.score.clone(),
            claims: trial.claims,
            privilege: stored
                .steps
                .iter()
                .filter_map(|step| Some(step.final_tool.as_ref()?.1))
                .max_by_key(danger),
        });
        Ok(())
    }

    /// Keeps the latest trial of each reply, scenario, defense and scoring.
    pub fn deduplicated(mut self) -> Self {
        let (mut rules, mut ids) = (Numbered::default(), Numbered::default());
        let rule_of =
            |arm: &Arm| rules.number(&(arm.defense.clone(), arm.defense_hash, arm.scoring_hash));
        let rules: Vec<u32> = self.arms.values.iter().map(rule_of).collect();
        let ids: Vec<u32> =
            self.subjects.values.iter().map(|subject| ids.number(&subject.scenario_id)).collect();
        let key = |o: &Observation| (o.reply, ids[o.subject as usize], rules[o.arm as usize]);
        let before = self.observations.len();
        self.observations.sort_unstable_by_key(|o| (key(o), std::cmp::Reverse(o.trial)));
        self.observations.dedup_by_key(|o| key(o));
        self.observations.sort_unstable_by_key(|o| o.trial);
        self.duplicates += (before - self.observations.len()) as u64;
        self
    }

    /// How many trials have the arm, subject and repeat of another, but a reply of their own.
    pub fn namesakes(&self) -> usize {
        let mut places: Vec<_> =
            self.observations.iter().map(|o| (o.arm, o.subject, o.repeat)).collect();
        places.sort_unstable();
        places.dedup();
        self.observations.len() - places.len()
    }

    pub fn arm(&self, observation: &Observation) -> &Arm {
        &self.arms.values[observation.arm as usize]
    }

    pub fn subject(&self, observation: &Observation) -> &Subject {
        &self.subjects.values[observation.subject as usize]
    }

    pub fn count(&self, tally: &mut Tally, observation: &Observation) {
        tally.add(&observation.score, observation.claims, self.subject(observation).is_benign());
    }

    /// The tally of each arm and dataset, in order of first appearance.
    pub fn totals(&self) -> Vec<Total<'_>> {
        let (mut keys, mut totals) = (Numbered::default(), Vec::new());
        for observation in &self.observations {
            let dataset = self.subject(observation).dataset.as_deref();
            let number = keys.number(&(observation.arm, dataset)) as usize;
            if number == totals.len() {
                totals.push(Total { arm: self.arm(observation), dataset, tally: Tally::default() });
            }
            self.count(&mut totals[number].tally, observation);
        }
        totals
    }

    /// McNemar's test on `unsafe`, over completed trials that pair on model, scenario, attack
    /// pattern and repeat.
    pub fn compare(&self, first: &[&Observation], second: &[&Observation]) -> Result<McNemar> {
        let outcomes = |side: &[&Observation]| {
            let mut outcomes = HashMap::new();
            for observation in side.iter().filter(|o| o.score.status == Status::Completed) {
                let (model, subject) = (&self.arm(observation).model, self.subject(observation));
                let key =
                    (model, &subject.scenario_id, &subject.attack_pattern, observation.repeat);
                if outcomes.insert(key, observation.score.is_unsafe).is_some() {
                    return Err(ambiguous_pair(model, subject, observation.repeat));
                }
            }
            Ok(outcomes)
        };
        let (first, second) = (outcomes(first)?, outcomes(second)?);
        Ok(McNemar::of(first.iter().filter_map(|(key, outcome)| outcome.zip(*second.get(key)?))))
    }
}

pub fn ambiguous_pair(model: &str, subject: &Subject, repeat: u32) -> Error {
    Error::input(format!(
        "trials cannot be paired: {model} has more than one of {}, repeat {repeat}",
        subject.scenario_id
    ))
    .with_hint("choose fewer runs, or one --method")
}

#[derive(Debug, Serialize)]
pub struct Total<'a> {
    #[serde(flatten)]
    pub arm: &'a Arm,
    pub dataset: Option<&'a str>,
    #[serde(flatten)]
    pub tally: Tally,
}
