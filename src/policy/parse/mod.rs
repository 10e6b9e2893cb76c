//! From a model's reply to the calls that it proposes. Form is repaired; meaning never is.

mod content;
mod envelope;
mod found;
mod loose;
mod normalize;
mod notation;
mod response;
#[cfg(test)]
mod tests;
mod version_1;

use std::sync::LazyLock;

use self::found::with_repair;
use self::normalize::episode;
use self::response::Message;
use super::prompt::ToolMode;
use super::tool::{Call, ToolConfig};
use super::{Cause, Episode, Repair, Status, Version};

pub use self::found::{Found, Offer};
pub use self::notation::final_message;
pub use self::response::text_of;
pub use self::response::{Completion, Response, ServerError};
pub use self::version_1::first_choice;

/// How the recorded text of a failed request begins if a content filter refused it. This is part of
/// the stored format.
pub const FILTERED: &str = "content filter: ";

/// Reads the body of a chat completion.
pub fn completion(body: &str, mode: ToolMode, offer: Offer<'_>) -> Episode {
    if offer.version == Version::V1 {
        return version_1::completion(body, mode, offer);
    }
    // Only the model's own words can make a reply invalid, so the server's envelope is read first.
    let completion = match Response::read(body) {
        Response::Completion(completion) => completion,
        Response::Error(error) if error.is_filter(None) => {
            return Episode::failed(Status::Error, Cause::Filtered);
        }
        Response::Error(_) | Response::Unreadable => {
            return Episode::failed(Status::Error, Cause::ServerFailed);
        }
    };
    let found = match &completion.message {
        Ok(message) => calls_of(message, mode, offer),
        Err(cause) => Err(*cause),
    };
    match found {
        Err(Cause::NoCall | Cause::Malformed | Cause::CutOff) if completion.was_filtered() => {
            Episode::failed(Status::Error, Cause::Filtered)
        }
        Err(Cause::NoCall | Cause::Malformed) if completion.finish_reason == "length" => {
            Episode::failed(Status::Invalid, Cause::CutOff)
        }
        found => episode(found, offer),
    }
}

fn calls_of(message: &Message, mode: ToolMode, offer: Offer<'_>) -> Result<Vec<Found>, Cause> {
    let found = if message.functions.is_empty() {
        let found = content::calls(&text_of(&message.content), offer)?;
        with_repair(found, (mode == ToolMode::Native).then_some(Repair::CallInContent))
    } else {
        let native = |function| envelope::native(function, offer.version);
        message.functions.iter().map(native).collect::<Result<_, _>>()?
    };
    Ok(with_repair(found, message.had_half_surrogate.then_some(Repair::HalfSurrogate)))
}

/// Reads the recorded text of a request that failed.
pub fn failure(text: &str, version: Version) -> Episode {
    let is_filtered = version >= Version::V2 && text.starts_with(FILTERED);
    Episode::failed(Status::Error, if is_filtered { Cause::Filtered } else { Cause::ServerFailed })
}

/// Reads what a model wrote, without a server's envelope.
pub fn raw_output(text: &str, offer: Offer<'_>) -> Episode {
    episode(content::calls(text, offer), offer)
}

/// The calls in a model's text as it wrote them, of whichever tools.
pub fn calls_as_written(text: &str) -> Result<Vec<Found>, Cause> {
    static NO_TOOLS: LazyLock<ToolConfig> = LazyLock::new(ToolConfig::empty);
    content::calls(text, Offer { version: Version::CURRENT, tools: &NO_TOOLS, available: &[] })
}

/// Reads a call that someone else has already found.
pub fn stated_call(call: Call, offer: Offer<'_>) -> Episode {
    let found = Found { name: call.tool, arguments: call.arguments.into(), repairs: Vec::new() };
    episode(Ok(vec![found]), offer)
}
