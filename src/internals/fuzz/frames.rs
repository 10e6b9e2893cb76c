//! Frames. No fuzzer guesses a checksum or a zstd stream, so it also gets each of them made for it.

use std::sync::Arc;

use super::fixtures::fixture;
use crate::ledger::{Frame, SegmentIndex, frames_in};
use crate::store::{Stored, keys};

pub fn seeds() -> Vec<Vec<u8>> {
    let journal = fixture("ledger/journal/00000000000000000000.seg");
    let forms = |frame: Frame| {
        let bytes = frame.bytes();
        let count = frame.events().count() as u8;
        let packed = u32::from_le_bytes(std::array::from_fn(|i| bytes[20 + i])) as usize;
        let sections = bytes[64..bytes.len() - 32].split_at(packed);
        let [entries, texts] =
            [sections.0, sections.1].map(|packed| zstd::decode_all(packed).unwrap_or_default());
        let split = (entries.len() as u16).to_le_bytes();
        [bytes.to_vec(), [&[count][..], &split, &entries, &texts].concat()]
    };
    frames_in(&journal).flat_map(forms).filter(|seed| seed.len() < 8 << 10).collect()
}

/// A frame of the events from 0 on, around whatever these sections hold.
pub fn around(count: usize, entries: &[u8], texts: &[u8]) -> Vec<u8> {
    let [packed_entries, packed_texts] =
        [entries, texts].map(|raw| zstd::bulk::compress(raw, -5).expect("it packs"));
    let numbers = [count, entries.len(), packed_entries.len(), texts.len(), packed_texts.len()];
    let numbers = numbers.map(|number| (number as u32).to_le_bytes());
    sealed(
        [
            &b"GLF1"[..],
            &[0; 8],
            numbers.as_flattened(),
            &[0; 32],
            &packed_entries,
            &packed_texts,
            &[0; 32],
        ]
        .concat(),
    )
}

fn sealed(mut frame: Vec<u8>) -> Vec<u8> {
    let at = frame.len().saturating_sub(16);
    let (checked, checksum) = frame.split_at_mut(at);
    let len = checksum.len();
    checksum.copy_from_slice(&blake3::hash(checked).as_bytes()[..len]);
    frame
}

pub fn run(bytes: &[u8]) {
    let mut forms = vec![bytes.to_vec(), sealed(bytes.to_vec())];
    if let [count, low, high, rest @ ..] = bytes {
        let (entries, texts) =
            rest.split_at(rest.len().min(u16::from_le_bytes([*low, *high]).into()));
        forms.push(around(usize::from(*count), entries, texts));
    }
    for frame in forms.iter().flat_map(|form| frames_in(form)).map(Arc::new) {
        SegmentIndex::default().add_frame(&frame, 0, keys::of_body);
        let is_whole = frame.check_texts().iter().all(Result::is_ok);
        assert!(!is_whole || frame.entries().all(|entry| entry.texts().is_ok()));
        frame.entries().for_each(|entry| drop(Stored::decode(entry)));
    }
}
