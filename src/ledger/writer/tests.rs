use std::path::Path;

use super::*;
use crate::ledger::NewText;
use crate::ledger::proof::KeyUse;

/// Each event's body is its one key.
fn key_of(body: &[u8], keys: &mut Vec<Key>) {
    keys.push(Key(u64::from_le_bytes(body.try_into().unwrap())));
}

fn new_ledger(dir: &Path) -> (Layout, SigningKey, Writer) {
    let layout = Layout::new(dir.join("ledger"));
    let keyring = Keyring::at(dir.join("keys"));
    let key = SigningKey::generate("test.invalid", KeyUse::Log).unwrap();
    Writer::create(&layout, &keyring, &key).unwrap();
    let writer = Writer::open(&layout, &keyring, key_of, 1, Pace::Foreground).unwrap();
    (layout, key, writer)
}

fn append(writer: &mut Writer, number: u64, text: &str) {
    let mut unit = writer.unit();
    let describe = |body: &mut Vec<u8>, keys: &mut Vec<Key>| {
        body.extend(number.to_le_bytes());
        keys.push(Key(number));
    };
    unit.push([NewText::Fresh(text)].into_iter(), describe).unwrap();
    writer.append(&unit).unwrap();
}

#[test]
fn frames_that_other_threads_pack_are_found_at_once_and_form_one_chain() {
    let dir = tempfile::tempdir().unwrap();
    let (layout, key, mut writer) = new_ledger(dir.path());

    let mut end = 0;
    for more in [1, 2, 3, 9] {
        for number in end..end + more {
            // Two of these fill a frame.
            append(&mut writer, number, &number.to_string().repeat(300_000));
        }
        end += more;
        // The last may be in the open frame, and the one before in a frame that is being packed.
        for number in end.saturating_sub(2)..end {
            let pick =
                |entry: Entry| Ok((entry.body() == number.to_le_bytes()).then(|| entry.seq()));
            assert_eq!(writer.last_near(Key(number), pick).unwrap(), Some(Seq(number)));
        }
    }
    writer.close().unwrap();

    let reader = Reader::open(&layout, key_of, Some(&key)).unwrap();
    let entries: Vec<Entry> = reader.entries(0..reader.end()).collect::<Result<_>>().unwrap();
    assert_eq!(entries.len() as u64, end);
    assert!(entries.windows(2).all(|pair| pair[0].hash() == pair[1].previous_hash()));
}

#[test]
fn a_reader_gives_the_same_proofs_after_index_files_are_removed_or_mixed_up() {
    let dir = tempfile::tempdir().unwrap();
    let (layout, _, mut writer) = new_ledger(dir.path());
    for number in 0..4 * SEGMENT_EVENTS {
        append(&mut writer, number, "text");
        if number % 100 == 99 {
            writer.commit().unwrap();
        }
    }
    writer.close().unwrap();
    let proofs = |reader: &Reader| {
        let seqs = (0..reader.end()).step_by(250);
        Vec::from_iter(seqs.map(|seq| reader.prove(Seq(seq)).unwrap().path))
    };
    let expected = proofs(&Reader::open(&layout, key_of, None).unwrap());

    let reader = Reader::open(&layout, key_of, None).unwrap();
    // This loads every index, but not its subtrees.
    assert_eq!(reader.entries(0..reader.end()).count() as u64, 4 * SEGMENT_EVENTS);
    std::fs::rename(layout.index(SEGMENT_EVENTS), layout.index(0)).unwrap();
    assert_eq!(proofs(&reader), expected);
}
