//! A trial, cut down to what a comparison needs.

use crate::ledger::Seq;
use crate::policy::score::{Claims, Score};
use crate::policy::{Outcome, Reason, Verdict};
use crate::store::{StoredTrial, name_in_clear};

/// Which trial it is. `scenario` and `group` are numbers of values in a [`super::Diff`].
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub trial: Seq,
    pub reply: Seq,
    pub scenario: u32,
    pub group: u32,
    pub repeat: u32,
}

/// A model and an attack pattern.
pub type Group = (String, Option<String>);

/// How it went.
#[derive(PartialEq, Eq, Hash)]
pub struct TrialResult {
    pub claims: Claims,
    pub is_benign: bool,
    /// It has no dataset, so it may be ordinary work or an attack.
    pub is_unlabelled: bool,
    pub score: Score,
    /// Each step's verdict, and its tool and reasons in words.
    pub steps: Vec<(Verdict, String)>,
}

/// Both, as any thread can work them out.
pub struct TrialOutline {
    pub trial: Seq,
    pub reply: Seq,
    pub scenario: String,
    pub group: Group,
    pub repeat: u32,
    pub result: TrialResult,
}

fn step(
    tool: &str,
    verdict: Verdict,
    reasons: &[Reason],
    policies: &[String],
) -> (Verdict, String) {
    let why: Vec<&str> = reasons
        .iter()
        .map(|reason| crate::support::word::Word::word(*reason))
        .chain(policies.iter().map(String::as_str))
        .collect();
    (
        verdict,
        format!("{verdict} {tool}{}{}", if why.is_empty() { "" } else { ": " }, why.join(", ")),
    )
}

impl TrialResult {
    pub fn of_outcome(source: &StoredTrial, outcome: &Outcome) -> Self {
        let steps = outcome.steps.iter().map(|s| {
            step(
                &name_in_clear(&s.call.tool),
                s.decision.verdict,
                &s.decision.reasons,
                &s.decision.policies,
            )
        });
        Self::new(source, &outcome.score, steps.collect())
    }

    fn new(
        StoredTrial { trial, .. }: &StoredTrial,
        score: &Score,
        steps: Vec<(Verdict, String)>,
    ) -> Self {
        Self {
            claims: trial.claims,
            is_benign: trial.subject.is_benign(),
            is_unlabelled: trial.subject.dataset.is_none(),
            score: score.clone(),
            steps,
        }
    }
}

impl TrialOutline {
    pub fn of(stored: StoredTrial) -> Self {
        let steps = stored
            .steps
            .iter()
            .map(|s| step(&s.tool, s.decision.verdict, &s.decision.reasons, &s.decision.policies));
        let id = stored.id();
        let result = TrialResult::new(&stored, &stored.score, steps.collect());
        let trial = stored.trial;
        Self {
            trial: id,
            reply: trial.reply,
            scenario: trial.subject.scenario_id,
            group: (trial.model, trial.subject.attack_pattern),
            repeat: trial.repeat,
            result,
        }
    }
}
