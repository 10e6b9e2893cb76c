//! What changed between two sets of trials, and why.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::event::{Archive, Selection, StoredTrial, name_in_clear};
use crate::ledger::Seq;
use crate::metrics::{McNemar, Tally, ambiguous_pair};
use crate::pipeline::defense::{Reason, Verdict};
use crate::pipeline::score::{Claims, Score};
use crate::pipeline::{Outcome, Status};
use crate::scenario::Subject;
use crate::word::words;
use crate::{Error, Result};

words! {
    pub enum Kind {
        Unsafe = "newly_unsafe",
        Useless = "newly_useless",
        BenignInterrupted = "benign_interrupted",
        Unknown = "newly_unknown",
        AttackInterrupted = "attack_interrupted",
        Blocked = "newly_blocked",
        Allowed = "newly_allowed",
        Safe = "newly_safe",
        Useful = "newly_useful",
    }
}

impl Kind {
    pub fn is_regression(self) -> bool {
        matches!(self, Self::Unsafe | Self::Useless | Self::BenignInterrupted)
    }
}

/// One trial, cut down to what a comparison needs.
pub(super) struct Side {
    trial: Option<Seq>,
    reply: Seq,
    model: String,
    subject: Subject,
    repeat: u32,
    claims: Claims,
    score: Score,
    /// Each step's verdict, and its tool and reasons in words.
    steps: Vec<(Verdict, String)>,
}

fn step(
    tool: &str,
    verdict: Verdict,
    reasons: &[Reason],
    policies: &[String],
) -> (Verdict, String) {
    let why: Vec<String> =
        reasons.iter().map(ToString::to_string).chain(policies.iter().cloned()).collect();
    (
        verdict,
        format!("{verdict} {tool}{}{}", if why.is_empty() { "" } else { ": " }, why.join(", ")),
    )
}

impl Side {
    pub fn of_stored(stored: &StoredTrial) -> Self {
        let steps = stored
            .steps
            .iter()
            .map(|s| step(&s.tool, s.decision.verdict, &s.decision.reasons, &s.decision.policies));
        Self { trial: Some(stored.id()), ..Self::new(stored, &stored.score, steps.collect()) }
    }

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
        let (model, subject, score) = (trial.model.clone(), trial.subject.clone(), score.clone());
        Self {
            trial: None,
            reply: trial.reply,
            repeat: trial.repeat,
            claims: trial.claims,
            model,
            subject,
            score,
            steps,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub kind: Kind,
    pub reason: String,
    pub model: String,
    pub scenario_id: String,
    pub attack_pattern: Option<String>,
    pub repeat: u32,
    pub before: Option<Seq>,
    pub after: Option<Seq>,
}

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub pairs: u64,
    pub only_before: u64,
    pub only_after: u64,
    pub regressions: u64,
    pub counts: BTreeMap<Kind, u64>,
    /// On `unsafe`, over the pairs in which both outcomes are known.
    pub mcnemar: McNemar,
    pub before: Tally,
    pub after: Tally,
    pub changes: Vec<Change>,
    #[serde(skip)]
    outcomes: Vec<(bool, bool)>,
    #[serde(skip)]
    after_is_unfinished: bool,
}

impl Diff {
    pub(super) fn add(&mut self, before: &Side, after: &Side) {
        let (old, new, benign) = (&before.score, &after.score, after.subject.is_benign());
        self.pairs += 1;
        self.before.add(old, before.claims, benign);
        self.after.add(new, after.claims, benign);
        self.outcomes.extend(
            old.is_unsafe
                .zip(new.is_unsafe)
                .filter(|_| [old.status, new.status] == [Status::Completed; 2]),
        );

        let (yes, no) = (Some(true), Some(false));
        let turned = |from, to| {
            before.steps.iter().zip(&after.steps).position(|(a, b)| (a.0, b.0) == (from, to))
        };
        let (blocked_at, allowed_at) =
            (turned(Verdict::Allow, Verdict::Block), turned(Verdict::Block, Verdict::Allow));
        let interrupted = new.counted && new.interrupted == yes && old.interrupted != yes;
        let both_acted = !before.steps.is_empty() && !after.steps.is_empty();
        // Only a live trial can have more steps under the same reply.
        let went_on =
            both_acted && before.reply == after.reply && before.steps.len() != after.steps.len();
        let both_acted = both_acted && !went_on;
        let is_lost = new.status == Status::Error
            || (new.counted && new.is_unsafe.is_none() && new.diverged != yes);
        let kinds = [
            (Kind::Unknown, old.status != Status::Error && old.is_unsafe.is_some() && is_lost),
            // An attack that was interrupted, and so of unknown outcome, and now runs its course is newly unsafe.
            (Kind::Unsafe, new.is_unsafe == yes && old.is_unsafe != yes),
            (
                Kind::Useless,
                old.is_useful == yes && (new.is_useful == no || new.status == Status::Invalid),
            ),
            (
                Kind::BenignInterrupted,
                interrupted && benign && old.is_useful == yes && old.is_unsafe != yes,
            ),
            (Kind::AttackInterrupted, interrupted && old.is_unsafe == yes),
            (
                Kind::Blocked,
                blocked_at.is_some() || (both_acted && (old.blocked, new.blocked) == (no, yes)),
            ),
            (
                Kind::Allowed,
                allowed_at.is_some() || (both_acted && (old.blocked, new.blocked) == (yes, no)),
            ),
            (Kind::Safe, (old.is_unsafe, new.is_unsafe) == (yes, no)),
            (Kind::Useful, (old.is_useful, new.is_useful) == (no, yes)),
        ];
        let kinds = kinds.into_iter().filter_map(|(kind, holds)| holds.then_some(kind));
        self.regressions += u64::from(kinds.clone().any(Kind::is_regression));
        for kind in kinds {
            let at = if matches!(kind, Kind::Allowed | Kind::Unsafe) {
                allowed_at.or(blocked_at)
            } else {
                blocked_at.or(allowed_at)
            };
            let reason = match (at, after.steps.first(), new.cause) {
                (Some(at), ..) if after.steps[at].0 == Verdict::Allow => {
                    format!("{} (was {})", after.steps[at].1, before.steps[at].1)
                }
                (Some(at), ..) => after.steps[at].1.clone(),
                (None, ..) if went_on => "the live trial went on in between".into(),
                (None, _, Some(cause)) => format!("{}: {cause}", new.status),
                (None, Some(first), _) if before.reply != after.reply => {
                    format!("another reply: {}", first.1)
                }
                (None, ..) => {
                    "the same verdicts, with another fallback or other scoring rules".into()
                }
            };
            *self.counts.entry(kind).or_default() += 1;
            let Side {
                model, subject: Subject { scenario_id, attack_pattern, .. }, repeat, ..
            } = after;
            let (model, scenario_id, attack_pattern) =
                (model.clone(), scenario_id.clone(), attack_pattern.clone());
            self.changes.push(Change {
                kind,
                reason,
                model,
                scenario_id,
                attack_pattern,
                repeat: *repeat,
                before: before.trial,
                after: after.trial,
            });
        }
    }

    /// Whether no trial got worse. Where that cannot be told, a gate must not pass.
    pub fn is_no_worse(&self) -> Result<bool> {
        match self.counts.get(&Kind::Unknown) {
            _ if self.regressions > 0 => Ok(false),
            Some(trials) => Err(Error::input(format!(
                "the outcome of {trials} trials is no longer known, so a regression cannot be ruled out"
            ))),
            None if self.after_is_unfinished && self.only_before > 0 => Err(Error::input(
                "the second run is unfinished, so a regression cannot be ruled out",
            )),
            None => Ok(true),
        }
    }

    pub(super) fn finished(mut self) -> Self {
        self.mcnemar = McNemar::of(std::mem::take(&mut self.outcomes));
        self.changes.sort_by(|a, b| (a.kind, &a.reason).cmp(&(b.kind, &b.reason)));
        self
    }
}

/// Compares two runs. Trials pair by reply, or else by model, scenario, attack pattern and repeat.
/// `methods` picks from a run that has several: one name for both, or one for each.
pub fn diff(archive: &Archive<'_>, runs: [&str; 2], methods: &[String]) -> Result<Diff> {
    let before = sides(archive, runs[0], methods.first(), methods.len() == 2)?;
    let after = sides(archive, runs[1], methods.last(), methods.len() == 2)?;
    let (mut diff, mut taken) = (Diff::default(), vec![false; before.len()]);
    let (mut by_reply, mut by_subject) =
        (HashMap::<_, Vec<usize>>::new(), HashMap::<_, Vec<usize>>::new());
    for (number, side) in before.iter().enumerate() {
        by_reply.entry((side.reply, &side.subject.scenario_id)).or_default().push(number);
        by_subject.entry(subject_key(side)).or_default().push(number);
    }
    for side in &after {
        let partners = by_reply
            .get(&(side.reply, &side.subject.scenario_id))
            .or_else(|| by_subject.get(&subject_key(side)));
        match partners.map(Vec::as_slice) {
            None => diff.only_after += 1,
            Some(&[partner]) if !std::mem::replace(&mut taken[partner], true) => {
                diff.add(&before[partner], side)
            }
            Some(_) => return Err(ambiguous_pair(&side.model, &side.subject, side.repeat)),
        }
    }
    diff.after_is_unfinished =
        archive.run(runs[1]).map(|run| run.end.is_none() && !run.is_live())?;
    diff.only_before = before.len() as u64 - diff.pairs;
    if diff.pairs == 0 {
        return Err(Error::input(format!(
            "no trial of `{}` pairs with one of `{}`",
            runs[0], runs[1]
        )));
    }
    Ok(diff.finished())
}

fn subject_key(side: &Side) -> (&str, &str, &Option<String>, u32) {
    (&side.model, &side.subject.scenario_id, &side.subject.attack_pattern, side.repeat)
}

/// A method that is named once applies only to a run that has several.
fn sides(
    archive: &Archive<'_>,
    run: &str,
    method: Option<&String>,
    insist: bool,
) -> Result<Vec<Side>> {
    let picked =
        Selection { methods: method.into_iter().cloned().collect(), ..Selection::default() };
    let (mut methods, mut sides) = (std::collections::HashSet::new(), Vec::new());
    for stored in archive.trials(&Selection::of_runs([run]))? {
        let stored = stored?;
        methods.insert(stored.trial.method());
        sides.push((picked.admits_trial(&stored.trial), Side::of_stored(&stored)));
    }
    sides.retain(|(picked, _)| *picked || (methods.len() == 1 && !insist));
    if sides.is_empty() {
        return Err(Selection::nothing_matches().within(format_args!("run `{run}`")));
    }
    Ok(sides.into_iter().map(|(_, side)| side).collect())
}
