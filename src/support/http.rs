//! HTTP requests with limits: no redirects, a deadline, and a cap on the answer's size.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};

use crate::{Error, Result};

const MAX_BODY_BYTES: usize = 16 << 20;
const TIME_TO_CONNECT: Duration = Duration::from_secs(15);

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Response {
    /// How long the server asks us to wait before trying again.
    pub fn requested_wait(&self) -> Option<Duration> {
        let header = |name: &str| self.headers.get(name)?.to_str().ok().map(str::trim);
        let seconds = |text: &str, scale: f64| {
            Duration::try_from_secs_f64(text.parse::<f64>().ok()? * scale).ok()
        };
        if let Some(wait) = header("retry-after-ms").and_then(|text| seconds(text, 0.001)) {
            return Some(wait);
        }
        let text = header("retry-after")?;
        seconds(text, 1.0).or_else(|| {
            let date = chrono::DateTime::parse_from_rfc2822(text).ok()?;
            Some((date.to_utc() - chrono::Utc::now()).to_std().unwrap_or_default())
        })
    }
}

/// The wait after this many failed tries, where the server asks for none.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(500) * 2_u32.pow(failures.saturating_sub(1).min(6))
}

/// A request that got no whole answer.
pub struct Broken {
    pub cause: String,
    pub unreachable: bool,
}

impl From<reqwest::Error> for Broken {
    fn from(error: reqwest::Error) -> Self {
        let unreachable = error.is_connect();
        let timed_out = error.is_timeout();
        let error = error.without_url();
        let chain =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = chain
            .last()
            .filter(|_| !timed_out)
            .map_or("no answer in time".into(), ToString::to_string);
        Self { cause, unreachable }
    }
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::io)
}

pub fn base_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url
        .ok_or_else(|| Error::input("expected an address that begins with http:// or https://"))?;
    if url.password().is_some() || !url.username().is_empty() {
        return Err(Error::input(
            "the address holds a user name or password; keys come from the environment",
        ));
    }
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

/// A route below `base`, with the query of `base`.
pub fn join(base: &Url, route: &str) -> Url {
    let mut url = base.join(route).unwrap_or_else(|_| base.clone());
    url.set_query(base.query());
    url
}

pub fn printable(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// Chooses the cryptography for TLS, unless a program that embeds this library has done so.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly anywhere")]
pub fn prepare_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn client(base: &Url, timeout: Duration) -> Result<reqwest::Client> {
    let builder = builder(base).timeout(timeout).connect_timeout(timeout.min(TIME_TO_CONNECT));
    builder.build().map_err(Error::io)
}

/// For answers that may take any time, and requests that must not be sent twice.
pub fn streaming_client(base: &Url) -> Result<reqwest::Client> {
    // Servers close an idle connection after as little as five seconds. A request that crossed that would be lost.
    let builder = builder(base).pool_idle_timeout(Duration::from_secs(2));
    builder
        .connect_timeout(TIME_TO_CONNECT)
        .retry(reqwest::retry::never())
        .build()
        .map_err(Error::io)
}

fn builder(base: &Url) -> reqwest::ClientBuilder {
    prepare_tls();
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    // Plain HTTP must also work on a machine that has no certificates installed.
    let builder = if base.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
    // A proxy from the environment could not reach this machine's loopback, and need not see it.
    if is_loopback(base) { builder.no_proxy() } else { builder }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub async fn send(request: reqwest::RequestBuilder) -> Result<Response, Broken> {
    let broken = |cause: &str| Broken { cause: cause.into(), unreachable: false };
    let mut response = request.send().await?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BODY_BYTES {
            return Err(broken("the answer is larger than the limit of 16 MiB"));
        }
    }
    let body = String::from_utf8(bytes).map_err(|_| broken("the answer is not UTF-8"))?;
    Ok(Response {
        status: response.status(),
        headers: std::mem::take(response.headers_mut()),
        body,
    })
}
