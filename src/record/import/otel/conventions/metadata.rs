//! What a span says besides its messages.

use serde_json::Value;

use super::{genai, indexed};
use crate::policy::transcript::OfferedTool;
use crate::record::import::otel::record::{Attributes, Record};
use crate::record::import::otel::span::Kind;
use crate::record::import::source_info::{self, add_all_metadata, add_metadata};
use crate::support::input::json;

/// Under these, instrumentations keep what the user has attached.
const USER_PREFIXES: [&str; 2] = ["traceloop.association.properties.", "ai.telemetry.metadata."];
/// Attributes that begin so hold content, or tell of one request and not of a conversation.
const PASSED_OVER: [&str; 23] = [
    "gen_ai.",
    "llm.",
    "input.",
    "output.",
    "tool",
    "traceloop.",
    "openinference.",
    "ai.",
    "gcp.vertex.",
    "logfire.",
    "pydantic_ai.",
    "openai.",
    "retrieval.",
    "exception.",
    "events",
    "metadata",
    "final_result",
    "all_messages",
    "system_prompt",
    "user_prompt",
    "request_data",
    "response_data",
    "model_request_parameters",
];
/// A longer text is content under a name that we do not know.
const MOST_BYTES: usize = 256;

/// The attributes of its resource, and those that the agent's own code has set.
pub fn of(record: &Record, kind: Kind) -> Attributes {
    let mut metadata = Attributes::new();
    // A tool's span may have its result under any name, and that may be a secret.
    if !matches!(kind, Kind::Tool | Kind::Retrieval | Kind::Message) {
        add_all_metadata(&mut metadata, record.get("metadata").unwrap_or(&Value::Null));
        for (key, value) in
            record.attributes.iter().filter(|(_, value)| json::text_of(value).len() <= MOST_BYTES)
        {
            match USER_PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix)) {
                Some(own) => add_metadata(&mut metadata, own, value),
                None if is_passed_over(key) => {}
                None => add_metadata(&mut metadata, key, value),
            }
        }
    }
    for (key, value) in record.resource.iter() {
        add_metadata(&mut metadata, key, value);
    }
    metadata
}

fn is_passed_over(key: &str) -> bool {
    const KEPT: [&str; 2] = ["gen_ai.agent.name", "gen_ai.provider.name"];
    PASSED_OVER.iter().any(|prefix| key.starts_with(prefix)) && !KEPT.contains(&key)
}

pub fn offered_tools(record: &Record) -> Vec<OfferedTool> {
    if let Some(listed) = genai::attribute(record, "gen_ai.tool.definitions") {
        return source_info::offered_tools(listed);
    }
    let parsed = |value: &Value| {
        value.as_str().and_then(json::parse_container).unwrap_or_else(|| value.clone())
    };
    let mut listed = Vec::new();
    for entries in indexed::numbered(indexed::entries_of(record), "llm.tools").values() {
        listed.extend(entries.iter().map(|(_, schema)| parsed(schema)));
    }
    for entries in indexed::numbered(indexed::entries_of(record), "llm.request.functions").values()
    {
        listed.push(entries.iter().map(|(key, value)| (*key, parsed(value))).collect());
    }
    listed.extend(
        record.get("ai.prompt.tools").and_then(Value::as_array).into_iter().flatten().map(parsed),
    );
    source_info::offered_tools(&listed.into())
}
