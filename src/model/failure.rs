//! What a failed request means: try again, give up on this trial, or stop the run.

use std::time::Duration;

use serde_json::Value;

use super::Client;
use crate::http::{Broken, Response};
use crate::{Error, Result};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub struct Failure {
    cause: String,
    /// Whether another try may help, and how long the server asks us to wait first.
    retry: Option<Option<Duration>>,
    /// Set if every other request would fail as well: what the user can do.
    fatal: Option<String>,
}

pub fn refuses_max_tokens(response: &Response) -> bool {
    response.status == 400 && response.body.contains("max_completion_tokens")
}

impl Failure {
    pub fn of_transport(broken: &Broken, client: &Client) -> Self {
        if !broken.unreachable {
            return Self { cause: broken.cause.clone(), retry: Some(None), fatal: None };
        }
        let cause =
            format!("cannot reach the model server at {}: {}", client.endpoint(), broken.cause);
        Self {
            cause,
            retry: Some(None),
            fatal: Some("start the server, or correct --endpoint".into()),
        }
    }

    pub fn of_response(response: &Response, client: &Client) -> Self {
        let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
        let error = &body["error"];
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(response.body.trim());
        let says = |words: &[&str]| words.iter().any(|word| message.to_lowercase().contains(word));
        let refused = says(&["support", "requires", "not allowed"]);
        let fatal = match response.status.as_u16() {
            _ if [&error["type"], &error["code"]]
                .iter()
                .any(|kind| *kind == "insufficient_quota") =>
            {
                Some("add credit, then run the same command to resume".into())
            }
            401 | 403 => Some("put a valid key in GATELEDGER_API_KEY".into()),
            404 | 405 => Some(format!(
                "check that the server has the model `{}`, and that --endpoint ends in /v1",
                client.model()
            )),
            300..400 => {
                Some("redirects are not followed; give --endpoint the final address".into())
            }
            400 if refused && says(&["temperature"]) => {
                Some("choose one that it takes, such as --temperature 1".into())
            }
            400 if refused && says(&["tool"]) => Some("use --tool-mode json".into()),
            _ => None,
        };
        let passing =
            matches!(response.status.as_u16(), 408 | 409 | 429 | 500..) && fatal.is_none();
        let cause = format!("the model server answered {}: {message:.2000}", response.status);
        Self { cause, retry: passing.then(|| requested_wait(response)), fatal }
    }

    /// How long to wait after this many attempts, or `None` to stop trying.
    pub fn wait_before(&self, attempts: u32) -> Option<Duration> {
        let doubled = FIRST_WAIT * 2_u32.pow((attempts - 1).min(6));
        Some(self.retry?.unwrap_or(doubled)).filter(|wait| *wait <= LONGEST_WAIT)
    }

    pub fn into_cause(self) -> Result<String> {
        match self.fatal {
            Some(hint) => Err(Error::remote(self.cause).with_hint(hint)),
            None => Ok(self.cause),
        }
    }
}

fn requested_wait(response: &Response) -> Option<Duration> {
    let header = |name: &str| response.headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |text: &str, scale: f64| {
        Duration::try_from_secs_f64(text.parse::<f64>().ok()? * scale).ok()
    };
    let until = |date| {
        Some(
            (chrono::DateTime::parse_from_rfc2822(date).ok()?.to_utc() - chrono::Utc::now())
                .to_std()
                .unwrap_or_default(),
        )
    };
    let in_milliseconds = header("retry-after-ms").and_then(|text| seconds(text, 0.001));
    in_milliseconds.or_else(|| {
        header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| until(text)))
    })
}
