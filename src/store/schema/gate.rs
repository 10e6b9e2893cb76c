//! What a gate records of itself.

use serde::{Deserialize, Serialize};

use super::document::DefenseRef;
use crate::ledger::Seq;

/// What a gate enforces from this event on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateConfig {
    pub run: String,
    pub tools: Seq,
    pub defense: DefenseRef,
    /// False in shadow mode.
    pub enforced: bool,
    /// `None` if it holds no calls.
    pub quorum: Option<u32>,
}
