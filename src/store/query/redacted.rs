use std::collections::HashSet;
use std::ops::Range;

use crate::Result;
use crate::ledger::Seq;
use crate::store::{Body, Erasure, Stored};

/// The texts that recorded redactions name.
#[derive(Debug, Default)]
pub struct Redacted {
    /// In order, and apart from each other.
    whole: Vec<Range<u64>>,
    slots: HashSet<(u64, usize)>,
}

impl Redacted {
    pub fn read(events: impl Iterator<Item = Result<Stored>>) -> Result<Self> {
        let mut redacted = Self::default();
        for stored in events {
            redacted.add(&stored?);
        }
        Ok(redacted)
    }

    pub fn add(&mut self, stored: &Stored) {
        let Body::Redaction { targets } = &stored.event.body else { return };
        for Erasure { events, slot } in targets {
            match slot {
                Some(slot) => drop(self.slots.insert((events.start, usize::from(*slot)))),
                None => self.whole.push(events.clone()),
            }
        }
        self.whole.sort_by_key(|events| events.start);
        self.whole.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
            touches
        });
    }

    /// Whether the text was erased for a string that it held, and not only for its age.
    pub fn covers_for_content(&self, seq: Seq, slot: usize) -> bool {
        self.slots.contains(&(seq.0, slot))
    }

    pub fn covers(&self, seq: Seq, slot: usize) -> bool {
        let range = self.whole.get(self.whole.partition_point(|events| events.end <= seq.0));
        range.is_some_and(|events| events.contains(&seq.0)) || self.slots.contains(&(seq.0, slot))
    }
}
