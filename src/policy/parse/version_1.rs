//! How version 1 of the pipeline read a server's response. It took an error inside a completion for
//! the model's answer. Its trials are recomputed with this, so it must not change.

use serde_json::Value;

use super::found::with_repair;
use super::normalize::episode;
use super::{Offer, content, envelope, text_of};
use crate::policy::prompt::ToolMode;
use crate::policy::{Cause, Episode, Repair, Status};
use crate::support::input::json;

pub fn completion(body: &str, mode: ToolMode, offer: Offer<'_>) -> Episode {
    let lenient = serde_json::from_str::<Value>(body).ok();
    let Some(choice) = lenient.as_ref().and_then(first_choice) else {
        return Episode::failed(Status::Error, Cause::ServerFailed);
    };
    let message = &choice["message"];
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
        native.into_iter().map(|function| envelope::native(function, offer.version)).collect()
    };
    let found = found.map_err(|cause| match cause {
        Cause::NoCall | Cause::Malformed if choice["finish_reason"] == "length" => Cause::CutOff,
        cause => cause,
    });
    episode(found, offer)
}

/// The first choice of a chat completion, if it has a message.
pub fn first_choice(body: &Value) -> Option<&Value> {
    body["choices"].get(0).filter(|choice| choice["message"].is_object())
}
