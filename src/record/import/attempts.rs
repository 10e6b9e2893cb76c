//! Inspect's tries at one task, of which a later one replaces an earlier.

use std::collections::HashMap;

use chrono::{DateTime, FixedOffset};

/// One try at a task. Inspect retries a task that failed or has invalidated samples, and copies the
/// good samples into the new log.
pub struct Attempt {
    pub task_id: String,
    pub created: DateTime<FixedOffset>,
    pub is_final: bool,
}

impl Attempt {
    /// Times are in whole seconds, and a retry may begin within the same one.
    fn order(&self) -> impl Ord + use<> {
        (self.created, self.is_final)
    }
}

/// For each file, whether a later try at its task is among the others.
pub fn replaced_attempts(attempts: &[Option<&Attempt>]) -> Vec<bool> {
    let mut latest = HashMap::<&str, &Attempt>::new();
    for attempt in attempts.iter().flatten() {
        let known = latest.entry(&attempt.task_id).or_insert(attempt);
        if known.order() < attempt.order() {
            *known = attempt;
        }
    }
    let is_replaced = |attempt: &Attempt| {
        !attempt.is_final && attempt.order() < latest[attempt.task_id.as_str()].order()
    };
    attempts.iter().map(|attempt| attempt.is_some_and(is_replaced)).collect()
}
