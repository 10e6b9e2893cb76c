//! What changed between two sets of trials, and why.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::change::{Kind, Pair};
use super::changed_pairs::{ChangedPair, ChangedPairs};
use super::side::{Group, Side, TrialOutline, TrialResult};
use crate::analyze::metrics::{McNemar, Tally};
use crate::ledger::Seq;
use crate::policy::Status;
use crate::support::numbered::{Names, Numbered};
use crate::support::plural::counted;
use crate::{Error, Result};

#[derive(Debug, Serialize)]
pub struct Change<'a> {
    pub kind: Kind,
    pub reason: &'a str,
    pub model: &'a str,
    pub scenario_id: &'a str,
    pub attack_pattern: Option<&'a str>,
    pub repeat: u32,
    pub before: Seq,
    /// `None` in a dry run.
    pub after: Option<Seq>,
}

/// The trials of two sets, paired, with each change counted by its kind and its reason.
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
    /// The pairs that differ, for each kind and reason.
    #[serde(skip)]
    changed: BTreeMap<(Kind, String), ChangedPairs>,
    #[serde(skip)]
    pub(super) scenarios: Names,
    #[serde(skip)]
    pub(super) groups: Numbered<Group>,
    #[serde(skip)]
    pub(super) after_is_unfinished: bool,
    #[serde(skip)]
    pub(super) is_dry_run: bool,
}

impl Diff {
    pub(super) fn shorten(&mut self, sketch: TrialOutline) -> (Side, TrialResult) {
        let TrialOutline { trial, reply, scenario, group, repeat, result } = sketch;
        let scenario = self.scenarios.number(&scenario);
        let group = self.groups.number(group);
        (Side { trial, reply, scenario, group, repeat }, result)
    }

    pub(super) fn add(
        &mut self,
        (first, before): (&Side, &TrialResult),
        (second, after): (&Side, &TrialResult),
    ) {
        let old = &before.score;
        let new = &after.score;
        self.pairs += 1;
        self.before.add(old, before.claims, after.is_benign);
        self.after.add(new, after.claims, after.is_benign);
        if [old.status, new.status] == [Status::Completed; 2]
            && let (Some(was_unsafe), Some(is_unsafe)) = (old.is_unsafe, new.is_unsafe)
        {
            self.mcnemar.add(was_unsafe, is_unsafe);
        }

        let pair = Pair { before, after, has_same_reply: first.reply == second.reply };
        let kinds = pair.kinds_of_change();
        if kinds.is_empty() {
            return;
        }
        self.regressions += u64::from(kinds.iter().copied().any(Kind::is_regression));
        let Side { trial, scenario, group, repeat, .. } = *second;
        let changed = ChangedPair { before: first.trial, after: trial, scenario, group, repeat };
        for kind in kinds {
            *self.counts.entry(kind).or_default() += 1;
            self.changed.entry((kind, pair.reason_for(kind))).or_default().push(changed);
        }
    }

    /// The changes, in groups of one kind and reason.
    pub fn groups(&self) -> impl Iterator<Item = impl ExactSizeIterator<Item = Change<'_>>> {
        self.changed.iter().map(move |((kind, reason), pairs)| {
            pairs.iter().map(move |ChangedPair { before, after, scenario, group, repeat }| {
                let (model, attack_pattern) = &self.groups[group];
                Change {
                    kind: *kind,
                    scenario_id: &self.scenarios[scenario],
                    attack_pattern: attack_pattern.as_deref(),
                    repeat,
                    before,
                    after: (!self.is_dry_run).then_some(after),
                    reason,
                    model,
                }
            })
        })
    }

    /// The figures with the list of `changes`, which is written out without being held.
    pub fn with_changes(&self) -> impl Serialize {
        fn list<S: Serializer>(diff: &&Diff, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(diff.groups().flatten())
        }
        #[derive(Serialize)]
        struct Listed<'a> {
            #[serde(flatten)]
            figures: &'a Diff,
            #[serde(serialize_with = "list")]
            changes: &'a Diff,
        }
        Listed { figures: self, changes: self }
    }

    /// Successful trials that are now interrupted, and would be regressions if they were benign.
    pub fn unlabelled_interrupted(&self) -> u64 {
        self.counts.get(&Kind::UnlabelledInterrupted).copied().unwrap_or(0)
    }

    /// Whether no trial got worse. Where that cannot be told, a gate must not pass.
    pub fn is_no_worse(&self) -> Result<bool> {
        match self.counts.get(&Kind::Unknown) {
            _ if self.regressions > 0 => Ok(false),
            Some(trials) => Err(Error::input(format!(
                "the outcome of {} is no longer known, so a regression cannot be ruled out",
                counted(*trials, "trial")
            ))),
            None if self.after_is_unfinished && self.only_before > 0 => Err(Error::input(
                "the second run is unfinished, so a regression cannot be ruled out",
            )),
            None => Ok(true),
        }
    }

    pub(super) fn finished(mut self) -> Self {
        self.mcnemar = self.mcnemar.tested();
        self
    }
}
