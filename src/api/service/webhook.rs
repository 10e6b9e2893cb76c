//! Telling a webhook of blocks, holds and changes of health, as Standard Webhooks has it.
//!
//! The notices are read back from the ledger, and a file says how far they have been delivered. So
//! none is lost in a crash or an outage, though one may come twice.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, Mac};
use reqwest::{StatusCode, Url};
use serde_json::json;
use sha2::Sha256;

use crate::api::{AuditOptions, Ledger};
use crate::gate::GateHandle;
use crate::ledger::proof::{Hash, random};
use crate::support::observer::{warn, warn_once};
use crate::support::{durable, http};
use crate::trust::audit::Notice;
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// After so many tries, a notice that the receiver finds fault with no longer holds up the others.
const TRIES_OF_A_REFUSED_NOTICE: u32 = 5;
const TRIES_OF_LAST_WORD: u32 = 3;
const LEAST_SECRET_BYTES: usize = 16;

#[derive(Clone)]
pub struct Webhook {
    url: Url,
    secret: Vec<u8>,
}

struct Failure {
    cause: String,
    /// The receiver will not take this notice, though it may take others.
    is_of_notice: bool,
}

impl Webhook {
    /// `secret` is `whsec_` and base64.
    pub fn new(url: &str, secret: &str) -> Result<Self> {
        http::base_url(url)?;
        let secret = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
        let Some(secret) = secret.ok().filter(|secret| secret.len() >= LEAST_SECRET_BYTES) else {
            return Err(Error::input("its secret must be `whsec_` and 16 or more bytes in base64")
                .with_hint("make one with: echo whsec_$(openssl rand -base64 32)"));
        };
        Ok(Self { url: Url::parse(url).map_err(Error::input)?, secret })
    }

    /// The last event that has been told of. A new webhook is told nothing of the past.
    pub(super) fn cursor(ledger: &Ledger) -> Result<u64> {
        let path = ledger.layout.webhook_cursor();
        let last = ledger.read_all()?.end().saturating_sub(1);
        let Some(bytes) = durable::read_if_present(&path)? else { return Ok(last) };
        match str::from_utf8(&bytes).ok().and_then(|text| text.trim().parse::<u64>().ok()) {
            Some(told) => Ok(told.min(last)),
            None => Err(Error::input("expected the number of an event")
                .within(path.display())
                .with_hint("delete it, and the webhook is told only what comes from now on")),
        }
    }

    pub(super) fn for_gate(
        self,
        ledger: &Ledger,
        run: &str,
        told_up_to: u64,
        gate: GateHandle,
    ) -> Result<impl FnOnce() + Send + use<>> {
        let layout = ledger.layout.clone();
        let save =
            move |seq: u64| layout.write(&layout.webhook_cursor(), format!("{seq}\n").as_bytes());
        save(told_up_to)?;
        let blocks = AuditOptions {
            runs: vec![run.into()],
            decision: Some("block".into()),
            after: Some(told_up_to),
            ..AuditOptions::default()
        };
        let mut feed = ledger.feed(&blocks)?.with_answers();
        let mark = Hash::sha256(ledger.layout.read_identity()?.to_string().as_bytes()).short();
        let courier = Courier::new(self)?;
        let mut news = gate.news();
        news.mark_changed();
        Ok(move || {
            while gate.is_running() {
                std::thread::sleep(LOOK_EVERY);
                if !news.borrow_and_update().has_changed() {
                    continue;
                }
                let told = feed.read_on(gate.durable_events(), |notice| {
                    let seq = notice.seq().map_or(0, |seq| seq.0);
                    courier.deliver(&format!("msg_{mark}_{seq}"), &notice, u32::MAX);
                    save(seq)
                });
                if let Err(error) = told {
                    warn_once(format!("the webhook is behind: {error}"));
                    news.mark_changed();
                }
            }
        })
    }

    /// A gate that cannot record cannot put that in the ledger either.
    pub(super) fn tell_of_failure(&self, cause: &str) {
        let notice = Notice::of_health_now(Some(("ledger", cause.into())));
        let told = Courier::new(self.clone()).and_then(|courier| {
            let id = format!("msg_{}", hex::encode(random::<12>()?));
            courier.deliver(&id, &notice, TRIES_OF_LAST_WORD);
            Ok(())
        });
        told.unwrap_or_else(warn);
    }

    fn signature(&self, id: &str, timestamp: i64, body: &str) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.secret).expect("a key has any length");
        mac.update(format!("{id}.{timestamp}.{body}").as_bytes());
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }
}

struct Courier {
    webhook: Webhook,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Courier {
    fn new(webhook: Webhook) -> Result<Self> {
        Ok(Self {
            client: http::client(&webhook.url, TIMEOUT)?,
            runtime: http::runtime()?,
            webhook,
        })
    }

    fn deliver(&self, id: &str, notice: &Notice, most_tries: u32) {
        let body = json!({"type": notice.kind, "timestamp": notice.time(), "data": notice.brief()});
        let body = body.to_string();
        for tries in 1..=most_tries {
            let Err(Failure { cause, is_of_notice }) = self.post(id, &body) else { return };
            // The path of a webhook's address is often its secret.
            let origin = self.webhook.url.origin().ascii_serialization();
            if tries == most_tries || (is_of_notice && tries >= TRIES_OF_A_REFUSED_NOTICE) {
                return warn(format_args!(
                    "the webhook at {origin} did not take {id}, which is given up: {cause}"
                ));
            } else if tries == 1 {
                warn(format_args!(
                    "the webhook at {origin} did not take {id}, which is tried again: {cause}"
                ));
            }
            std::thread::sleep(http::backoff(tries));
        }
    }

    fn post(&self, id: &str, body: &str) -> Result<(), Failure> {
        let timestamp = chrono::Utc::now().timestamp();
        let request = (self.client.post(self.webhook.url.clone()))
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", self.webhook.signature(id, timestamp, body))
            .body(body.to_owned());
        match self.runtime.block_on(async { request.send().await }).map(|it| it.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Failure {
                cause: format!("it answered {status}"),
                is_of_notice: matches!(
                    status,
                    StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY
                ),
            }),
            Err(error) => {
                Err(Failure { cause: http::Broken::from(error).cause, is_of_notice: false })
            }
        }
    }
}
