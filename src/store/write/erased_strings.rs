//! Noticing when a string that `redact` erased is recorded again.
//!
//! The ledger's folder keeps a fingerprint of each such string, keyed by the signing key. It is a
//! file and not an event so that it can be deleted: whoever has the key can test guesses against it.

use std::collections::{BTreeSet, HashMap};

use super::sink::Sink;
use crate::Result;
use crate::ledger::proof::Hash;
use crate::store::query::readings;
use crate::support::observer::warn;
use crate::support::{codec, durable};

const KEY_PURPOSE: &str = "gateledger format 1 erased strings";
/// A string's tag is made from so many of its first bytes.
const PREFIX_BYTES: usize = 8;

/// The keyed hash of an erased string, which also names it.
pub type Fingerprint = Hash;

/// The erased strings of one ledger, in a form that can be searched for but not read.
///
/// A search works out a cheap 16-bit tag at each place in a text, and hashes only where that is the
/// tag of an erased string. So its time does not grow with the number of strings.
pub struct ErasedStrings {
    key: [u8; 32],
    /// An odd number from the key, so that nobody can write a text whose tags all match.
    multiplier: u64,
    /// For each tag, whether `by_tag` has it. This is much quicker to ask.
    is_tag: Vec<bool>,
    by_tag: HashMap<u16, Vec<Erased>>,
    /// The lengths of the strings' prefixes. Only a short string's is under [`PREFIX_BYTES`].
    prefix_lens: BTreeSet<usize>,
}

#[derive(Clone, Copy, PartialEq)]
struct Erased {
    fingerprint: Fingerprint,
    len: usize,
}

/// A fingerprint, and its string's length and tag under a mask that takes the key to work out.
type StoredString = (Fingerprint, u64);

impl ErasedStrings {
    fn new(key: [u8; 32]) -> Self {
        Self {
            key,
            multiplier: derived_number(&key, b"multiplier") | 1,
            is_tag: vec![false; 1 << 16],
            by_tag: HashMap::new(),
            prefix_lens: BTreeSet::new(),
        }
    }

    /// Those of the writer's ledger, if it has any.
    pub fn load(writer: &(impl Sink + ?Sized)) -> Result<Option<Self>> {
        let path = writer.layout().erased_strings();
        let Some(bytes) = durable::read_if_present(&path)? else { return Ok(None) };
        let strings = Self::from_bytes(writer.secret(KEY_PURPOSE), &bytes);
        if strings.is_none() {
            warn(format_args!(
                "{} is damaged, so a redacted string may be recorded again with no warning; `redact` the strings again, or delete the file",
                path.display()
            ));
        }
        Ok(strings)
    }

    /// Adds `strings` to those of the writer's ledger, and gives them all.
    pub fn extend(writer: &(impl Sink + ?Sized), strings: &[String]) -> Result<Self> {
        let mut all = Self::load(writer)?.unwrap_or_else(|| Self::new(writer.secret(KEY_PURPOSE)));
        for string in strings {
            all.add(string.as_bytes());
        }
        writer.layout().write(&writer.layout().erased_strings(), &all.to_bytes())?;
        Ok(all)
    }

    /// The erased strings that `text` holds, raw or JSON-escaped.
    pub fn found_in(&self, text: &str) -> Vec<Fingerprint> {
        let mut found = Vec::new();
        for reading in readings(text) {
            for &prefix_len in &self.prefix_lens {
                self.search(reading.as_bytes(), prefix_len, &mut found);
            }
        }
        found
    }

    fn search(&self, text: &[u8], prefix_len: usize, found: &mut Vec<Fingerprint>) {
        let mask = u64::MAX >> (64 - 8 * prefix_len);
        let mut window = 0;
        for (last, &byte) in text.iter().enumerate() {
            window = (window << 8 | u64::from(byte)) & mask;
            let tag = self.tag(window);
            if !self.is_tag[usize::from(tag)] || last + 1 < prefix_len {
                continue;
            }
            let rest = &text[last + 1 - prefix_len..];
            for Erased { fingerprint, len } in &self.by_tag[&tag] {
                let is_here =
                    || rest.get(..*len).is_some_and(|part| self.hash(part) == *fingerprint);
                if !found.contains(fingerprint) && is_here() {
                    found.push(*fingerprint);
                }
            }
        }
    }

    fn tag(&self, prefix: u64) -> u16 {
        (prefix.wrapping_mul(self.multiplier) >> 48) as u16
    }

    fn hash(&self, bytes: &[u8]) -> Hash {
        Hash(*blake3::keyed_hash(&self.key, bytes).as_bytes())
    }

    fn add(&mut self, string: &[u8]) {
        let prefix = string.iter().take(PREFIX_BYTES);
        let tag = self.tag(prefix.fold(0, |prefix, &byte| prefix << 8 | u64::from(byte)));
        self.insert(tag, Erased { fingerprint: self.hash(string), len: string.len() });
    }

    fn insert(&mut self, tag: u16, erased: Erased) {
        let alike = self.by_tag.entry(tag).or_default();
        if erased.len > 0 && !alike.contains(&erased) {
            alike.push(erased);
            self.is_tag[usize::from(tag)] = true;
            self.prefix_lens.insert(erased.len.min(PREFIX_BYTES));
        }
    }

    /// The stored strings in the order of their fingerprints, and a MAC of them.
    fn to_bytes(&self) -> Vec<u8> {
        let mut stored: Vec<StoredString> = Vec::new();
        for (&tag, alike) in &self.by_tag {
            for Erased { fingerprint, len } in alike {
                let hints = (*len as u64) << 16 | u64::from(tag);
                stored.push((*fingerprint, hints ^ derived_number(&self.key, &fingerprint.0)));
            }
        }
        stored.sort_by_key(|(fingerprint, _)| fingerprint.0);
        let bytes = codec::encode(&stored);
        [&bytes[..], &derived_number(&self.key, &bytes).to_le_bytes()].concat()
    }

    fn from_bytes(key: [u8; 32], bytes: &[u8]) -> Option<Self> {
        let (bytes, mac) = bytes.split_last_chunk()?;
        if u64::from_le_bytes(*mac) != derived_number(&key, bytes) {
            return None;
        }
        let mut strings = Self::new(key);
        for (fingerprint, masked) in codec::decode::<Vec<StoredString>>(bytes)? {
            let hints = masked ^ derived_number(&key, &fingerprint.0);
            strings.insert(hints as u16, Erased { fingerprint, len: (hints >> 16) as usize });
        }
        Some(strings)
    }
}

/// A number that takes the key to work out. No fingerprint gives one away, since the byte that
/// comes first here is in no UTF-8 string.
fn derived_number(key: &[u8; 32], from: &[u8]) -> u64 {
    let hash = blake3::Hasher::new_keyed(key).update(&[0xff]).update(from).finalize();
    u64::from_le_bytes(std::array::from_fn(|i| hash.as_bytes()[i]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::store::TextFilter;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn it_finds_just_what_redact_would(
            key: [u8; 32],
            strings in prop::collection::btree_set("[ab\"é\n\0]{1,12}", 1..6),
            noise in "[ab\"é\n\0\\\\]{0,20}",
            place: prop::sample::Index,
            escapes in 0..3,
        ) {
            let strings: Vec<String> = strings.into_iter().collect();
            let mut erased = ErasedStrings::new(key);
            strings.iter().for_each(|string| erased.add(string.as_bytes()));
            let erased = ErasedStrings::from_bytes(key, &erased.to_bytes()).unwrap();

            let planted = place.get(&strings);
            for mut text in [format!("{noise}{planted}"), format!("{planted}{noise}"), noise] {
                for _ in 0..escapes {
                    text = serde_json::to_string(&text).unwrap();
                }
                let found = erased.found_in(&text);
                for string in &strings {
                    let filter = TextFilter { strings: vec![string.clone()], before: None };
                    let is_found = found.contains(&erased.hash(string.as_bytes()));
                    prop_assert_eq!(is_found, filter.is_in(&text), "{:?} in {:?}", string, text);
                }
            }
        }
    }
}
