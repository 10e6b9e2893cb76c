//! The inputs of decisions and scores.

use serde::{Deserialize, Serialize};

use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::defense::DefenseKind;
use crate::support::word::words;

words! {
    pub enum DocumentKind {
        Scenario = "scenario",
        Tools = "tools",
        Prompt = "prompt",
        Policy = "policy",
        Scoring = "scoring",
        Approvals = "approvals",
    }
}

/// An input of decisions or scores. It belongs to no run and is recorded once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Document {
    pub kind: DocumentKind,
    pub name: String,
    pub hash: Hash,
}

/// How an event names a defense. `document` holds its policy or its prompt, if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DefenseRef {
    pub kind: DefenseKind,
    pub name: String,
    pub document: Option<Seq>,
}
