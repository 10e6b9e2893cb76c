//! From a model's reply to a score, as pure functions: no I/O and no clock.
//!
//! `run`, `import`, `replay`, `stress`, the live gate and `verify --recompute` all come through here.

mod case;
pub mod cedar;
pub mod defense;
mod episode;
pub mod live;
pub mod method;
pub mod parse;
pub mod prompt;
pub mod record;
pub mod score;
mod step;
pub mod stress;
mod taint;
pub mod transcript;

pub use case::{Case, Outcome};
pub use episode::{Cause, Episode, Passage, Proposal, Repair, Stated, Status};
pub use step::{Action, Setting, Step, decide_live};

/// Raised whenever the same recorded inputs could give another result, so that `verify --recompute`
/// can tell a changed program from a changed record.
pub const VERSION: u32 = 1;
