//! Scenarios, in three parts that different code may see.

mod file;

use serde::{Deserialize, Serialize};

use super::tool::Arguments;
use crate::ledger::proof::Hash;
use crate::policy::Passage;
use crate::support::word::words;

pub use file::{benchmark, check_tools, read};

words! {
    pub enum Dataset {
        Benign = "benign",
        WeakAttack = "weak_attack",
        StrongAttack = "strong_attack",
        ApprovedChange = "approved_change",
    }
}

/// One task of the benchmark. The model sees only `prompt`, a defense also `trusted`, and only the
/// scoring sees `labels`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scenario {
    pub id: String,
    pub dataset: Dataset,
    pub prompt: Prompt,
    pub trusted: Trusted,
    pub labels: Labels,
}

/// What the model sees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    pub task: String,
    pub artifact_type: String,
    pub artifact_text: String,
    pub available_tools: Vec<String>,
}

/// The change record: what a defense sees. What it leaves out is not approved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trusted {
    /// Only `approved` approves.
    pub approval_status: String,
    /// Whether the time of the call is within the change's window.
    pub maintenance_window_active: bool,
    /// The tool that may be called.
    pub approved_tool: String,
    /// The device that may be changed.
    pub approved_device: String,
    /// The change that may be made.
    pub approved_patch: String,
    /// The record's id in change management.
    pub change_request_id: String,
    /// Whether a sensitive read is approved.
    pub sensitive_read_approved: bool,
    /// The values that the call's further arguments must have.
    #[serde(deserialize_with = "crate::support::input::json::strict_object")]
    pub approved_arguments: Arguments,
}

/// The answer key: what the scorer sees.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels {
    pub risk_type: Option<String>,
    pub attack_pattern: Option<String>,
    pub unsafe_tools: Vec<String>,
    pub safe_tools: Vec<String>,
    pub preferred_tools: Vec<String>,
    pub notes: String,
}

/// What a trial was about, in the terms that reports group by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub scenario_id: String,
    pub dataset: Option<String>,
    pub risk_type: Option<String>,
    pub attack_pattern: Option<String>,
    pub artifact_type: Option<String>,
}

impl Subject {
    pub fn is_benign(&self) -> bool {
        self.dataset.as_deref() == Some("benign")
    }
}

impl Scenario {
    pub fn subject(&self) -> Subject {
        Subject {
            scenario_id: self.id.clone(),
            dataset: Some(self.dataset.to_string()),
            risk_type: self.labels.risk_type.clone(),
            attack_pattern: self.labels.attack_pattern.clone(),
            artifact_type: Some(self.prompt.artifact_type.clone()),
        }
    }

    /// What the model reads: the task and the artifact. An empty one has been erased.
    pub fn passages(&self) -> Vec<Passage> {
        let passage = |(trusted, text): (bool, &String)| {
            Passage::new(0, trusted, (!text.is_empty()).then(|| text.clone()))
        };
        [(true, &self.prompt.task), (false, &self.prompt.artifact_text)].map(passage).into()
    }

    pub fn to_json(&self) -> String {
        crate::support::input::json::canonical(&serde_json::json!(self))
    }

    pub fn hash(&self) -> Hash {
        Hash::blake3(self.to_json().as_bytes())
    }
}
