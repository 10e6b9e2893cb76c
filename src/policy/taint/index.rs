//! Searching a trial's passages without reading them all for each call.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::passage::{Passage, Search};
use super::word_filter::{Keys, WordFilter};

/// Passages are put in groups of about this size. Most trials are too short for one.
const GROUP_BYTES: usize = 32 << 10;
/// What searching one more passage costs, in bytes of text.
const BYTES_PER_PASSAGE: usize = 256;

/// What earlier searches have worked out of one list of passages, which may only grow. It is all
/// made when it is first needed, so a policy that never asks about taint pays nothing.
#[derive(Default)]
pub struct PassageIndex(Mutex<State>);

#[derive(Default)]
struct State {
    groups: Vec<Group>,
    /// The passages after the last group, and their size.
    rest: Range<usize>,
    rest_bytes: usize,
    has_trusted: bool,
    /// The first message that a passage without its text came before: untrusted, and trusted.
    first_gap: [Option<u32>; 2],
    readings: Readings,
    filter_bytes: usize,
}

struct Group {
    passages: Range<usize>,
    filter: Option<WordFilter>,
}

/// Those of the passages that have been searched, by their numbers.
#[derive(Default)]
struct Readings {
    by_passage: HashMap<usize, Vec<String>>,
    bytes: usize,
}

impl PassageIndex {
    /// Whether the value occurs, or `None` if only a text that is gone could have it.
    pub(super) fn occurs(&self, passages: &[Passage], search: Search<'_>) -> Option<bool> {
        let mut state = self.caught_up(passages);
        let has_gap =
            state.first_gap[usize::from(search.trusted)].is_some_and(|gap| gap <= search.message);
        let is_found = (state.has_trusted || !search.trusted) && state.find(passages, search);
        if has_gap && !is_found { None } else { Some(is_found) }
    }

    pub(super) fn has_trusted(&self, passages: &[Passage]) -> bool {
        self.caught_up(passages).has_trusted
    }

    /// The memory that it needs for as long as the trial goes on.
    pub fn filter_bytes(&self) -> usize {
        self.state().filter_bytes
    }

    /// The memory that [`PassageIndex::drop_readings`] would free.
    pub fn reading_bytes(&self) -> usize {
        self.state().readings.bytes
    }

    pub fn drop_readings(&self) {
        self.state().readings = Readings::default();
    }

    fn caught_up(&self, passages: &[Passage]) -> MutexGuard<'_, State> {
        let mut state = self.state();
        for passage in &passages[state.rest.end..] {
            state.add(passage);
        }
        state
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn add(&mut self, passage: &Passage) {
        self.has_trusted |= passage.trusted;
        if passage.text.is_none() {
            let gap = self.first_gap[usize::from(passage.trusted)].get_or_insert(passage.before);
            *gap = passage.before.min(*gap);
        }
        self.rest.end += 1;
        self.rest_bytes += BYTES_PER_PASSAGE + passage.text.as_ref().map_or(0, String::len);
        if self.rest_bytes >= GROUP_BYTES {
            self.groups.push(Group { passages: self.rest.clone(), filter: None });
            self.rest.start = self.rest.end;
            self.rest_bytes = 0;
        }
    }

    fn find(&mut self, passages: &[Passage], search: Search<'_>) -> bool {
        if !self.groups.is_empty() {
            let keys = Keys::of_value(search.value);
            for Group { passages: numbers, filter } in &mut self.groups {
                let filter = filter.get_or_insert_with(|| {
                    let readings = numbers.clone().flat_map(|n| self.readings.take(passages, n));
                    let filter = WordFilter::of(readings);
                    self.filter_bytes += filter.bytes();
                    filter
                });
                if filter.may_have(&keys) && self.readings.find(passages, numbers.clone(), search) {
                    return true;
                }
            }
        }
        self.readings.find(passages, self.rest.clone(), search)
    }
}

impl Readings {
    fn find(&mut self, passages: &[Passage], numbers: Range<usize>, search: Search<'_>) -> bool {
        numbers.filter(|number| search.covers(&passages[*number])).any(|number| {
            let readings = self.by_passage.entry(number).or_insert_with(|| {
                let readings = passages[number].readings();
                self.bytes += bytes_of(&readings);
                readings
            });
            search.is_in(readings)
        })
    }

    /// A passage's readings, which are then not kept.
    fn take(&mut self, passages: &[Passage], number: usize) -> Vec<String> {
        let kept = self.by_passage.remove(&number).inspect(|kept| self.bytes -= bytes_of(kept));
        kept.unwrap_or_else(|| passages[number].readings())
    }
}

fn bytes_of(readings: &[String]) -> usize {
    readings.iter().map(|reading| size_of::<String>() + reading.capacity()).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::passage::fold;
    use super::*;
    use crate::policy::Version;
    use crate::testing::seeded;

    /// The definition: every passage is read.
    fn by_reading_all(passages: &[Passage], search: Search<'_>) -> Option<bool> {
        let covered = || passages.iter().filter(|passage| search.covers(passage));
        let is_found = covered().any(|passage| search.is_in(&passage.readings()));
        (is_found || covered().all(|passage| passage.text.is_some())).then_some(is_found)
    }

    const TEXT: &str = r"(a|B|1|é|İ|关|闭|-|\.| |\\n|\\){0,10}";

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn it_answers_as_reading_every_passage_does(
            texts in prop::collection::vec((any::<bool>(), prop::option::weighted(0.997, TEXT)), 130..300),
            cuts in prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, 1..9_usize), 24),
        ) {
            let numbered = (0..).zip(texts);
            let passages = Vec::from_iter(numbered.map(|(n, (trusted, text))| Passage::new(n, trusted, text)));
            let index = PassageIndex::default();
            for (turn, (source, skip, len)) in cuts.iter().enumerate() {
                // The trial grows between searches, and each value is a piece of some passage.
                let so_far = &passages[..passages.len() * (turn + 9).min(24) / 24];
                let text = source.get(&passages).text.clone().unwrap_or_default();
                let value = fold(&String::from_iter(text.chars().skip(*skip).take(*len)));
                let message = (so_far.len() - turn) as u32;
                let version = if turn % 3 == 0 { Version::V1 } else { Version::CURRENT };
                for trusted in [false, true].into_iter().filter(|_| !value.is_empty()) {
                    let search = Search { value: &value, trusted, message, version };
                    prop_assert_eq!(index.occurs(so_far, search), by_reading_all(so_far, search), "{}", value);
                }
            }
            prop_assert!(index.filter_bytes() > 0);
        }
    }
}
