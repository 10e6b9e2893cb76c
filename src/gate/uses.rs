//! How often each approval has been used. It is only a cache of the ledger.

use std::collections::HashMap;

use crate::Result;
use crate::ledger::proof::Hash;
use crate::store::{Body, OwnRecorder, keys};

/// A gate meets new approvals for as long as it runs, and few of the old ones again.
const MOST_APPROVALS: usize = 100_000;

/// By each approval's keyed hash.
#[derive(Default)]
pub struct Uses(HashMap<Hash, u64>);

impl Uses {
    pub fn apply(&mut self, body: &Body) {
        self.make_room();
        self.0.extend(body.uses());
    }

    /// Each event states the count so far, so the ledger's last word on an approval is enough.
    pub fn count(&mut self, recorder: &mut OwnRecorder, approval: Hash) -> Result<u64> {
        if let Some(uses) = self.0.get(&approval) {
            return Ok(*uses);
        }
        let last = recorder.last_near(keys::approval_use(approval), |stored| {
            let uses = stored.event.body.uses().filter(|_| stored.event.copy_of.is_none());
            uses.filter(|(used, _)| *used == approval).map(|(_, uses)| uses).max()
        })?;
        self.make_room();
        Ok(*self.0.entry(approval).or_insert(last.unwrap_or(0)))
    }

    fn make_room(&mut self) {
        if self.0.len() >= MOST_APPROVALS {
            self.0.clear();
        }
    }
}
