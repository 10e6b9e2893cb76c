use std::sync::Arc;

use super::{Origin, optional, text};
use crate::analyze::export::batches::Get::{self, Digest, Id, Integer, Text, Time};
use crate::analyze::export::batches::Row;
use crate::store::Stored;

pub struct EventRow {
    pub origin: Arc<Origin>,
    pub stored: Stored,
}

impl Row for EventRow {
    const TABLE: &'static str = "events";

    fn columns() -> Vec<(&'static str, Get<Self>)> {
        vec![
            ("origin", Text(|r| text(&r.origin.name))),
            ("seq", Integer(|r| Some(r.stored.seq().0))),
            ("hash", Digest(|r| Some(r.stored.entry.hash()))),
            ("time", Time(|r| Some(r.stored.event.time))),
            ("kind", Text(|r| text(r.stored.event.body.kind()))),
            ("run", Text(|r| optional(&r.origin.run))),
            ("trial", Id(|r| r.stored.trial_id())),
            ("ledger", Text(|r| text(&r.origin.ledger))),
        ]
    }
}
