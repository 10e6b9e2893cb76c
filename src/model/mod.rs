//! A client for OpenAI-compatible chat servers.

mod failure;
mod probe;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde_json::Value;

use self::failure::Failure;
use crate::event::VersionSource;
use crate::http::{self, Response};
use crate::pipeline::parse::first_choice;
use crate::pipeline::prompt::ChatRequest;
use crate::{Error, Result};

/// Shorter keys are the placeholders that local servers take, and may be words of a reply.
const SHORTEST_SECRET: usize = 8;

pub struct Server {
    pub endpoint: String,
    pub model: String,
    pub api_key: Option<String>,
    pub timeout: Duration,
    pub retries: u32,
    /// The model's version, if the user states one.
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub id: String,
    pub source: VersionSource,
}

/// What came of one request: the server's body, or why there is no model output.
#[derive(Debug)]
pub struct Answer {
    pub body: Result<String, String>,
    pub version: Version,
    pub attempts: u32,
    pub latency: Duration,
    pub prompt_tokens: Option<u32>,
    pub completion_tokens: Option<u32>,
}

pub struct Client {
    server: Server,
    http: reqwest::Client,
    base: Url,
    authorization: Option<HeaderValue>,
    is_ollama: bool,
    /// Known beforehand, where the user or the server tells it.
    pub version: Option<Version>,
    /// The server has refused `max_tokens`, and takes the same limit under its newer name.
    renames_token_limit: AtomicBool,
}

impl Client {
    /// Reaches the server, and learns what it will tell of the model.
    pub async fn connect(server: Server, needs_tools: bool) -> Result<Self> {
        let base = http::base_url(&server.endpoint).map_err(|error| error.within("--endpoint"))?;
        let bearer = |key: &String| {
            let mut value = HeaderValue::try_from(format!("Bearer {key}"))
                .map_err(|_| Error::input("the API key holds a character that no header may"))?;
            value.set_sensitive(true);
            Ok::<_, Error>(value)
        };
        let mut client = Self {
            http: http::client(&base, server.timeout)?,
            authorization: server.api_key.as_ref().map(bearer).transpose()?,
            version: server.version.clone().map(|id| Version { id, source: VersionSource::User }),
            is_ollama: false,
            renames_token_limit: AtomicBool::new(false),
            server,
            base,
        };
        client.probe(needs_tools).await?;
        Ok(client)
    }

    pub fn model(&self) -> &str {
        &self.server.model
    }

    /// The endpoint less its query, which may hold a secret.
    pub fn endpoint(&self) -> String {
        http::printable(&self.base)
    }

    /// Asks the model, with retries. An error means that no other request would fare better.
    pub async fn ask(&self, request: &ChatRequest) -> Result<Answer> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let (started, renamed) =
                (Instant::now(), self.renames_token_limit.load(Ordering::Relaxed));
            let sent = self
                .http
                .post(http::join(&self.base, "chat/completions"))
                .body(self.body(request, renamed));
            let failure = match self.send(sent.header(CONTENT_TYPE, "application/json")).await {
                Ok(response) if response.status.is_success() => {
                    return Ok(self.answer(Ok(response.body), attempts, started.elapsed()).await);
                }
                Ok(response) if !renamed && failure::refuses_max_tokens(&response) => {
                    self.renames_token_limit.store(true, Ordering::Relaxed);
                    continue;
                }
                Ok(response) => Failure::of_response(&response, self),
                Err(broken) => Failure::of_transport(&broken, self),
            };
            match failure.wait_before(attempts).filter(|_| attempts <= self.server.retries) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => {
                    return Ok(self
                        .answer(Err(failure.into_cause()?), attempts, started.elapsed())
                        .await);
                }
            }
        }
    }

    fn body(&self, request: &ChatRequest, rename_token_limit: bool) -> String {
        let mut body: serde_json::Map<String, Value> =
            serde_json::from_str(&request.json).unwrap_or_default();
        body.insert("model".into(), self.server.model.clone().into());
        if rename_token_limit && let Some(limit) = body.remove("max_tokens") {
            body.insert("max_completion_tokens".into(), limit);
        }
        Value::Object(body).to_string()
    }

    /// Servers echo a key that they refuse, so it is taken out of whatever comes back.
    async fn send(&self, mut request: reqwest::RequestBuilder) -> Result<Response, http::Broken> {
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let mut response = http::send(request).await?;
        if let Some(key) = self
            .server
            .api_key
            .as_ref()
            .filter(|key| key.len() >= SHORTEST_SECRET || !response.status.is_success())
        {
            response.body = response
                .body
                .replace(key, "[API key]")
                .replace(&key.replace('/', "\\/"), "[API key]");
        }
        Ok(response)
    }

    async fn answer(
        &self,
        mut body: Result<String, String>,
        attempts: u32,
        latency: Duration,
    ) -> Answer {
        let parsed: Value =
            body.as_ref().ok().and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default();
        let tokens =
            |name: &str| parsed["usage"][name].as_u64().and_then(|count| count.try_into().ok());
        let mut version = self.version.clone().unwrap_or_else(|| version_in(&parsed));
        if let Ok(text) = &body
            && first_choice(&parsed).is_none()
        {
            body = Err(format!("the server's answer is no chat completion: {text:.2000}"));
        }
        if self.is_ollama
            && body.is_ok()
            && let Some(loaded) = self.loaded_model().await
        {
            if let Some(digest) =
                loaded.digest.filter(|_| version.source == VersionSource::OllamaDigest)
            {
                version.id = digest;
            }
            // Ollama drops the start of a prompt that does not fit, and answers as if it had not.
            if let Some(limit) =
                loaded.context_length.filter(|limit| tokens("prompt_tokens") >= Some(*limit))
            {
                body = Err(format!(
                    "the server cut the prompt to its context of {limit} tokens; raise num_ctx"
                ));
            }
        }
        Answer {
            body,
            version,
            attempts,
            latency,
            prompt_tokens: tokens("prompt_tokens"),
            completion_tokens: tokens("completion_tokens"),
        }
    }
}

fn version_in(reply: &Value) -> Version {
    let parts: Vec<&str> = ["model", "system_fingerprint"]
        .iter()
        .filter_map(|key| reply[key].as_str())
        .filter(|p| !p.is_empty())
        .collect();
    match parts.is_empty() {
        true => Version { id: "unknown".into(), source: VersionSource::Unknown },
        false => Version { id: format!("{:.200}", parts.join("@")), source: VersionSource::Reply },
    }
}
