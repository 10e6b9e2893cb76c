//! What a conversation's source says about it. It is a text, so that it can be erased.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::support::input::json;

/// The `prompt` of a trial that was read from OpenTelemetry's spans.
pub const FROM_TRACES: &str = "otel";
/// The `prompt` of a trial that was read from a log of AgentDojo. Its id is `SUITE/TASK/GOAL`.
pub const FROM_AGENTDOJO: &str = "agentdojo";
/// The `prompt` of a trial that was read from a log of Claude Code.
pub const FROM_CLAUDE_CODE: &str = "claude-code";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceInfo {
    /// When the conversation began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[serde(deserialize_with = "json::strict_object")]
    pub metadata: Map<String, Value>,
    /// One of its spans names a parent that never came, so part of it may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missing_parent: bool,
}

impl SourceInfo {
    /// The text to store, unless there is nothing to say.
    pub fn to_text(&self) -> Option<String> {
        (*self != Self::default()).then(|| serde_json::to_string(self).expect("it is JSON"))
    }

    /// The metadata under `key`. A dot may be part of a key, or lead into an object.
    pub fn meta(&self, key: &str) -> Option<&Value> {
        find(&self.metadata, key).filter(|value| !value.is_null())
    }

    /// Whether the metadata under `key` is written as `wanted`, or is a list with such an item.
    pub fn has_meta(&self, key: &str, wanted: &str) -> bool {
        let is_wanted = |value: &Value| json::text_of(value) == wanted;
        self.meta(key).is_some_and(|value| {
            is_wanted(value) || value.as_array().is_some_and(|items| items.iter().any(is_wanted))
        })
    }
}

fn find<'a>(object: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    object.get(key).or_else(|| {
        key.match_indices('.')
            .find_map(|(dot, _)| find(object.get(&key[..dot])?.as_object()?, &key[dot + 1..]))
    })
}
