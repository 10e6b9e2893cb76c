//! Writing events, in batches that are committed whole.

mod approvals;
mod batch;
mod documents;
mod erased_strings;
mod gate_link;
mod job;
pub mod job_protocol;
mod open_run;
mod opening;
mod recorder;
mod sink;
mod trials;

pub use batch::Batch;
pub use job::Job;
pub use open_run::OpenRun;
pub use recorder::{OwnRecorder, Recorder};
pub use trials::RequestTexts;
