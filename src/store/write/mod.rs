//! Writing events, in batches that are committed whole.

mod batch;
mod documents;
mod erased_strings;
mod open_run;
mod recorder;
mod trials;

pub use batch::Batch;
pub use open_run::OpenRun;
pub use recorder::Recorder;
pub use trials::RequestTexts;
