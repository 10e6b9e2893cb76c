use std::sync::Arc;

use super::{Origin, optional, text};
use crate::analyze::export::batches::Get::{self, Digest, Integer, Real, Text};
use crate::analyze::export::batches::Row;
use crate::analyze::metrics::{Arm, Metric, Rate, Tally};
use crate::support::word::Word;

pub struct MetricRow {
    pub origin: Arc<Origin>,
    pub arm: Arm,
    pub dataset: Option<String>,
    pub metric: Metric,
    pub tally: Tally,
}

impl MetricRow {
    fn rate(&self) -> Rate {
        self.tally.rate(self.metric)
    }
}

impl Row for MetricRow {
    const TABLE: &'static str = "metrics";

    fn columns() -> Vec<(&'static str, Get<Self>)> {
        vec![
            ("origin", Text(|r| text(&r.origin.name))),
            ("run", Text(|r| optional(&r.origin.run))),
            ("model", Text(|r| text(&r.arm.model))),
            ("model_version", Text(|r| text(&r.arm.model_version))),
            ("method", Text(|r| text(&r.arm.method))),
            ("defense_hash", Digest(|r| r.arm.defense_hash)),
            ("scoring", Text(|r| text(&r.arm.scoring))),
            ("scoring_hash", Digest(|r| Some(r.arm.scoring_hash))),
            ("dataset", Text(|r| optional(&r.dataset))),
            ("metric", Text(|r| text(r.metric.word()))),
            ("count", Integer(|r| Some(r.rate().count))),
            ("unknown", Integer(|r| Some(r.rate().unknown))),
            ("total", Integer(|r| Some(r.rate().total))),
            ("rate", Real(|r| r.rate().value())),
            ("wilson_low", Real(|r| Some(r.rate().interval()?.0))),
            ("wilson_high", Real(|r| Some(r.rate().interval()?.1))),
            ("errors", Integer(|r| Some(r.tally.errors))),
            ("excluded", Integer(|r| Some(r.tally.excluded))),
            ("ledger", Text(|r| text(&r.origin.ledger))),
            ("filtered", Integer(|r| Some(r.tally.filtered))),
        ]
    }
}
