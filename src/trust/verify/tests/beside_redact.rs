//! A reader that was opened before a redaction and goes on after it.

use super::*;
use crate::ledger::Key;

/// Small frames with texts that do not compress, so that erasing them regroups the blocks.
fn fixture_of_small_frames() -> Fixture {
    let fixture = Fixture::with_imports(&[]);
    fixture.write(|recorder| {
        let mut noise = blake3::Hasher::new().finalize_xof();
        for number in 0..1500 {
            let mut bytes = [0; 600];
            noise.fill(&mut bytes);
            let body = match number % 47 {
                0 => Body::SetAside { name: number.to_string() },
                _ => Body::Repair { actions: Vec::new() },
            };
            recorder
                .record_alone(body, &[&format!("group-{} {}", number % 3, hex::encode(bytes))])?;
            if number % 5 == 0 {
                recorder.writer.commit()?;
            }
        }
        Ok(())
    });
    assert!(fixture.segments().len() >= 3);
    fixture
}

fn names_near(reader: &Reader, key: Key) -> Vec<String> {
    let name = |stored: Result<crate::store::Stored>| match stored.unwrap().event.body {
        Body::SetAside { name } => Some(name),
        _ => None,
    };
    Archive::without_runs(reader).near(&[key]).filter_map(name).collect()
}

fn hashes(reader: &Reader) -> Vec<Hash> {
    reader.entries(0..reader.end()).map(|entry| entry.unwrap().hash()).collect()
}

#[test]
fn it_finds_the_same_events_by_number_and_by_key() {
    let fixture = fixture_of_small_frames();
    let names = names_near(&fixture.reader(), keys::SET_ASIDE);
    let all = hashes(&fixture.reader());
    assert_eq!(names.len(), 32);

    let key = fixture.keyring.require(fixture.reader().key()).unwrap();
    let readers =
        [None, Some(&key)].map(|key| Reader::open(&fixture.layout, keys::of_body, key).unwrap());
    for reader in &readers {
        // This loads every index, as any command does at its start.
        Archive::new(reader).unwrap();
    }
    for group in ["group-0", "group-1"] {
        let filter = TextFilter { strings: vec![group.into()], before: None };
        fixture.write(|recorder| crate::trust::redact::redact(recorder, &filter, "test"));
        for reader in &readers {
            assert_eq!(names_near(reader, keys::SET_ASIDE), names);
            assert_eq!(hashes(reader), all);
            reader.prove(Seq(700)).unwrap();
        }
    }
}

#[test]
fn a_moved_frame_that_is_damaged_is_still_damage() {
    let fixture = fixture_of_small_frames();
    let reader = fixture.reader();
    Archive::new(&reader).unwrap();
    let filter = TextFilter { strings: vec!["group-0".into()], before: None };
    fixture.write(|recorder| crate::trust::redact::redact(recorder, &filter, "test"));
    let path = &fixture.segments()[1];
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();

    let error = reader.entries(0..reader.end()).find_map(Result::err).unwrap();
    assert_eq!(error.kind(), crate::ErrorKind::Damaged);
}
