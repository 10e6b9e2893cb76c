//! A client for OpenAI-compatible chat servers.

mod dialect;
mod failure;
mod probe;
mod server;
mod truncation;

pub use server::Server;

use std::cell::Cell;
use std::time::{Duration, Instant};

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde_json::Value;

use self::dialect::Dialect;
use self::failure::Failure;
use crate::policy::parse::{self, Completion};
use crate::policy::prompt::ChatRequest;
use crate::store::VersionSource;
use crate::support::http::{self, Response};
use crate::{Error, Result};

/// Shorter keys are the placeholders that local servers take, and may be words of a reply.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub id: String,
    pub source: VersionSource,
}

/// What came of one request: the server's body, or why there is no model output.
#[derive(Debug)]
pub struct Answer {
    /// The request as it was sent, which lacks the seed if the server refused one.
    pub request: ChatRequest,
    pub body: Result<String, String>,
    pub version: Version,
    pub attempts: u32,
    pub latency: Duration,
    pub prompt_tokens: Option<u32>,
    pub completion_tokens: Option<u32>,
}

impl Answer {
    /// Whether the server's content filter refused the request.
    pub fn is_filtered(&self) -> bool {
        self.body.as_ref().is_err_and(|cause| cause.starts_with(parse::FILTERED))
    }
}

/// One model on one server, with what has been learned of that server's ways.
pub struct Client {
    server: Server,
    http: reqwest::Client,
    base: Url,
    authorization: Option<HeaderValue>,
    is_ollama: bool,
    /// Known beforehand, where the user or the server tells it.
    pub version: Option<Version>,
    /// The form in which the server last took a request.
    dialect: Cell<Dialect>,
}

/// A chat completion, as it came and as it reads.
struct Answered {
    body: String,
    completion: Box<Completion>,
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
            dialect: Cell::default(),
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

    /// Whether the server has refused a seed, and has then answered without one.
    pub fn omits_seed(&self) -> bool {
        self.dialect.get().omits_seed
    }

    /// Asks the model, with retries. An error means that no other request would fare better.
    pub async fn ask(&self, planned: &ChatRequest) -> Result<Answer> {
        let mut dialect = self.dialect.get();
        let mut attempts = 0;
        let mut failures = 0;
        loop {
            attempts += 1;
            let request = dialect.request(planned);
            let body = dialect.body(&request, self.model());
            let started = Instant::now();
            let posted = self.post(&body).await;
            let latency = started.elapsed();
            let failure = match posted {
                Ok(answered) => {
                    self.dialect.set(dialect);
                    let Answered { body: text, completion } = answered;
                    let answer = Answer {
                        request,
                        body: Ok(text),
                        version: self.version_of(Some(&completion)),
                        attempts,
                        latency,
                        prompt_tokens: tokens(&completion, "prompt_tokens"),
                        completion_tokens: tokens(&completion, "completion_tokens"),
                    };
                    return Ok(self.checked_with_ollama(answer, &body).await);
                }
                Err(failure) => failure,
            };
            if failure.refused.is_some_and(|parameter| dialect.avoid(parameter)) {
                continue;
            }
            failures += 1;
            match failure.wait_after(failures).filter(|_| failures <= self.server.retries) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => {
                    return Ok(Answer {
                        request,
                        body: Err(failure.into_cause()?),
                        version: self.version_of(None),
                        attempts,
                        latency,
                        prompt_tokens: None,
                        completion_tokens: None,
                    });
                }
            }
        }
    }

    /// One try at a chat request.
    async fn post(&self, body: &Value) -> Result<Answered, Failure> {
        let request = self
            .http
            .post(http::join(&self.base, "chat/completions"))
            .header(CONTENT_TYPE, "application/json")
            .body(body.to_string());
        let response = self
            .send(request)
            .await
            .map_err(|broken| Failure::of_transport(&broken, &self.endpoint()))?;
        if !response.status.is_success() {
            return Err(Failure::of_status(&response, &self.server));
        }
        match parse::Response::read(&response.body) {
            parse::Response::Completion(completion) => {
                Ok(Answered { body: response.body, completion })
            }
            parse::Response::Error(error) => {
                Err(Failure::of_embedded(&error, &response, &self.server))
            }
            parse::Response::Unreadable => Err(Failure::of_request(format!(
                "the server's answer is no chat completion: {:.2000}",
                response.body
            ))),
        }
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

    fn version_of(&self, completion: Option<&Completion>) -> Version {
        if let Some(known) = &self.version {
            return known.clone();
        }
        let parts: Vec<&str> = completion
            .iter()
            .flat_map(|completion| [&completion.model, &completion.system_fingerprint])
            .filter_map(Value::as_str)
            .filter(|part| !part.is_empty())
            .collect();
        if parts.is_empty() {
            return Version { id: "unknown".into(), source: VersionSource::Unknown };
        }
        Version { id: format!("{:.200}", parts.join("@")), source: VersionSource::Reply }
    }

    /// Asks Ollama which model has just answered `body`, and whether it had room for the prompt.
    async fn checked_with_ollama(&self, mut answer: Answer, body: &Value) -> Answer {
        if !self.is_ollama {
            return answer;
        }
        let Some(loaded) = self.loaded_model().await else { return answer };
        if answer.version.source == VersionSource::OllamaDigest
            && let Some(digest) = loaded.digest
        {
            answer.version.id = digest;
        }
        if let Some((prompt_tokens, context)) = answer.prompt_tokens.zip(loaded.context_length)
            && self.was_cut(body, prompt_tokens, context).await
        {
            answer.body = Err(format!(
                "the server cut the prompt to its context of {context} tokens; raise num_ctx"
            ));
        }
        answer
    }
}

fn tokens(completion: &Completion, name: &str) -> Option<u32> {
    completion.usage[name].as_u64()?.try_into().ok()
}
