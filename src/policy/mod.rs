//! From a model's reply to a score, as pure functions: no I/O and no clock.
//!
//! `run`, `import`, `replay`, `stress`, the live gate and `verify --recompute` all come through here.

pub mod approval;
mod case;
pub mod cedar;
mod decide;
mod decision;
pub mod defense;
mod episode;
pub mod live;
pub mod method;
pub mod parse;
pub mod prompt;
pub mod provenance;
pub mod record;
mod request;
pub mod scenario;
pub mod score;
mod setting;
mod stated;
mod status;
mod step;
pub mod stress;
pub mod tool;
pub mod transcript;
mod version;

pub use case::{Case, Outcome};
pub use decide::{History, decide_live};
pub use decision::{Decision, Reason, Verdict};
pub use episode::{Episode, Proposal};
pub use provenance::{Passage, PassageIndex, ResultOf, TaintScope};
pub use request::{Defense, Request};
pub use setting::{LiveFacts, Setting, WhoAndWhen};
pub use stated::Stated;
pub use status::{Cause, Repair, Status};
pub use step::{Action, Step};
pub use version::Version;
