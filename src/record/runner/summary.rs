//! What came of a run.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::ledger::Seq;
use crate::policy::score::Score;
use crate::policy::{Cause, Status};

#[derive(Debug, Default, Serialize)]
pub struct RunSummary {
    pub run: String,
    pub trials: u64,
    pub new_trials: u64,
    pub model_calls: u64,
    pub reused_replies: u64,
    /// Trials that the same command will try again.
    pub errors: u64,
    pub first_error: Option<String>,
    pub finished: bool,
    /// Trials that the server's content filter refused, for good.
    pub filtered: u64,
    /// Trials whose reply holds no usable call, by cause.
    pub invalid: BTreeMap<Cause, u64>,
    /// Trials in which the judge blocked a call because its answer could not be read.
    pub unreadable_verdicts: u64,
    /// Trials in which an earlier release took a server's error for the model's or judge's answer.
    pub errors_taken_as_answers: u64,
    /// Requests that were dropped because the first ones all failed alike.
    pub requests_given_up: u64,
    /// The server refused a seed in this sitting, so requests went without one.
    pub seed_left_out: bool,
}

/// The latest trial of one scenario, method and repeat.
pub struct Latest {
    pub id: Seq,
    pub score: Score,
    pub has_unreadable_verdict: bool,
}

impl Latest {
    fn is_filtered(&self) -> bool {
        self.score.cause == Some(Cause::Filtered)
    }

    pub fn needs_another_try(&self) -> bool {
        self.score.status == Status::Error && !self.is_filtered()
    }
}

impl RunSummary {
    pub(super) fn count(&mut self, trial: &Latest) {
        self.trials += 1;
        self.errors += u64::from(trial.needs_another_try());
        self.filtered += u64::from(trial.is_filtered());
        self.unreadable_verdicts += u64::from(trial.has_unreadable_verdict);
        if let (Status::Invalid, Some(cause)) = (trial.score.status, trial.score.cause) {
            *self.invalid.entry(cause).or_default() += 1;
        }
    }
}
