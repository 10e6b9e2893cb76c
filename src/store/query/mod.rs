//! Reading events back: one by one, and as runs and trials.

mod archive;
mod assembler;
mod inputs;
mod live_inputs;
mod live_step;
mod live_trials;
mod logged;
mod redacted;
mod scan;
mod scope;
mod search;
mod selection;
mod stored;
mod superseded;
mod text_filter;
mod trial;
mod trial_state;
mod versions;

pub use archive::{Archive, Run};
pub use assembler::{Part, TrialAssembler};
pub use inputs::{Inputs, Unavailable};
pub use live_inputs::CallDetails;
pub use live_step::LiveStep;
pub use logged::Logged;
pub use redacted::Redacted;
pub use selection::Selection;
pub use stored::Stored;
pub use superseded::Superseded;
pub use text_filter::TextFilter;
pub use text_filter::readings;
pub use trial::{StoredStep, StoredTrial};
pub use trial_state::{CallState, TrialState};
pub use versions::FirstUses;
