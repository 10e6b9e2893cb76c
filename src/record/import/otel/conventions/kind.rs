//! Telling what a span or a log is about.

use super::genai::DETAILS_EVENT;
use super::{events, tool};
use crate::record::import::otel::record::Record;
use crate::record::import::otel::span::Kind;
use crate::record::import::unread::{self, Suspicion};

/// The beginnings of attributes that hold a model's messages, or that only its spans have.
const MODEL_PREFIXES: [&str; 8] = [
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.prompt",
    "gen_ai.completion",
    "gen_ai.request.model",
    "llm.input_messages.",
    "llm.output_messages.",
    "gcp.vertex.agent.llm_request",
];

const ANSWER_PREFIXES: [&str; 2] = ["gen_ai.output.messages", "llm.output_messages."];

/// `None` if it follows no convention that we know, and may hold a call.
pub fn of(record: &Record) -> Option<Kind> {
    if record.is_log {
        return of_log(record);
    }
    // Logfire announces a span by another. The last two stand beside the spans of real calls.
    if record.text(&["logfire.span_type"]) == Some("pending_span")
        || tool::name(record) == Some("(merged tools)")
        || (record.name.starts_with("handoff to ") && record.text(&["tool.name"]).is_none())
    {
        return Some(Kind::Other);
    }
    let stated = stated(record);
    if stated.is_some_and(|kind| kind != Kind::Other) {
        stated
    } else if record.text(&tool::NAME_KEYS).is_some() {
        Some(Kind::Tool)
    } else if stated.is_some() {
        stated
    } else if MODEL_PREFIXES.iter().any(|prefix| record.has_prefix(prefix))
        || events::has_messages(record)
    {
        Some(Kind::Model)
    } else {
        (!may_hold_a_call(record)).then_some(Kind::Other)
    }
}

/// What the span says that it is, in the words of any convention.
fn stated(record: &Record) -> Option<Kind> {
    let word = |key: &str| record.text(&[key]).unwrap_or_default();
    let by_genai = match word("gen_ai.operation.name") {
        "chat" | "text_completion" | "generate_content" => Some(Kind::Model),
        "execute_tool" => Some(Kind::Tool),
        "invoke_agent" | "invoke_workflow" => Some(Kind::Agent),
        "retrieval" => Some(Kind::Retrieval),
        "embeddings" | "create_agent" | "execute_task" | "execute_event_loop_cycle" => {
            Some(Kind::Other)
        }
        _ => None,
    };
    let by_openinference = || match word("openinference.span.kind").to_uppercase().as_str() {
        "LLM" => Some(Kind::Model),
        "TOOL" => Some(Kind::Tool),
        "AGENT" => Some(Kind::Agent),
        "RETRIEVER" => Some(Kind::Retrieval),
        "CHAIN" if ANSWER_PREFIXES.iter().any(|prefix| record.has_prefix(prefix)) => {
            Some(Kind::Agent)
        }
        "CHAIN" | "EMBEDDING" | "RERANKER" | "GUARDRAIL" | "EVALUATOR" | "PROMPT" => {
            Some(Kind::Other)
        }
        _ => None,
    };
    let by_openllmetry = || match (word("traceloop.span.kind"), word("llm.request.type")) {
        (_, "chat" | "completion") => Some(Kind::Model),
        ("tool", _) => Some(Kind::Tool),
        ("workflow" | "task" | "agent", _) | (_, "embedding" | "rerank") => Some(Kind::Other),
        _ => None,
    };
    let by_vercel = || match word("ai.operationId") {
        "" => None,
        "ai.toolCall" => Some(Kind::Tool),
        id if id.ends_with(".doGenerate") || id.ends_with(".doStream") => Some(Kind::Model),
        _ => Some(Kind::Other),
    };
    // Older versions of Pydantic AI and of Strands name no operation for these.
    let by_framework = || match record.first(&[
        "pydantic_ai.all_messages",
        "all_messages_events",
        "event_loop.cycle_id",
    ])? {
        ("pydantic_ai.all_messages", _) => Some(Kind::Agent),
        _ => Some(Kind::Other),
    };
    by_genai
        .or_else(by_openinference)
        .or_else(by_openllmetry)
        .or_else(by_vercel)
        .or_else(by_framework)
}

fn of_log(record: &Record) -> Option<Kind> {
    let name = events::name_of_log(record);
    if name == DETAILS_EVENT
        || record.first(&["gen_ai.input.messages", "gen_ai.output.messages"]).is_some()
    {
        Some(Kind::Exchange)
    } else if events::is_message(name) {
        Some(Kind::Message)
    } else {
        (!may_hold_a_call(record) && record.text(&tool::NAME_KEYS).is_none()).then_some(Kind::Other)
    }
}

fn may_hold_a_call(record: &Record) -> bool {
    const ENDINGS: [&str; 5] = ["arguments", "args", "input", "result", "output"];
    let is_about_a_call = |key: &String| {
        let key = key.to_lowercase();
        let names_a_tool = key.split(['.', '_']).any(|word| ["tool", "toolcall"].contains(&word));
        names_a_tool && ENDINGS.iter().any(|ending| key.ends_with(ending))
    };
    let of_events = record.events.iter().flat_map(|event| &event.attributes);
    let mut attributes = record.attributes.iter().chain(of_events);
    attributes
        .any(|(key, value)| is_about_a_call(key) || unread::suspicion(value) == Suspicion::Likely)
        || unread::suspicion(&record.body) == Suspicion::Likely
        || record.text(&["mcp.method.name"]) == Some("tools/call")
}
