use std::collections::HashSet;
use std::ops::Range;

use crate::Result;
use crate::ledger::{Reader, Seq};
use crate::store::{Body, Erasure, Stored, keys};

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

/// Whether what was read of the texts, when the ledger had `size` events, is all still there.
pub fn has_texts_as_of(reader: &Reader, size: u64) -> Result<bool> {
    for entry in reader.entries_in(reader.blocks_near_from(&[keys::REDACTIONS], size)) {
        let stored = Stored::decode(entry?)?;
        if stored.seq().0 >= size && matches!(stored.event.body, Body::Redaction { .. }) {
            return Ok(false);
        }
    }
    Ok(true)
}
