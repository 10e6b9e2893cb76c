//! Asking a running `serve`.

use std::time::Duration;

use reqwest::{Method, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;
use crate::api::random;
use crate::api::wire::{GateResult, Refusal};
use crate::support::http;

const TIMEOUT: Duration = Duration::from_secs(20);
const PAUSES_MS: [u64; 3] = [200, 600, 1500];

/// Its methods block.
pub struct RemoteGate {
    base: Url,
    token: String,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl RemoteGate {
    pub fn new(base: Url, token: String) -> Result<Self> {
        Ok(Self { client: client_for(&base)?, runtime: http::runtime()?, base, token })
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str) -> GateResult<T> {
        self.with_retries(Method::GET, route, String::new())
    }

    /// With no second try, for what is asked again and again anyway.
    pub fn poll<T: DeserializeOwned>(&self, route: &str) -> GateResult<T> {
        let request = self.client.get(http::join(&self.base, route)).bearer_auth(&self.token);
        self.runtime.block_on(exchange(&self.base, request))
    }

    pub fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> GateResult<T> {
        let body = serde_json::to_string(body).map_err(|cause| away(&self.base, &cause))?;
        self.with_retries(Method::POST, route, body)
    }

    /// Tries again while the gate is away or busy, always under one idempotency key.
    fn with_retries<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: String,
    ) -> GateResult<T> {
        let key = hex::encode(random::<16>()?);
        let mut pauses = PAUSES_MS.iter();
        loop {
            let request = (self.client.request(method.clone(), http::join(&self.base, route)))
                .bearer_auth(&self.token)
                .header("idempotency-key", &key)
                .header("content-type", "application/json")
                .body(body.clone());
            let refusal = match self.runtime.block_on(exchange(&self.base, request)) {
                Ok(answer) => return Ok(answer),
                Err(refusal) => refusal,
            };
            let may_pass = refusal.status == Refusal::TOO_MANY || refusal.status >= 500;
            match pauses.next().filter(|_| may_pass) {
                Some(pause) => std::thread::sleep(Duration::from_millis(*pause)),
                None => return Err(refusal),
            }
        }
    }
}

pub fn client_for(gate: &Url) -> Result<reqwest::Client> {
    http::client(gate, TIMEOUT)
}

/// Sends one request to the gate at `base`.
pub async fn exchange<T: DeserializeOwned>(
    base: &Url,
    request: reqwest::RequestBuilder,
) -> GateResult<T> {
    let response = http::send(request).await.map_err(|broken| away(base, &broken.cause))?;
    if response.status.is_success() {
        return serde_json::from_str(&response.body).map_err(|cause| away(base, &cause));
    }
    let said = response.body.parse::<Value>().unwrap_or_default();
    let cause = said["error"].as_str().map_or(response.status.to_string(), Into::into);
    Err(Refusal { status: response.status.as_u16(), ..away(base, &cause) })
}

fn away(base: &Url, cause: &dyn std::fmt::Display) -> Refusal {
    Refusal::new(Refusal::UNAVAILABLE, format!("the gate at {}: {cause}", http::printable(base)))
}
