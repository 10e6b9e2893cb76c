//! The changes to a request that some servers demand.

use serde_json::Value;

use super::failure::Parameter;
use crate::policy::prompt::ChatRequest;
use crate::support::input::json;

#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// The server takes the token limit only under its newer name.
    renames_token_limit: bool,
    pub omits_seed: bool,
}

impl Dialect {
    /// Gives up a parameter that the server has refused. It is false if that was done before.
    pub fn avoid(&mut self, parameter: Parameter) -> bool {
        let avoided = match parameter {
            Parameter::MaxTokens => &mut self.renames_token_limit,
            Parameter::Seed => &mut self.omits_seed,
        };
        !std::mem::replace(avoided, true)
    }

    /// The request as it is recorded. Leaving out the seed changes what is asked, and renaming the
    /// limit does not.
    pub fn request(self, planned: &ChatRequest) -> ChatRequest {
        if self.omits_seed { planned.without_seed() } else { planned.clone() }
    }

    /// The body to send for a recorded request.
    pub fn body(self, request: &ChatRequest, model: &str) -> Value {
        let mut body = json::parse(&request.json).unwrap_or_default();
        body["model"] = model.into();
        if self.renames_token_limit
            && let Some(limit) = body.as_object_mut().and_then(|body| body.remove("max_tokens"))
        {
            body["max_completion_tokens"] = limit;
        }
        body
    }
}
