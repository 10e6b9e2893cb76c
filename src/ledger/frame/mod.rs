//! A frame: consecutive entries and their texts, compressed apart. Journal segments, sled and
//! bundles all hold these same bytes.
//!
//! ```text
//! "GLF1" first:u64 count:u32 (raw:u32 packed:u32)x2 previous:32 entries texts mac:16 checksum:16
//! ```

mod builder;
mod entry;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::proof::Hash;
use super::text::commitment;
use super::{Absence, Seq, Text, name_events};
use crate::{Error, Result};

pub(super) use self::builder::COMPRESSION_LEVEL;
pub use self::builder::FrameBuilder;
pub use self::entry::Entry;

pub(super) const MAGIC: &[u8; 4] = b"GLF1";
pub(super) const HEADER_LEN: usize = 64;
const TAG_LEN: usize = 16;
const MAX_SECTION_BYTES: usize = 128 << 20;
pub(super) const MAX_EVENTS: usize = 1 << 20;

pub(super) type Mac = [u8; TAG_LEN];

/// Vouches for the chain up to `head`, for the time before a checkpoint does.
pub(super) fn mac(key: &[u8; 32], head: Hash) -> Mac {
    tag(blake3::keyed_hash(key, &head.0))
}

pub(super) fn checksum(bytes: &[u8]) -> [u8; TAG_LEN] {
    tag(blake3::hash(bytes))
}

fn tag(hash: blake3::Hash) -> [u8; TAG_LEN] {
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// Links `entries` to the chain, from event `first`.
pub(super) fn chain<'a>(
    mut previous: Hash,
    first: u64,
    entries: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = Hash> {
    let mut input = Vec::with_capacity(512);
    (first..).zip(entries).map(move |(seq, entry)| {
        input.clear();
        input.extend_from_slice(&previous.0);
        input.extend_from_slice(&seq.to_le_bytes());
        input.extend_from_slice(entry);
        previous = Hash::blake3(&input);
        previous
    })
}

/// The place of each entry in a section. It ends early at a length that does not fit.
pub(super) fn spans(section: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(*section.get(at..)?.first_chunk()?) as usize;
        let span = at + 4..at + 4 + len;
        at = span.end;
        (at <= section.len()).then_some(span)
    })
}

fn number_at(header: &[u8], at: usize) -> usize {
    u32::from_le_bytes(std::array::from_fn(|i| header[at + i])) as usize
}

/// The length that the frame at the start of `bytes` states for itself.
pub(super) fn stated_len(bytes: &[u8]) -> Result<usize, &'static str> {
    let header = bytes.get(..HEADER_LEN).ok_or("the frame is cut short")?;
    if !header.starts_with(MAGIC) {
        return Err("no frame begins here");
    }
    if [16, 20, 24, 28].iter().any(|&at| number_at(header, at) > MAX_SECTION_BYTES) {
        return Err("the frame states a size over the limit of 128 MiB");
    }
    if number_at(header, 12) > MAX_EVENTS {
        return Err("the frame states more than the limit of 1,048,576 events");
    }
    Ok(HEADER_LEN + number_at(header, 20) + number_at(header, 28) + 2 * TAG_LEN)
}

/// The events that a whole header states for its frame.
pub(super) fn stated_events(header: &[u8]) -> Range<u64> {
    let first = u64::from_le_bytes(std::array::from_fn(|i| header[4 + i]));
    first..first.saturating_add(number_at(header, 12) as u64)
}

fn decompress(packed: &[u8], len: usize) -> Option<Vec<u8>> {
    thread_local!(static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    let mut bytes = Vec::new();
    if !packed.is_empty() {
        bytes.try_reserve_exact(len).ok()?;
        ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(packed, &mut bytes)).ok()?;
    }
    (bytes.len() == len).then_some(bytes)
}

/// A frame whose checksum holds. Hashes and texts are worked out when first asked for.
#[derive(Debug)]
pub struct Frame {
    bytes: Vec<u8>,
    first: u64,
    entries: Vec<u8>,
    /// Each entry's place in `entries`, and the number of texts before its own.
    places: Vec<(Range<u32>, u32)>,
    text_count: usize,
    hashes: OnceLock<Vec<Hash>>,
    texts: OnceLock<Option<Texts>>,
}

#[derive(Debug)]
struct Texts {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Frame {
    /// Decodes the frame at the start of `bytes`.
    pub fn decode(bytes: &[u8]) -> Result<Self, &'static str> {
        let bytes = bytes.get(..stated_len(bytes)?).ok_or("the frame is cut short")?;
        let (checked, stated) = bytes.split_at(bytes.len() - TAG_LEN);
        if checksum(checked) != stated {
            return Err("the frame's checksum is wrong");
        }
        let packed = &bytes[HEADER_LEN..HEADER_LEN + number_at(bytes, 20)];
        let entries =
            decompress(packed, number_at(bytes, 16)).ok_or("the frame does not unpack")?;
        let mut places = Vec::new();
        let mut text_count = 0;
        let mut end = 0;
        for span in spans(&entries).take(number_at(bytes, 12)) {
            let slots = entries[span.clone()].first().map(|&slots| usize::from(slots));
            let slots =
                slots.filter(|slots| 32 * slots < span.len()).ok_or("an entry is cut short")?;
            places.push((span.start as u32..span.end as u32, text_count as u32));
            text_count += slots;
            end = span.end;
        }
        let first = stated_events(bytes).start;
        if places.is_empty() || places.len() != number_at(bytes, 12) || end != entries.len() {
            return Err("the frame does not hold the entries that it states");
        }
        if first >= 1 << 62 {
            return Err("the frame's first number is out of range");
        }
        let hashes = OnceLock::new();
        let texts = OnceLock::new();
        Ok(Self { bytes: bytes.to_vec(), first, entries, places, text_count, hashes, texts })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn events(&self) -> Range<u64> {
        self.first..self.first + self.places.len() as u64
    }

    /// The chain hash of the event before the first.
    pub fn previous(&self) -> Hash {
        Hash(std::array::from_fn(|i| self.bytes[32 + i]))
    }

    pub fn hashes(&self) -> &[Hash] {
        self.hashes.get_or_init(|| {
            let entries = (0..self.places.len()).map(|position| self.entry_bytes(position));
            chain(self.previous(), self.first, entries).collect()
        })
    }

    /// The chain hash of the last event.
    pub fn head(&self) -> Hash {
        self.hashes()[self.places.len() - 1]
    }

    pub(super) fn mac(&self) -> Mac {
        std::array::from_fn(|i| self.bytes[self.bytes.len() - 2 * TAG_LEN + i])
    }

    pub(super) fn is_vouched_for(&self, key: &[u8; 32]) -> bool {
        self.mac() == mac(key, self.head())
    }

    pub fn entries(self: &Arc<Self>) -> impl Iterator<Item = Entry> + use<> {
        let frame = Arc::clone(self);
        (0..self.places.len()).map(move |position| Entry { frame: Arc::clone(&frame), position })
    }

    pub(super) fn entry(self: &Arc<Self>, seq: Seq) -> Option<Entry> {
        let position = self.events().contains(&seq.0).then(|| (seq.0 - self.first) as usize)?;
        Some(Entry { frame: Arc::clone(self), position })
    }

    pub(super) fn bodies(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.places.len()).map(|position| self.parts(position).1)
    }

    fn entry_bytes(&self, position: usize) -> &[u8] {
        let place = &self.places[position].0;
        &self.entries[place.start as usize..place.end as usize]
    }

    fn parts(&self, position: usize) -> (&[[u8; 32]], &[u8]) {
        let entry = self.entry_bytes(position);
        let (commitments, body) = entry[1..].split_at(32 * usize::from(entry[0]));
        (commitments.as_chunks().0, body)
    }

    fn unpack_texts(&self) -> Option<Texts> {
        let packed = HEADER_LEN + number_at(&self.bytes, 20)..self.bytes.len() - 2 * TAG_LEN;
        let bytes = decompress(&self.bytes[packed], number_at(&self.bytes, 24))?;
        let mut spans = Vec::new();
        let mut at = 0;
        for _ in 0..self.text_count {
            let end = at + Text::stored_len(&bytes[at..])?;
            spans.push(std::mem::replace(&mut at, end)..end);
        }
        (at == bytes.len()).then_some(Texts { bytes, spans })
    }

    fn unpacked_texts(&self) -> Result<&Texts> {
        self.texts.get_or_init(|| self.unpack_texts()).as_ref().ok_or_else(|| self.packed_shut())
    }

    fn packed_shut(&self) -> Error {
        Error::damaged("their texts do not unpack").within(name_events(&self.events()))
    }

    fn text<'a>(&self, texts: &'a Texts, position: usize, slot: usize) -> Result<Text<'a>> {
        let expected = Hash(self.parts(position).0[slot]);
        let span = texts.spans[self.places[position].1 as usize + slot].clone();
        match Text::read(&texts.bytes[span]) {
            Some(text @ Text::Absent(_)) => Ok(text),
            Some(whole @ Text::Present { salt, text }) if commitment(&salt, text) == expected => {
                Ok(whole)
            }
            _ => Err(Error::damaged(format!("text {slot} is not the one that was recorded"))
                .within(format_args!("event {}", self.first + position as u64))),
        }
    }

    /// Checks each text against its commitment, and gives those that are absent. It keeps none.
    pub fn check_texts(&self) -> Vec<Result<(Seq, usize, Absence)>> {
        let Some(texts) = self.unpack_texts() else { return vec![Err(self.packed_shut())] };
        let slots = |position| (0..self.parts(position).0.len()).map(move |slot| (position, slot));
        let absence = |(position, slot)| {
            let seq = Seq(self.first + position as u64);
            let text = self.text(&texts, position, slot);
            text.map(|text| Some((seq, slot, text.content().err()?))).transpose()
        };
        (0..self.places.len()).flat_map(slots).filter_map(absence).collect()
    }
}
