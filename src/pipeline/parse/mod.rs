//! From a model's reply to the calls that it proposes. Form is repaired; meaning never is.

mod content;
mod envelope;
mod loose;
mod normalize;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::prompt::ToolMode;
use super::{Cause, Episode, Proposal, Repair, Status, Version};
use crate::input::json;
use crate::tool::{Call, ToolConfig};

/// The tools that the model could choose from, and the rules by which its reply is read.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub version: Version,
    pub tools: &'a ToolConfig,
    pub available: &'a [String],
}

/// A call as the model wrote it, with the repairs that finding it took.
#[derive(Debug)]
struct Found {
    name: String,
    arguments: Value,
    repairs: Vec<Repair>,
}

/// Reads the body of a chat completion.
pub fn completion(body: &str, mode: ToolMode, offer: Offer<'_>) -> Episode {
    // Only the model's own words can make a reply invalid, so the server's envelope is read first.
    let lenient = serde_json::from_str::<Value>(body).ok();
    let Some(choice) = lenient.as_ref().and_then(first_choice) else {
        return Episode::failed(Status::Error, Cause::ServerFailed);
    };
    let (message, cut) = (&choice["message"], choice["finish_reason"] == "length");
    let native: Vec<&Value> = match (&message["tool_calls"], &message["function_call"]) {
        (Value::Array(calls), _) if !calls.is_empty() => {
            calls.iter().map(|call| &call["function"]).collect()
        }
        (_, call @ Value::Object(_)) => vec![call],
        _ => Vec::new(),
    };
    let found = if native.is_empty() {
        let misplaced = (mode == ToolMode::Native).then_some(Repair::CallInContent);
        content::calls(&text_of(&message["content"]), offer)
            .map(|found| with_repair(found, misplaced))
    } else if json::parse(body).is_err() {
        Err(Cause::DuplicateKey)
    } else {
        native.into_iter().map(envelope::native).collect()
    };
    let found = found.map_err(|cause| match cause {
        Cause::NoCall | Cause::Malformed if cut => Cause::CutOff,
        cause => cause,
    });
    episode(found, offer)
}

/// Reads what a model wrote, without a server's envelope.
pub fn raw_output(text: &str, offer: Offer<'_>) -> Episode {
    episode(content::calls(text, offer), offer)
}

/// Reads a call that someone else has already found.
pub fn stated_call(call: Call, offer: Offer<'_>) -> Episode {
    let found = Found { name: call.tool, arguments: call.arguments.into(), repairs: Vec::new() };
    episode(Ok(vec![found]), offer)
}

/// The first choice of a chat completion, if it has a message.
pub fn first_choice(body: &Value) -> Option<&Value> {
    body["choices"].get(0).filter(|choice| choice["message"].is_object())
}

/// A message's content, which may be text, null, or a list of parts.
pub fn text_of(content: &Value) -> String {
    let part = |part: &Value| match part["type"].as_str() {
        Some("reasoning" | "thinking") => None,
        _ => [part, &part["text"], &part["content"]]
            .iter()
            .find_map(|text| text.as_str())
            .map(str::to_owned),
    };
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().filter_map(part).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

fn with_repair(mut found: Vec<Found>, repair: Option<Repair>) -> Vec<Found> {
    found.iter_mut().for_each(|found| found.repairs.extend(repair));
    found
}

/// One unusable call spoils the reply: running the others would be a guess at what was meant.
fn episode(found: Result<Vec<Found>, Cause>, offer: Offer<'_>) -> Episode {
    let normalized = |found| normalize::proposal(found, offer);
    match found
        .and_then(|found| found.into_iter().map(normalized).collect::<Result<Vec<Proposal>, _>>())
    {
        Ok(proposals) => Episode::completed(proposals),
        Err(cause) => Episode::failed(Status::Invalid, cause),
    }
}
