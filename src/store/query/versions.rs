//! Which versions of the pipeline a ledger has used, and from when.

use std::collections::BTreeMap;

use crate::Result;
use crate::ledger::Seq;
use crate::store::{Archive, Event};
use crate::support::parallel;

/// For each version of the pipeline, the first event that names it.
pub type FirstUses = BTreeMap<u32, Seq>;

impl Archive<'_> {
    /// Shows `take` each event that names a version of the pipeline, in order, with that version.
    pub fn each_versioned(
        &self,
        mut take: impl FnMut(Seq, &Event, u32) -> Result<()>,
    ) -> Result<()> {
        let runs: Vec<_> = self.runs.keys().map(|run| crate::store::keys::run(*run)).collect();
        let read = |start| {
            let mut found = Vec::new();
            for stored in self.in_blocks(vec![start]) {
                let stored = stored?;
                if let Some(version) = stored.event.body.pipeline() {
                    found.push((stored.seq(), stored.event, version));
                }
            }
            Ok(found)
        };
        parallel::in_order(self.reader.blocks_near(&runs)?, read, |found| {
            found.iter().try_for_each(|(seq, event, version)| take(*seq, event, *version))
        })
    }

    /// Among this ledger's own events. A copy says what another ledger used.
    pub fn first_uses_of_versions(&self) -> Result<FirstUses> {
        let mut first = FirstUses::new();
        self.each_versioned(|seq, event, version| {
            if event.copy_of.is_none() {
                first.entry(version).or_insert(seq);
            }
            Ok(())
        })?;
        Ok(first)
    }
}
