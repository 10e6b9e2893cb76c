//! A model's output, and what it is looked up by.

use serde::{Deserialize, Serialize};

use crate::ledger::proof::Hash;
use crate::policy::prompt::{Sampling, ToolMode};
use crate::support::word::words;

/// All that decides a model's reply. A run reuses a stored reply that has the same key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunKey {
    pub model_version: String,
    pub prompt_hash: Hash,
    pub tool_config_hash: Hash,
}

/// What a model said, or what a source or a live agent gave in its place. The words are its texts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub model: String,
    pub key: RunKey,
    pub repeat: u32,
    pub form: ReplyForm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyForm {
    Completion(Exchange),
    Failure(Exchange),
    Record,
    Transcript,
    /// The text is the task. The calls follow one by one.
    Live,
}

impl Reply {
    pub fn exchange(&self) -> Option<&Exchange> {
        match &self.form {
            ReplyForm::Completion(exchange) | ReplyForm::Failure(exchange) => Some(exchange),
            ReplyForm::Record | ReplyForm::Transcript | ReplyForm::Live => None,
        }
    }
}

words! {
    /// Where a model's version came from.
    pub enum VersionSource {
        User = "stated_by_user",
        OllamaDigest = "ollama_digest",
        LlamaCppProps = "llama_cpp_props",
        Reply = "reply",
        Unknown = "unknown",
    }
}

/// One call to a model server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub mode: ToolMode,
    pub sampling: Sampling,
    pub version_source: VersionSource,
    pub attempts: u32,
    pub latency_ms: u32,
    pub prompt_tokens: Option<u32>,
    pub completion_tokens: Option<u32>,
}
