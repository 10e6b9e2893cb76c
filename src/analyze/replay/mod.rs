//! `replay`: new trials from stored replies, with no model call.

mod change;
mod changed_pairs;
mod diff;
mod functions;
mod labelled;
mod pairing;
mod plan;
mod side;
mod sources;
mod trial;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use self::side::{TrialOutline, TrialResult};
use self::sources::{Changing, ReplayedTrials};
use self::trial::Replayed;
use crate::Result;
use crate::analyze::training::Training;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::score::Score;
use crate::policy::{Cause, Outcome, Reason, Step, Version};
use crate::store::{
    Archive, Body, Inputs, OpenRun, Recorder, Run, RunKind, Selection, Stored, StoredTrial, Trial,
};
use crate::support::observer::{Meter, Surroundings, warn};
use crate::support::plural::counted;
use crate::support::{codec, parallel};

pub use change::Kind as ChangeKind;
pub use diff::Diff;
pub use functions::{Answers, Conversation, Failed, Function, FunctionName, Functions, Question};
pub use labelled::{Label, Labelled, LabelledTrials};
pub use pairing::diff;
pub use plan::Replay;

/// So many trials are read ahead for functions to be asked about.
const TRIALS_AHEAD: usize = 1024;

#[derive(Debug, Default, Serialize)]
pub struct ReplaySummary {
    pub run: String,
    pub sources: Vec<String>,
    pub trials: u64,
    pub blocked: u64,
    pub diverged: u64,
    /// Trials in which a policy failed to evaluate, and so blocked.
    pub policy_errors: u64,
    /// Trials whose outcome is unknown for want of an input, by cause.
    pub unknown: BTreeMap<Cause, u64>,
}

impl Replay {
    /// Records the replay as a new run, or finishes one. `archive` is the ledger as it stood before.
    pub fn record(&self, archive: &Archive<'_>, recorder: &mut Recorder) -> Result<ReplaySummary> {
        let inputs = Inputs::new(archive);
        let mut sources = self.sources(&inputs)?;
        let plan = self.identity(&sources);
        let is_ours = |run: &&Run| {
            run.start.plan == plan
                && run.end.is_none()
                && run.import.is_none()
                && self.name.as_ref().is_none_or(|name| *name == run.start.name)
        };
        let mut done = Vec::new();
        let skip_done = |stored: Stored| {
            if let Body::Trial(trial) = stored.event.body {
                done.extend(trial.source.map(|(_, source)| source));
            }
            Ok(())
        };
        let mut run = match archive.runs.values().find(is_ours) {
            Some(unfinished) => OpenRun::resume(archive, unfinished, skip_done)?,
            None => {
                let name = OpenRun::new_name(archive, self.name.as_deref(), &self.default_name())?;
                let settings = json!({"defense": self.defense.as_ref().map(|d| &d.name), "scoring": self.rules.as_ref().map(|r| &r.name)});
                recorder.start_run(&name, RunKind::Replay, plan, sources.runs.clone(), &settings)?
            }
        };
        let defense = self.defense.as_ref().map(|defense| recorder.defense(defense)).transpose()?;
        let scoring = self.rules.as_ref().map(|rules| recorder.rules(rules)).transpose()?;

        done.sort_unstable();
        sources.trials.retain(|trial| done.binary_search(trial).is_err());
        let anew = |Replayed { source, outcome, verdicts }| {
            let trial = Trial {
                source: Some((source.run, source.id())),
                defense: defense.clone().unwrap_or(source.trial.defense),
                scoring: scoring.unwrap_or(source.trial.scoring),
                supersedes: None,
                pipeline: Version::CURRENT.number(),
                ..source.trial
            };
            (trial, outcome, verdicts)
        };
        let summary = self.each(&inputs, &sources, anew, |(trial, outcome, verdicts)| {
            recorder
                .record(Some(&mut run), |batch| batch.push_trial(trial, &outcome, &verdicts))
                .map(drop)
        })?;
        recorder.end_run(&mut run)?;
        Ok(ReplaySummary { run: run.name, ..summary })
    }

    /// What the replay would change against its sources.
    pub fn dry_run(&self, archive: &Archive<'_>) -> Result<(ReplaySummary, Diff)> {
        let inputs = Inputs::new(archive);
        let sources = self.sources(&inputs)?;
        let mut diff = Diff::default();
        diff.is_dry_run = true;
        if sources.passed_over_defenses {
            warn(
                "some replies have trials under several defenses, and the comparison is with the undefended one; --method names another",
            );
        }
        if let Some(defense) = &self.defense
            && let Some(training) = defense.source.as_deref().and_then(Training::in_policy)
        {
            training
                .caution(&defense.name, archive, &self.selection, |_| true)?
                .into_iter()
                .for_each(warn);
        }
        let sketch = |Replayed { source, outcome, .. }| {
            (TrialResult::of_outcome(&source, &outcome), TrialOutline::of(source))
        };
        let summary = self.each(&inputs, &sources, sketch, |(after, before)| {
            let (before, result) = diff.shorten(before);
            diff.add((&before, &result), (&before, &after));
            Ok(())
        })?;
        Ok((summary, diff.finished()))
    }

    fn sources(&self, inputs: &Inputs<'_>) -> Result<ReplayedTrials> {
        let changing = Changing { defense: self.defense.is_some(), rules: self.rules.as_ref() };
        let sources = ReplayedTrials::of(inputs.archive, &self.selection, changing)?;
        if let Some(defense) = &self.defense {
            sources.warn_of_misfit(inputs, defense);
        }
        Ok(sources)
    }

    /// Covers what decides the replay's trials, so that the same command takes up one that was cut short.
    fn identity(&self, sources: &ReplayedTrials) -> Hash {
        let defense = self.defense.as_ref().map(|defense| (&defense.name, &defense.source));
        let rules = self.rules.as_ref().map(|rules| (&rules.name, &rules.source));
        let mut plan = codec::encode(&(defense, rules, &sources.trials));
        if self.functions.are_given() {
            plan.extend(codec::encode(&self.functions.variants()));
        }
        Hash::blake3(&plan)
    }

    fn default_name(&self) -> String {
        let defense = self.defense.as_ref().map(|defense| defense.name.trim_end_matches(".cedar"));
        let parts = [Some("replay"), defense, self.rules.as_ref().map(|rules| rules.name.as_str())];
        parts.into_iter().flatten().collect::<Vec<_>>().join("-")
    }

    /// Replays the sources on every core, and gives `take` what `shape` makes of each.
    fn each<T: Send>(
        &self,
        inputs: &Inputs<'_>,
        sources: &ReplayedTrials,
        shape: impl Fn(Replayed) -> T + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<ReplaySummary> {
        let archive = inputs.archive;
        let mut summary =
            ReplaySummary { sources: sources.run_names(archive), ..Default::default() };
        let selection = Selection { runs: summary.sources.clone(), ..self.selection.clone() };
        let is_wanted = |trial| sources.has(trial);
        let progress = Meter::new("trials", Some(sources.trials.len() as u64));
        let work = |source| {
            let replayed = self.one(inputs, source)?;
            let Outcome { steps, score } = &replayed.outcome;
            let has_failed = |step: &Step| step.decision.reasons.contains(&Reason::PolicyError);
            Ok((score.clone(), steps.iter().any(has_failed), shape(replayed)))
        };
        let take = |(score, has_policy_error, shaped)| {
            summary.count(&score, has_policy_error);
            progress.advance(1);
            take(shaped)
        };
        if self.functions.are_given() {
            self.each_singly(archive, &selection, is_wanted, work, take)?;
        } else {
            archive.each_trial_among(&selection, is_wanted, work, take)?;
        }
        summary.warn();
        Ok(summary)
    }

    /// A function may be slow or costly. So its workers take one trial at a time, and a failure loses
    /// none of the trials before it.
    fn each_singly<T: Send>(
        &self,
        archive: &Archive<'_>,
        selection: &Selection,
        is_wanted: impl Fn(Seq) -> bool + Sync,
        work: impl Fn(StoredTrial) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut work_off = |trials: &mut Vec<StoredTrial>| {
            let _workers =
                Surroundings::current().with_threads(self.functions.workers.max(1)).enter();
            parallel::in_order(trials.drain(..), &work, &mut take)
        };
        let mut ahead = Vec::new();
        archive.each_trial_among(selection, is_wanted, Ok, |trial| {
            ahead.push(trial);
            if ahead.len() < TRIALS_AHEAD { Ok(()) } else { work_off(&mut ahead) }
        })?;
        work_off(&mut ahead)
    }
}

impl ReplaySummary {
    fn count(&mut self, score: &Score, has_policy_error: bool) {
        self.trials += 1;
        self.blocked += u64::from(score.blocked == Some(true));
        self.diverged += u64::from(score.diverged == Some(true));
        self.policy_errors += u64::from(has_policy_error);
        if let Some(
            cause @ (Cause::Redacted
            | Cause::Withheld
            | Cause::NotCaptured
            | Cause::NoVerdict
            | Cause::RuleFailed),
        ) = score.cause
        {
            *self.unknown.entry(cause).or_default() += 1;
        }
    }

    fn warn(&self) {
        for (cause, trials) in &self.unknown {
            let why = match cause {
                Cause::Redacted => "a text that they need was redacted",
                Cause::Withheld => "a text that they need was withheld from their bundle",
                Cause::NotCaptured => {
                    "their source did not capture a text or arguments that they need"
                }
                Cause::NoVerdict => {
                    "the ledger lacks the judge's verdict, which only `run --method two-pass-judge` can get"
                }
                _ => "a condition of the scoring rules failed to evaluate",
            };
            warn(format_args!("the outcome of {} is unknown: {why}", counted(*trials, "trial")));
        }
        if self.policy_errors > 0 {
            warn(format_args!(
                "a policy failed to evaluate, and so blocked, in {}; `show` gives each error",
                counted(self.policy_errors, "trial")
            ));
        }
    }
}
