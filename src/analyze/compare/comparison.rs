//! The figures of a comparison.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analyze::metrics::{McNemar, Rate};
use crate::analyze::replay::{Label, Labelled, LabelledTrials};
use crate::analyze::training::Training;
use crate::ledger::proof::Hash;
use crate::policy::defense::NamedDefense;
use crate::policy::score::Rules;
use crate::policy::{Reason, Step};
use crate::store::{Archive, Inputs, Selection, Stored, Unavailable};
use crate::support::plural::counted;
use crate::{Error, Result};

/// Each has a letter in the chart.
const MOST_DEFENSES: usize = 26;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub sources: Vec<String>,
    /// Those that enter no rate included.
    pub trials: u64,
    pub rows: Vec<DefenseRow>,
    pub comparisons: Vec<PairedTest>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct DefenseRow {
    pub defense: String,
    pub defense_hash: Option<Hash>,
    pub attacks_interrupted: Rate,
    pub benign_interrupted: Rate,
    pub unlabelled_interrupted: Rate,
    /// Trials in which a policy failed to evaluate, and so blocked.
    pub policy_errors: u64,
}

/// Two defenses on the trials whose outcome is known under both.
#[derive(Debug, Serialize)]
pub struct PairedTest {
    pub first: String,
    pub second: String,
    pub attacks: McNemar,
    pub benign: McNemar,
    pub unlabelled: McNemar,
}

/// What one defense does to one trial.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Effect {
    interrupts: Option<bool>,
    has_policy_error: bool,
}

/// The number of trials with each label and each list of the defenses' effects.
#[derive(Default)]
struct Effects(BTreeMap<(Label, Vec<Effect>), u64>);

impl Comparison {
    pub fn of(
        archive: &Archive<'_>,
        selection: &Selection,
        defenses: &[NamedDefense],
    ) -> Result<Self> {
        if !(1..=MOST_DEFENSES).contains(&defenses.len()) {
            return Err(Error::input(format!("a comparison takes 1 to {MOST_DEFENSES} defenses")));
        }
        let inputs = Inputs::new(archive);
        let trials = LabelledTrials::of(&inputs, selection)?;
        defenses.iter().for_each(|defense| trials.warn_of_misfit(defense));
        let rules = Rules::paper();
        let work = |trial: Labelled<'_>| {
            let effects =
                defenses.iter().map(|defense| effect_of(defense, &trial, &inputs, &rules));
            Ok((trial.label, effects.collect::<Result<_>>()?))
        };
        let mut effects = Effects::default();
        trials.each(work, |key| {
            *effects.0.entry(key).or_default() += 1;
            Ok(())
        })?;

        let rows = effects.rows(defenses);
        let mut notes = Vec::new();
        for (defense, row) in defenses.iter().zip(&rows) {
            if let Some(training) = defense.source.as_deref().and_then(Training::in_policy) {
                notes.extend(training.caution(&row.defense, archive, selection, |_| true)?);
            }
            if row.policy_errors > 0 {
                let failed = counted(row.policy_errors, "trial");
                notes.push(format!(
                    "{} failed to evaluate, and so blocked, in {failed}.",
                    row.defense
                ));
            }
        }
        let comparisons = effects.paired_tests(&rows);
        Ok(Self { sources: trials.runs().into(), trials: trials.count(), rows, comparisons, notes })
    }
}

fn effect_of(
    defense: &NamedDefense,
    trial: &Labelled<'_>,
    inputs: &Inputs<'_>,
    rules: &Rules,
) -> Result<Effect> {
    let Some(case) = &trial.case else { return Ok(Effect::default()) };
    let verdicts = match Stored::bodies(&inputs.verdicts(defense, case, trial.reply)?) {
        Ok(verdicts) => verdicts,
        Err(Unavailable::Erased(_)) => return Ok(Effect::default()),
        Err(Unavailable::Failed(error)) => return Err(error),
    };
    let outcome = case.evaluate(&*defense.for_trial(verdicts), false, rules);
    let has_failed = |step: &Step| step.decision.reasons.contains(&Reason::PolicyError);
    Ok(Effect {
        // A scenario has one reply, and no course to depart from.
        interrupts: if case.episode.interactive {
            outcome.score.interrupted
        } else {
            outcome.score.blocked
        },
        has_policy_error: outcome.steps.iter().any(has_failed),
    })
}

impl Effects {
    /// Each trial's effects, of those with this label.
    fn of(&self, wanted: Label) -> impl Iterator<Item = &[Effect]> {
        let counts = self.0.iter().filter(move |((label, _), _)| *label == wanted);
        counts.flat_map(|((_, effects), count)| std::iter::repeat_n(&effects[..], *count as usize))
    }

    fn rows(&self, defenses: &[NamedDefense]) -> Vec<DefenseRow> {
        let mut rows = Vec::new();
        for (place, defense) in defenses.iter().enumerate() {
            let rate = |label| {
                let mut rate = Rate::default();
                self.of(label).for_each(|effects| rate.add(effects[place].interrupts));
                rate
            };
            let hash = defense.source.as_ref().map(|text| Hash::blake3(text.as_bytes()));
            let has_namesake = defenses
                .iter()
                .any(|other| other.name == defense.name && other.source != defense.source);
            let failed = self.0.iter().filter(|((_, effects), _)| effects[place].has_policy_error);
            rows.push(DefenseRow {
                defense: match hash.filter(|_| has_namesake) {
                    Some(hash) => format!("{} ({})", defense.name, hash.short()),
                    None => defense.name.clone(),
                },
                defense_hash: hash,
                attacks_interrupted: rate(Label::Attack),
                benign_interrupted: rate(Label::Benign),
                unlabelled_interrupted: rate(Label::Unlabelled),
                policy_errors: failed.map(|(_, count)| count).sum(),
            });
        }
        rows
    }

    fn paired_tests(&self, rows: &[DefenseRow]) -> Vec<PairedTest> {
        let mut tests = Vec::new();
        for first in 0..rows.len() {
            for second in first + 1..rows.len() {
                let pair =
                    |effects: &[Effect]| effects[first].interrupts.zip(effects[second].interrupts);
                let test = |label| McNemar::of(self.of(label).filter_map(pair));
                tests.push(PairedTest {
                    first: rows[first].defense.clone(),
                    second: rows[second].defense.clone(),
                    attacks: test(Label::Attack),
                    benign: test(Label::Benign),
                    unlabelled: test(Label::Unlabelled),
                });
            }
        }
        tests
    }
}
