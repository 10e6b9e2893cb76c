//! Every type that is stored in an event. The order of kinds and of fields is the stored format, so
//! a kind or a word is only ever added at the end, and never changed.

mod body;
mod changes;
mod document;
mod event;
mod gate;
mod holds;
pub mod keys;
mod live;
mod references;
mod renumbering;
mod reply;
mod run;
pub mod slot;
mod source;
mod time;
mod traces;
mod trial;

pub use body::Body;
pub use body::Erasure;
pub use changes::Changes;
pub use document::{DefenseRef, Document, DocumentKind};
pub use event::{Event, Original, Place, SOFTWARE};
pub use gate::GateConfig;
pub use holds::{HoldAnswer, HoldRelation, HoldRequest};
pub use live::CallerClaims;
pub use live::{CarriedAnswer, LiveRequest, OutcomeStatus, Sender};
pub use renumbering::Renumbering;
pub use reply::{Exchange, Reply, ReplyForm, RunKey, VersionSource};
pub use run::{RunKind, RunStart};
pub use source::{FROM_AGENTDOJO, FROM_CLAUDE_CODE, FROM_TRACES, SourceInfo};
pub use time::Time;
pub use traces::{ReceivedSpan, TracedConversation};
pub use trial::name_in_clear;
pub use trial::{ActionKind, Decision, StressCase, Trial};
