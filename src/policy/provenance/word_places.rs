//! Where each word of one long text stands, so that many values cost one reading of it.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::words::{self, Needle};

/// Each word's hash with its offset, sorted.
pub struct WordPlaces(Vec<(u32, u32)>);

impl WordPlaces {
    pub fn of(text: &str) -> Self {
        let place = |word| (hash(word), offset_in(text, word) as u32);
        let mut places = Vec::from_iter(words::split(text).map(place));
        places.sort_unstable();
        places.shrink_to_fit();
        Self(places)
    }

    /// Whether [`Needle::find`] would find it. It looks only where the value's rarest word stands.
    pub fn has(&self, text: &str, needle: Needle<'_>) -> bool {
        let value = needle.value;
        let words =
            words::required_by(value).map(|word| (offset_in(value, word), self.of_word(word)));
        let rarest = words.min_by_key(|(_, places)| places.len());
        let is_quicker = |(_, places): &(_, &[_])| places.len() * value.len() <= text.len();
        let Some((lead, places)) = rarest.filter(is_quicker) else {
            return needle.find(text).is_some();
        };
        let mut starts = places.iter().filter_map(|(_, at)| (*at as usize).checked_sub(lead));
        starts.any(|at| {
            text.as_bytes()[at..].starts_with(value.as_bytes()) && needle.is_whole_at(text, at)
        })
    }

    fn of_word(&self, word: &str) -> &[(u32, u32)] {
        let wanted = hash(word);
        let start = self.0.partition_point(|(hash, _)| *hash < wanted);
        &self.0[start..self.0.partition_point(|(hash, _)| *hash <= wanted)]
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

fn offset_in(text: &str, word: &str) -> usize {
    word.as_ptr().addr() - text.as_ptr().addr()
}

fn hash(word: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    word.hash(&mut hasher);
    hasher.finish() as u32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::policy::Version;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn it_answers_as_reading_the_text_does(
            text in r"(a|b|1|0|é|关|-|\.|@| ){60,200}",
            (skip, len) in (0..50_usize, 1..7_usize),
            vouches: bool,
        ) {
            let value = String::from_iter(text.chars().skip(skip).take(len));
            for version in [Version::V1, Version::CURRENT] {
                let needle = Needle { value: &value, version, vouches };
                prop_assert_eq!(WordPlaces::of(&text).has(&text, needle), needle.find(&text).is_some());
            }
        }
    }
}
