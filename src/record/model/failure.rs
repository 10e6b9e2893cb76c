//! What a failed request means: try again, give up on this trial, or stop the run.

use std::time::Duration;

use reqwest::StatusCode;

use super::server::Server;
use crate::policy::parse::{FILTERED, ServerError};
use crate::support::http::{self, Broken, Response};
use crate::{Error, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(300);
const KEY_HINT: &str = "put a valid key in GATELEDGER_API_KEY";

/// How servers say that they do not take a parameter.
const REFUSALS: [&str; 7] =
    ["support", "requires", "not allowed", "not permitted", "deprecated", "only", "must"];

pub struct Failure {
    cause: String,
    scope: Scope,
    /// A parameter that the server objects to, and that the request can do without.
    pub refused: Option<Parameter>,
}

/// How far a failure reaches.
enum Scope {
    /// Another try may help, after the wait that the server asks for, if it does.
    Attempt(Option<Duration>),
    /// This request would fail again, and others may not.
    Request,
    /// Every other request would fail as well. The hint says what the user can do.
    Run { hint: String },
    /// The same, unless the server is back after a few tries.
    Unreachable,
}

#[derive(Clone, Copy)]
pub enum Parameter {
    MaxTokens,
    Seed,
}

impl Failure {
    pub fn of_request(cause: String) -> Self {
        Self { cause, scope: Scope::Request, refused: None }
    }

    pub fn of_transport(broken: &Broken, endpoint: &str) -> Self {
        if !broken.unreachable {
            return Self { scope: Scope::Attempt(None), ..Self::of_request(broken.cause.clone()) };
        }
        let cause = format!("cannot reach the model server at {}: {}", endpoint, broken.cause);
        Self { scope: Scope::Unreachable, ..Self::of_request(cause) }
    }

    /// A response whose status is no success.
    pub fn of_status(response: &Response, server: &Server) -> Self {
        let error = ServerError::in_body(&response.body);
        // A proxy's page of HTML may say anything, so only a JSON error can be a filter's.
        let is_filter =
            error.as_ref().is_some_and(|error| error.is_filter(Some(response.status.as_u16())));
        let error = error.unwrap_or_else(|| ServerError(response.body.trim().into()));
        let cause =
            format!("the model server answered {}: {:.2000}", response.status, error.message());
        match is_filter {
            true => Self::of_filter(&cause),
            false => Self::classify(cause, response.status, &error, response, server),
        }
    }

    /// An error inside a response whose status is a success. It counts as the status that it names.
    pub fn of_embedded(error: &ServerError, response: &Response, server: &Server) -> Self {
        let named = error.status().and_then(|code| StatusCode::from_u16(code).ok());
        let what = named.map_or("an error".into(), |status| format!("the error {status}"));
        let cause = format!(
            "the model server answered {} with {what}: {:.2000}",
            response.status,
            error.message()
        );
        match error.is_filter(None) {
            true => Self::of_filter(&cause),
            false => {
                let status = named.unwrap_or(StatusCode::BAD_GATEWAY);
                Self::classify(cause, status, error, response, server)
            }
        }
    }

    fn of_filter(cause: &str) -> Self {
        Self::of_request(format!("{FILTERED}{cause}"))
    }

    fn classify(
        cause: String,
        status: StatusCode,
        error: &ServerError,
        response: &Response,
        server: &Server,
    ) -> Self {
        let status = status.as_u16();
        let scope = match hint_if_fatal(status, error, &server.model) {
            Some(hint) => Scope::Run { hint },
            None if matches!(status, 408 | 409 | 429 | 500..) => {
                Scope::Attempt(response.requested_wait())
            }
            None => Scope::Request,
        };
        let refused = match status {
            400 | 422 => refused_parameter(error),
            _ => None,
        };
        Self { cause, scope, refused }
    }

    /// How long to wait after this many failed tries, or `None` to stop trying.
    pub fn wait_after(&self, failures: u32) -> Option<Duration> {
        let wait = match self.scope {
            Scope::Attempt(Some(requested)) => requested,
            Scope::Attempt(None) | Scope::Unreachable => http::backoff(failures),
            Scope::Request | Scope::Run { .. } => return None,
        };
        (wait <= LONGEST_WAIT).then_some(wait)
    }

    /// The text to record, or an error if the run cannot go on.
    pub fn into_cause(self) -> Result<String> {
        let hint = match self.scope {
            Scope::Attempt(_) | Scope::Request => return Ok(self.cause),
            Scope::Run { hint } => hint,
            Scope::Unreachable => "start the server, or correct --endpoint".into(),
        };
        Err(Error::remote(self.cause).with_hint(hint))
    }
}

fn hint_if_fatal(status: u16, error: &ServerError, model: &str) -> Option<String> {
    let message = error.message().to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let hint = match status {
        _ if status == 402 || error.has_code("insufficient_quota") => {
            "add credit, then run the same command to resume"
        }
        401 => KEY_HINT,
        // Any other 403 may be a firewall's answer to this one prompt.
        403 if says(&["key", "auth", "credential", "permission"]) => KEY_HINT,
        404 | 405 => {
            return Some(format!(
                "check that the server has the model `{model}`, and that --endpoint ends in /v1"
            ));
        }
        300..400 => "redirects are not followed; give --endpoint the final address",
        400 | 422
            if error.0["param"] == "temperature" || (says(&REFUSALS) && says(&["temperature"])) =>
        {
            "choose one that it takes, such as --temperature 1"
        }
        400 if says(&["support", "requires", "not allowed"]) && says(&["tool"]) => {
            "use --tool-mode json"
        }
        _ => return None,
    };
    Some(hint.into())
}

/// Servers word a refusal in too many ways to list, so it is enough that the error names the
/// parameter. The next try shows whether that was the cause.
fn refused_parameter(error: &ServerError) -> Option<Parameter> {
    let text = error.0.to_string().to_lowercase();
    if text.contains("max_completion_tokens") {
        Some(Parameter::MaxTokens)
    } else if text.split(|c: char| !c.is_alphabetic()).any(|word| word == "seed") {
        Some(Parameter::Seed)
    } else {
        None
    }
}
