//! What a reader finds out about a file besides its trials.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::attempts::Attempt;

#[derive(Default)]
pub struct Notes {
    /// Warnings for the user, each with the first place in the file that gave cause for it.
    pub remarks: BTreeMap<String, Option<String>>,
    /// The remarks made since the last call of [`Notes::locate`].
    unplaced: Vec<String>,
    /// Set for an Inspect log, which a later try at the same task may replace.
    pub attempt: Option<Attempt>,
}

impl Notes {
    pub fn remark(&mut self, remark: impl Into<String>) {
        if let Entry::Vacant(entry) = self.remarks.entry(remark.into()) {
            self.unplaced.push(entry.key().clone());
            entry.insert(None);
        }
    }

    pub fn has_unplaced(&self) -> bool {
        !self.unplaced.is_empty()
    }

    /// Says where the latest remarks arose, such as `line 3`.
    pub fn locate(&mut self, place: &str) {
        for remark in self.unplaced.drain(..) {
            self.remarks.insert(remark, Some(place.into()));
        }
    }

    /// Adds the remarks on a later piece of the same file.
    pub fn append(&mut self, later: Self) {
        for (remark, place) in later.remarks {
            self.remarks.entry(remark).or_insert(place);
        }
    }
}
