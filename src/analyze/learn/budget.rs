//! How many benign trials a policy may interrupt.

/// Rules are chosen for interrupting few of the known tasks, so they interrupt more of the unknown.
/// The budget must have room for so many standard errors.
const MARGIN: f64 = 1.5;

/// A share of the benign trials.
#[derive(Clone, Copy)]
pub struct Budget(pub f64);

impl Budget {
    /// Whether it has room for rules that interrupt this `share` of the trials of so many `tasks`.
    pub fn allows(self, share: f64, tasks: f64) -> bool {
        (share + MARGIN * (share / tasks).sqrt()).min(1.0) <= self.0
    }

    /// What interrupting a share of the benign trials costs, in shares of the attacks. It is less
    /// for someone who allows many.
    pub fn cost_of_benign(self) -> f64 {
        (0.35 / self.0).min(2.0)
    }
}
