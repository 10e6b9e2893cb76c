//! Searching a trial's passages without reading them all for each call.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::fields;
use super::passage::{Passage, ResultOf, Search};
use super::word_filter::{Keys, WordFilter};
use super::word_places::WordPlaces;

/// Passages are put in groups of about this size. Most trials are too short for one.
const GROUP_BYTES: usize = 32 << 10;
/// A passage of a group's size is worth a list of its words once it has been searched so often.
const SEARCHES_BEFORE_LISTING: u32 = 64;
/// What searching one more passage costs, in bytes of text.
const BYTES_PER_PASSAGE: usize = 256;
/// About the memory of one entry in [`Findings`].
const BYTES_PER_FINDING: usize = 128;

/// What earlier searches have worked out of one list of passages, which may only grow. It is all
/// made when it is first needed, so a policy that never asks about taint pays nothing.
#[derive(Default)]
pub struct PassageIndex(Mutex<State>);

/// A copy begins anew, so that its passages may differ.
impl Clone for PassageIndex {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// An untrusted passage in which a value stands.
pub struct Sighting<'a> {
    pub passage: &'a Passage,
    pub is_field: bool,
}

#[derive(Default)]
struct State {
    groups: Vec<Group>,
    /// The passages after the last group, and their size.
    rest: Range<usize>,
    rest_bytes: usize,
    /// The numbers of the operator's passages.
    trusted: Vec<usize>,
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
    by_passage: HashMap<usize, Folded>,
    /// Only of the passages in which a value has been found.
    fields: HashMap<usize, HashSet<String>>,
    /// In a long trial, so that a value which every call has is looked for only in what is new.
    by_value: HashMap<String, Findings>,
    bytes: usize,
}

/// One passage's readings.
#[derive(Default)]
struct Folded {
    texts: Vec<String>,
    searches: u32,
    /// Empty, or one for each of `texts`.
    places: Vec<WordPlaces>,
}

impl Folded {
    fn bytes(&self) -> usize {
        bytes_of(&self.texts) + self.places.iter().map(WordPlaces::bytes).sum::<usize>()
    }
}

/// Where one value stands in the first `searched` passages.
#[derive(Default)]
struct Findings {
    searched: usize,
    /// For each tool, its first passage that has the value, and its first that has it as a field.
    places: Vec<(usize, bool)>,
    /// For each of those tools, whether it has given the value as a field.
    tools: HashMap<Option<String>, bool>,
}

impl PassageIndex {
    /// Whether the value occurs, or `None` if only a text that is gone could have it.
    pub(super) fn occurs(&self, passages: &[Passage], search: Search<'_>) -> Option<bool> {
        let mut state = self.caught_up(passages);
        let is_found =
            (!state.trusted.is_empty() || !search.trusted) && state.find(passages, search);
        if state.has_gap(search) && !is_found { None } else { Some(is_found) }
    }

    /// Whether a passage that the search covers lacks its text.
    pub(super) fn has_gap(&self, passages: &[Passage], search: Search<'_>) -> bool {
        self.caught_up(passages).has_gap(search)
    }

    /// The passages that have the value, in order, less those that add nothing to an earlier one of
    /// the same tool.
    pub(super) fn sightings<'a>(
        &self,
        passages: &'a [Passage],
        search: Search<'_>,
    ) -> Vec<Sighting<'a>> {
        let mut state = self.caught_up(passages);
        let end = passages.partition_point(|passage| passage.before <= search.message);
        let known = state.readings.by_value.remove(search.value);
        let places_before = known.as_ref().map(|known| known.places.len());
        let mut findings = known.unwrap_or_default();
        for numbers in state.ranges_that_may_have(passages, findings.searched..end, search.value) {
            for number in numbers {
                state.readings.add_finding(&mut findings, passages, number, search);
            }
        }
        findings.searched = findings.searched.max(end);

        let places = findings.places.iter().take_while(|(number, _)| *number < end);
        let sighting = |&(number, is_field)| Sighting { passage: &passages[number], is_field };
        let sightings = places.map(sighting).collect();
        if !state.groups.is_empty() {
            let new_places = findings.places.len() - places_before.unwrap_or(0);
            let entry_bytes = places_before.map_or(search.value.len() + BYTES_PER_FINDING, |_| 0);
            state.readings.bytes += entry_bytes + new_places * BYTES_PER_FINDING;
            state.readings.by_value.insert(search.value.into(), findings);
        }
        sightings
    }

    pub(super) fn trusted(&self, passages: &[Passage]) -> Vec<usize> {
        self.caught_up(passages).trusted.clone()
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
        if passage.trusted {
            self.trusted.push(self.rest.end);
        }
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

    fn has_gap(&self, search: Search<'_>) -> bool {
        self.first_gap[usize::from(search.trusted)].is_some_and(|gap| gap <= search.message)
    }

    fn find(&mut self, passages: &[Passage], search: Search<'_>) -> bool {
        let ranges = self.ranges_that_may_have(passages, 0..passages.len(), search.value);
        ranges.into_iter().flatten().any(|number| self.readings.has(passages, number, search))
    }

    /// The parts of `wanted` that no filter rules out.
    fn ranges_that_may_have(
        &mut self,
        passages: &[Passage],
        wanted: Range<usize>,
        value: &str,
    ) -> Vec<Range<usize>> {
        let within =
            |range: &Range<usize>| range.start.max(wanted.start)..range.end.min(wanted.end);
        let mut ranges = Vec::new();
        let first = self.groups.partition_point(|group| group.passages.end <= wanted.start);
        let end = self.groups.partition_point(|group| group.passages.start < wanted.end);
        if first < end {
            let keys = Keys::of_value(value);
            for Group { passages: numbers, filter } in &mut self.groups[first..end] {
                let filter = filter.get_or_insert_with(|| {
                    let readings = numbers.clone().flat_map(|n| self.readings.take(passages, n));
                    let filter = WordFilter::of(readings);
                    self.filter_bytes += filter.bytes();
                    filter
                });
                if filter.may_have(&keys) {
                    ranges.push(within(numbers));
                }
            }
        }
        ranges.push(within(&self.rest));
        ranges
    }
}

impl Readings {
    /// Whether the search covers this passage, and finds the value in it.
    fn has(&mut self, passages: &[Passage], number: usize, search: Search<'_>) -> bool {
        if !search.covers(&passages[number]) {
            return false;
        }
        let folded = self.by_passage.entry(number).or_insert_with(|| {
            let folded = Folded { texts: passages[number].readings(), ..Folded::default() };
            self.bytes += folded.bytes();
            folded
        });
        folded.searches = folded.searches.saturating_add(1);
        if folded.searches == SEARCHES_BEFORE_LISTING && folded.bytes() >= GROUP_BYTES {
            folded.places = folded.texts.iter().map(|text| WordPlaces::of(text)).collect();
            self.bytes += folded.places.iter().map(WordPlaces::bytes).sum::<usize>();
        }
        if folded.places.is_empty() {
            return search.is_in(&folded.texts);
        }
        let mut texts = search.searched(&folded.texts).iter().zip(&folded.places);
        texts.any(|(text, places)| places.has(text, search.needle()))
    }

    fn add_finding(
        &mut self,
        findings: &mut Findings,
        passages: &[Passage],
        number: usize,
        search: Search<'_>,
    ) {
        if !self.has(passages, number, search) {
            return;
        }
        let Passage { text, result_of, .. } = &passages[number];
        let tool = result_of.tool().map(String::from);
        let was_field = findings.tools.get(&tool).copied();
        let is_of_unknown_call = *result_of == ResultOf::UnknownCall;
        if was_field == Some(true) && !is_of_unknown_call {
            return;
        }
        let fields = self.fields.entry(number).or_insert_with(|| {
            let fields = fields::of_result(text.as_deref().unwrap_or_default());
            self.bytes += bytes_of(&fields);
            fields
        });
        let is_field = fields.contains(search.value);
        if is_field || was_field.is_none() || is_of_unknown_call {
            findings.places.push((number, is_field));
            *findings.tools.entry(tool).or_default() |= is_field;
        }
    }

    /// A passage's readings, which are then not kept.
    fn take(&mut self, passages: &[Passage], number: usize) -> Vec<String> {
        let kept = self.by_passage.remove(&number).inspect(|kept| self.bytes -= kept.bytes());
        kept.map_or_else(|| passages[number].readings(), |kept| kept.texts)
    }
}

fn bytes_of<'a>(readings: impl IntoIterator<Item = &'a String>) -> usize {
    readings.into_iter().map(|reading| size_of::<String>() + reading.capacity()).sum()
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
                    let expected = by_reading_all(so_far, search);
                    prop_assert_eq!(index.occurs(so_far, search), expected, "{}", value);
                    if !trusted && version == Version::CURRENT {
                        prop_assert_eq!(index.sightings(so_far, search).is_empty(), expected != Some(true));
                    }
                }
            }
            prop_assert!(index.filter_bytes() > 0);
        }
    }
}
