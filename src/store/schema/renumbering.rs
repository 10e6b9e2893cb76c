//! Translating the numbers of events that were first numbered elsewhere.

use std::collections::BTreeMap;

use crate::ledger::Seq;
use crate::store::Event;

/// Our number for each event of another ledger, or of a job beside the gate. They come in
/// stretches, and are held as such.
#[derive(Default)]
pub struct Renumbering(BTreeMap<u64, Stretch>);

struct Stretch {
    ours: u64,
    len: u64,
}

impl Renumbering {
    pub fn get(&self, Seq(theirs): Seq) -> Option<Seq> {
        let (start, stretch) = self.0.range(..=theirs).next_back()?;
        (theirs - start < stretch.len).then(|| Seq(stretch.ours + theirs - start))
    }

    /// Notes a copy, and says whether it is the event's first.
    pub fn insert(&mut self, Seq(theirs): Seq, Seq(ours): Seq) -> bool {
        match self.0.range_mut(..=theirs).next_back() {
            Some((start, last)) if theirs < start + last.len => return false,
            Some((start, last)) if (start + last.len, last.ours + last.len) == (theirs, ours) => {
                last.len += 1
            }
            _ => drop(self.0.insert(theirs, Stretch { ours, len: 1 })),
        }
        true
    }

    /// The event with our numbers in its references, or `None` if it names one that has no copy.
    pub fn translate(&self, mut event: Event) -> Option<Event> {
        let mut is_whole = true;
        event.each_reference(|named| match self.get(*named) {
            Some(ours) => *named = ours,
            None => is_whole = false,
        });
        is_whole.then_some(event)
    }
}
