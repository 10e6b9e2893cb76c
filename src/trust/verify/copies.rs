//! Holding each copied event against the original, under the signature of the ledger it came from.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::Result;
use crate::ledger::{Absence, Seq, Text};
use crate::store::{Body, Renumbering, Stored};
use crate::trust::bundle::Bundle;

#[derive(Default)]
pub struct Copies {
    skeletons: HashMap<Seq, Bundle>,
    /// For each ledger's key, the copy here of each of its events.
    numbers: BTreeMap<String, Renumbering>,
    withheld: HashSet<(Seq, usize)>,
}

impl Copies {
    pub fn check(&mut self, stored: &Stored) -> Result<()> {
        if let Body::BundleImport { key, skeleton, .. } = &stored.event.body {
            let bundle = Bundle::from_bytes(skeleton)
                .map_err(|error| stored.malformed(&format!("the bundle in it: {error}")))?;
            if bundle.reader.key().to_string() != *key {
                return Err(stored.malformed("it names another key than the bundle in it does"));
            }
            self.skeletons.insert(stored.seq(), bundle);
        }
        let Some(copy_of) = stored.event.copy_of else { return Ok(()) };
        let differs =
            || stored.malformed("it is not a true copy of the event that its origin signed");
        let reader = &self.skeletons.get(&copy_of.import).ok_or_else(differs)?.reader;
        let original = reader.entry(copy_of.seq).and_then(Stored::decode).map_err(|_| differs())?;
        let numbers = self.numbers.entry(reader.key().to_string()).or_default();
        let is_first = numbers.insert(copy_of.seq, stored.seq());
        let mut expected = numbers.translate(original.event).ok_or_else(differs)?;
        if let (Body::RunStart(theirs), Body::RunStart(ours)) =
            (&mut expected.body, &stored.event.body)
        {
            theirs.name.clone_from(&ours.name);
        }
        let texts = original.entry.texts()?.into_iter().enumerate();
        self.withheld.extend(
            texts
                .filter(|(_, text)| *text == Text::Absent(Absence::Withheld))
                .map(|(slot, _)| (stored.seq(), slot)),
        );
        let same = (expected.place, &expected.body) == (stored.event.place, &stored.event.body);
        if is_first && same && original.entry.commitments().eq(stored.entry.commitments()) {
            Ok(())
        } else {
            Err(differs())
        }
    }

    /// Whether the text was already absent from the bundle that the event was copied from.
    pub fn was_withheld(&self, seq: Seq, slot: usize) -> bool {
        self.withheld.contains(&(seq, slot))
    }

    pub fn origins(&self) -> impl Iterator<Item = &String> {
        self.numbers.keys()
    }
}
