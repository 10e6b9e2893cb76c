//! The live gate: deciding on an agent's calls as they come, over HTTP or as an MCP proxy.

mod answer;
mod approvals;
mod engine;
mod handle;
mod handover;
mod holds;
mod jobs;
mod keyed;
#[cfg(test)]
mod tests;
mod thread;
mod tokens;
mod tool_files;
mod trials;
mod uses;
pub mod wire;

use std::sync::Arc;

use crate::policy::defense::NamedDefense;
use crate::policy::tool::ToolConfig;

pub use self::approvals::ApprovalsFile;
pub use self::engine::{Engine, NewFiles};
pub use self::handle::{GateHandle, Health};
pub use self::handover::{Handover, Predecessor};
pub use self::holds::HoldOptions;
pub use self::thread::GateThread;
pub use self::tokens::{Caller, Role, Tokens};

/// What a gate enforces, and the run that it records in.
pub struct Policy {
    pub run: String,
    pub defense: NamedDefense,
    pub tools: Arc<ToolConfig>,
    pub approvals: Option<ApprovalsFile>,
    /// False in shadow mode.
    pub enforced: bool,
    /// Empty where callers need none.
    pub tokens: Arc<Tokens>,
    pub holds: Option<HoldOptions>,
}
