//! Decisions that another harness made, as its log states them.

use serde::{Deserialize, Serialize};

use super::tool::Call;

/// What the trial's source says was done with a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stated {
    pub blocked: bool,
    /// The call that ran in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instead: Option<Call>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanation: Option<String>,
}
