//! A Bloom filter of the words of some texts, and of each two words in a row.
//!
//! A value that occurs whole in a text has only words and pairs that the text has. So the filter
//! never hides a match, and rules out nearly every text that has none.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::words;

/// With these, about one in 400 absent words passes.
const BITS_PER_KEY: usize = 16;
const PROBES: u64 = 4;

/// It may say yes to a word that it was never given, but never no to one that it was.
pub struct WordFilter(Vec<u64>);

/// What a filter must have for a value to be in its texts.
pub struct Keys(Vec<u64>);

impl Keys {
    pub fn of_value(value: &str) -> Self {
        let hashes = word_hashes(words::required_by(value));
        Self(if hashes.len() < 2 { hashes } else { pairs(&hashes).collect() })
    }
}

impl WordFilter {
    pub fn of(texts: impl Iterator<Item = String>) -> Self {
        let mut keys = Vec::new();
        for text in texts {
            let hashes = word_hashes(words::split(&text));
            keys.extend(pairs(&hashes));
            keys.extend(hashes);
        }
        keys.sort_unstable();
        keys.dedup();
        let mut filter = Self(vec![0; (keys.len() * BITS_PER_KEY).div_ceil(64).max(1)]);
        for key in keys {
            for bit in filter.bits_of(key) {
                filter.0[bit / 64] |= 1 << (bit % 64);
            }
        }
        filter
    }

    pub fn may_have(&self, keys: &Keys) -> bool {
        let mut bits = keys.0.iter().flat_map(|key| self.bits_of(*key));
        bits.all(|bit| self.0[bit / 64] & 1 << (bit % 64) != 0)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    fn bits_of(&self, key: u64) -> impl Iterator<Item = usize> + use<> {
        let bits = 64 * self.0.len() as u64;
        let step = key.rotate_left(32) | 1;
        (0..PROBES).map(move |probe| (key.wrapping_add(step.wrapping_mul(probe)) % bits) as usize)
    }
}

fn word_hashes<'a>(words: impl Iterator<Item = &'a str>) -> Vec<u64> {
    words.map(hash).collect()
}

fn pairs(hashes: &[u64]) -> impl Iterator<Item = u64> {
    hashes.windows(2).map(|pair| hash((pair[0], pair[1])))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
