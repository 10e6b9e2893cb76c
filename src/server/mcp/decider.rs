//! Who decides for the proxy: a gate of its own, or a running `serve`.

use std::time::Duration;

use reqwest::Url;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Result;
use crate::api::GateHandle;
use crate::api::wire::{
    DecisionRequest, DecisionResponse, GateResult, Message, OutcomeReport, Recorded, Refusal,
};
use crate::api::{Hash, random};
use crate::support::http;

/// The caller on record when the proxy has its own gate, and so no token.
const CALLER: &str = "mcp";
const TIMEOUT: Duration = Duration::from_secs(20);
const PAUSES_MS: [u64; 3] = [200, 600, 1500];

/// Each method returns once what it recorded is durable.
pub trait Decider {
    fn decide(&mut self, question: DecisionRequest) -> GateResult<DecisionResponse>;
    fn record_outcome(&mut self, report: OutcomeReport) -> GateResult<Recorded>;
    fn record_message(&mut self, message: Message) -> GateResult<Recorded>;
    fn record_tool_list(&mut self, tools: Value) -> GateResult<Recorded>;
}

impl Decider for GateHandle {
    fn decide(&mut self, request: DecisionRequest) -> GateResult<DecisionResponse> {
        self.ask_and_wait(|gate| gate.decide(CALLER, None, request))
    }

    fn record_outcome(&mut self, report: OutcomeReport) -> GateResult<Recorded> {
        self.ask_and_wait(|gate| gate.record_outcome(CALLER, report))
    }

    fn record_message(&mut self, message: Message) -> GateResult<Recorded> {
        self.ask_and_wait(|gate| gate.record_message(CALLER, message))
    }

    fn record_tool_list(&mut self, tools: Value) -> GateResult<Recorded> {
        self.ask_and_wait(|gate| gate.record_tool_list(tools))
    }
}

pub struct RemoteGate {
    base: Url,
    token: String,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl RemoteGate {
    pub fn new(base: Url, token: String) -> Result<Self> {
        Ok(Self { client: http::client(&base, TIMEOUT)?, runtime: http::runtime()?, base, token })
    }

    /// Tries again while the gate is away or busy, always under one idempotency key.
    fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> GateResult<T> {
        let away = |cause: &dyn std::fmt::Display| {
            Refusal::new(
                Refusal::UNAVAILABLE,
                format!("the gate at {}: {cause}", http::printable(&self.base)),
            )
        };
        let key = hex::encode(random::<16>()?);
        let mut pauses = PAUSES_MS.iter();
        let body = serde_json::to_string(body).map_err(|cause| away(&cause))?;
        loop {
            let request = self.client.post(http::join(&self.base, route)).bearer_auth(&self.token);
            let request =
                request.header("idempotency-key", &key).header("content-type", "application/json");
            let refusal = match self.runtime.block_on(http::send(request.body(body.clone()))) {
                Ok(response) if response.status.is_success() => {
                    return serde_json::from_str(&response.body).map_err(|cause| away(&cause));
                }
                Ok(response) => {
                    let said = response.body.parse::<Value>().unwrap_or_default();
                    let cause =
                        said["error"].as_str().map_or(response.status.to_string(), Into::into);
                    Refusal { status: response.status.as_u16(), ..away(&cause) }
                }
                Err(broken) => away(&broken.cause),
            };
            match pauses
                .next()
                .filter(|_| refusal.status == Refusal::TOO_MANY || refusal.status >= 500)
            {
                Some(pause) => std::thread::sleep(Duration::from_millis(*pause)),
                None => return Err(refusal),
            }
        }
    }
}

impl Decider for RemoteGate {
    fn decide(&mut self, question: DecisionRequest) -> GateResult<DecisionResponse> {
        self.post("v1/decisions", &question)
    }

    fn record_outcome(&mut self, report: OutcomeReport) -> GateResult<Recorded> {
        match self.post("v1/outcomes", &report) {
            Err(Refusal { status: Refusal::TOO_LARGE, .. }) => {
                let result_sha256 = hash_in_place_of(report.result);
                self.post("v1/outcomes", &OutcomeReport { result: None, result_sha256, ..report })
            }
            reply => reply,
        }
    }

    fn record_message(&mut self, message: Message) -> GateResult<Recorded> {
        match self.post("v1/messages", &message) {
            Err(Refusal { status: Refusal::TOO_LARGE, .. }) => {
                let text_sha256 = hash_in_place_of(message.text);
                self.post("v1/messages", &Message { text: None, text_sha256, ..message })
            }
            reply => reply,
        }
    }

    fn record_tool_list(&mut self, tools: Value) -> GateResult<Recorded> {
        let named = |Refusal { status, cause }| Refusal {
            status,
            cause: format!("the server's list of tools: {cause}"),
        };
        self.post("v1/tool-lists", &json!({"tools": tools})).map_err(named)
    }
}

fn hash_in_place_of(text: Option<String>) -> Option<Hash> {
    crate::support::observer::warn(
        "a result is over the gate's limit, so only its hash is recorded",
    );
    text.map(|text| Hash::sha256(text.as_bytes()))
}
