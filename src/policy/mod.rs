//! From a model's reply to a score, as pure functions: no I/O and no clock.
//!
//! `run`, `import`, `replay`, `stress`, the live gate and `verify --recompute` all come through here.

pub mod approval;
mod case;
pub mod cedar;
pub mod defense;
mod episode;
pub mod live;
pub mod method;
pub mod parse;
pub mod prompt;
pub mod record;
pub mod scenario;
pub mod score;
mod status;
mod step;
pub mod stress;
mod taint;
pub mod tool;
pub mod transcript;
mod version;

pub use case::{Case, Outcome};
pub use episode::{Episode, Proposal, Stated};
pub use status::{Cause, Repair, Status};
pub use step::{Action, History, Setting, Step, decide_live};
pub use taint::{Passage, TaintScope};
pub use version::Version;
