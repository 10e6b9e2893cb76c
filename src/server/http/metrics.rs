//! What `/metrics` tells Prometheus. No label holds a caller's text.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::api::wire::Refusal;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const DECISIONS: [&str; 4] = ["allow", "block", "would_block", "replayed"];
const REFUSALS: [u16; 10] = [
    Refusal::BAD_REQUEST,
    Refusal::UNAUTHORIZED,
    Refusal::FORBIDDEN,
    Refusal::NOT_FOUND,
    Refusal::WRONG_METHOD,
    Refusal::TOO_SLOW,
    Refusal::CONFLICT,
    Refusal::TOO_LARGE,
    Refusal::TOO_MANY,
    Refusal::UNAVAILABLE,
];

pub struct Metrics {
    pub decisions: Family<[(&'static str, &'static str); 1], Counter>,
    pub refusals: Family<[(&'static str, u16); 1], Counter>,
    pub outcomes: Counter,
    pub held: Counter,
    pub problems: Gauge,
    pub seconds: Histogram,
    pub recording: Gauge,
    pub approvals_usable: Gauge,
    registry: Registry,
}

impl Metrics {
    pub fn new() -> Self {
        let mut all = Self {
            decisions: Family::default(),
            refusals: Family::default(),
            outcomes: Counter::default(),
            held: Counter::default(),
            problems: Gauge::default(),
            seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 14)),
            recording: Gauge::default(),
            approvals_usable: Gauge::default(),
            registry: Registry::with_prefix("gateledger"),
        };
        // Prometheus sees no increase in a series that first appears at 1, and so raises no alert.
        for decision in DECISIONS {
            drop(all.decisions.get_or_create(&[("decision", decision)]));
        }
        for status in REFUSALS {
            drop(all.refusals.get_or_create(&[("status", status)]));
        }
        let registry = &mut all.registry;
        registry.register(
            "decisions",
            "Answers: allow, block, would_block or replayed",
            all.decisions.clone(),
        );
        registry.register(
            "refusals",
            "Requests that were refused, by status",
            all.refusals.clone(),
        );
        registry.register("outcomes", "Outcomes recorded", all.outcomes.clone());
        registry.register("held", "Blocks that named a hold", all.held.clone());
        registry.register(
            "problems",
            "Files and witnesses that are in trouble",
            all.problems.clone(),
        );
        registry.register("decision_seconds", "Time to a durable decision", all.seconds.clone());
        registry.register("recording", "1 while the ledger takes writes", all.recording.clone());
        registry.register(
            "approvals_usable",
            "1 while the approvals file is usable",
            all.approvals_usable.clone(),
        );
        all
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }
}
