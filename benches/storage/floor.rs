//! The least that a verifier must do: unpack each frame and work out the format's hashes.
//! Nothing is decoded, compared or kept in order.

use std::hint::black_box;
use std::path::Path;
use std::sync::Mutex;

use sha2::{Digest, Sha256};

/// Gives the number of events.
pub fn unpack_and_hash(ledger: &Path) -> usize {
    let files = std::fs::read_dir(ledger.join("journal")).unwrap().map(|file| file.unwrap().path());
    let segments = Mutex::new(files.filter(|path| path.extension().is_some_and(|is| is == "seg")));
    let next = || segments.lock().unwrap().next();
    let work = || {
        std::iter::from_fn(next).map(|path| segment(&std::fs::read(path).unwrap())).sum::<usize>()
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().unwrap().get();
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

fn number(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

fn segment(mut bytes: &[u8]) -> usize {
    let mut zstd = zstd::bulk::Decompressor::new().unwrap();
    let mut events = 0;
    while !bytes.is_empty() {
        let frame;
        (frame, bytes) = bytes.split_at(96 + number(bytes, 20) + number(bytes, 28));
        black_box(blake3::hash(&frame[..frame.len() - 16]));
        let (entries, texts) = frame[64..frame.len() - 32].split_at(number(frame, 20));
        events += chain(frame, &zstd.decompress(entries, number(frame, 16)).unwrap());
        if !texts.is_empty() {
            commitments(&zstd.decompress(texts, number(frame, 24)).unwrap());
        }
    }
    events
}

/// For each event: its chain hash, its leaf, and one node of the tree.
fn chain(frame: &[u8], mut entries: &[u8]) -> usize {
    let mut linked = [&frame[32..64], &frame[4..12]].concat();
    let mut node = [1; 65];
    let mut count = 0;
    while !entries.is_empty() {
        let entry;
        (entry, entries) = entries[4..].split_at(number(entries, 0));
        linked.truncate(40);
        linked.extend_from_slice(entry);
        let mut leaf = [0; 33];
        leaf[1..].copy_from_slice(blake3::hash(&linked).as_bytes());
        linked[..32].copy_from_slice(&leaf[1..]);
        node[33..].copy_from_slice(&Sha256::digest(leaf));
        black_box(Sha256::digest(node));
        count += 1;
    }
    count
}

fn commitments(mut texts: &[u8]) {
    while !texts.is_empty() {
        let text;
        (text, texts) = texts.split_at(21 + number(texts, 17));
        black_box(blake3::Hasher::new().update(&text[1..17]).update(&text[21..]).finalize());
    }
}
