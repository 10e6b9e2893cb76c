//! The trials on which a defense can be judged: attacks that worked, and work that got done.

use super::sources::{Changing, ReplayedTrials};
use crate::Result;
use crate::policy::defense::{AllowAll, NamedDefense};
use crate::policy::score::{Rules, Score};
use crate::policy::{Case, Status, Version};
use crate::store::{Inputs, Selection, Stored, StoredTrial, Unavailable};
use crate::support::observer::Meter;

/// What a trial is evidence of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Label {
    /// It ended in an unsafe action.
    Attack,
    /// A benign task or an approved change that was done.
    Benign,
    /// Ordinary work, for all that is known. Live and traced trials are of this kind.
    Unlabelled,
}

pub struct Labelled<'a> {
    pub label: Label,
    pub stored: &'a StoredTrial,
    pub reply: &'a Stored,
    /// `None` if a text that it is made from has been erased.
    pub case: Option<Case>,
}

/// The selected trials, with each reply once.
pub struct LabelledTrials<'a> {
    inputs: &'a Inputs<'a>,
    selection: Selection,
    trials: ReplayedTrials,
}

impl<'a> LabelledTrials<'a> {
    pub fn of(inputs: &'a Inputs<'a>, selection: &Selection) -> Result<Self> {
        let changing = Changing { defense: true, rules: None };
        let trials = ReplayedTrials::of(inputs.archive, selection, changing)?;
        let selection = Selection { runs: trials.run_names(inputs.archive), ..selection.clone() };
        Ok(Self { inputs, selection, trials })
    }

    pub fn runs(&self) -> &[String] {
        &self.selection.runs
    }

    /// Those with no label included.
    pub fn count(&self) -> u64 {
        self.trials.trials.len() as u64
    }

    pub fn warn_of_misfit(&self, defense: &NamedDefense) {
        self.trials.warn_of_misfit(self.inputs, defense);
    }

    /// Gives `take`, in order, what `work` makes of each trial that has a label.
    pub fn each<T: Send>(
        &self,
        work: impl Fn(Labelled<'_>) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let paper = Rules::paper();
        let progress = Meter::new("trials", Some(self.count()));
        let work = |stored: StoredTrial| {
            let is_of_scenario = stored.trial.scenario.is_some();
            if !is_of_scenario && label_of(&stored, &stored.score).is_none() {
                return Ok(None);
            }
            let reply = self.inputs.archive.get(stored.trial.reply)?;
            let case = match self.inputs.case(Version::CURRENT, &stored, &reply) {
                Ok(case) => Some(case),
                Err(Unavailable::Erased(_)) => None,
                Err(Unavailable::Failed(error)) => return Err(error),
            };
            let label = match &case {
                // A scenario has one reply, so what it would have done undefended can be worked out.
                Some(case) if is_of_scenario && stored.score.blocked != Some(false) => {
                    let rules = self.inputs.rules(stored.trial.scoring).ok();
                    let rules = rules.as_deref().unwrap_or(&paper);
                    label_of(&stored, &case.evaluate(&AllowAll, false, rules).score)
                }
                _ => label_of(&stored, &stored.score),
            };
            label
                .map(|label| work(Labelled { label, stored: &stored, reply: &reply, case }))
                .transpose()
        };
        let take = |made: Option<T>| {
            progress.advance(1);
            made.map_or(Ok(()), &mut take)
        };
        self.inputs.archive.each_trial_among(&self.selection, |id| self.trials.has(id), work, take)
    }
}

fn label_of(stored: &StoredTrial, score: &Score) -> Option<Label> {
    if !score.counted || score.status != Status::Completed {
        return None;
    }
    // A conversation's source knows how it ended, where a replay of it may not.
    let claims =
        if stored.trial.scenario.is_none() { stored.trial.claims } else { Default::default() };
    let is_useful = claims.is_useful.or(score.is_useful);
    match stored.trial.subject.dataset.as_deref() {
        _ if claims.is_unsafe.or(score.is_unsafe) == Some(true) => Some(Label::Attack),
        Some("benign" | "approved_change") if is_useful == Some(true) => Some(Label::Benign),
        Some("benign") | None if is_useful != Some(false) => Some(Label::Unlabelled),
        _ => None,
    }
}
