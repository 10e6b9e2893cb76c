//! Ledgers that a later version of gateledger has written to.

use std::collections::BTreeMap;

use super::*;
use crate::ErrorKind;
use crate::ledger::{Key, Writer};
use crate::store::{Document, DocumentKind, Event, Time};
use crate::support::codec::encode;
use crate::support::task::Pace;
use crate::support::word::Word;

fn body_of(body: Body) -> Vec<u8> {
    let mut bytes = Vec::new();
    Event { time: Time(0), place: None, copy_of: None, body }.encode_into(&mut bytes);
    bytes
}

/// The version, the time, no place and no original; then the kind and its fields.
fn later_kind() -> Vec<u8> {
    encode(&(1_u8, Time(0), None::<u64>, None::<u64>, 200_u32, "a field"))
}

fn later_word() -> Vec<u8> {
    let document = Document { kind: DocumentKind::ALL[0], name: "n".into(), hash: Hash::default() };
    let mut bytes = body_of(Body::Document(document));
    bytes[5] = DocumentKind::ALL.len() as u8;
    bytes
}

/// How the later version indexes: it knows its own events.
fn later_indexer(body: &[u8], found: &mut Vec<Key>) {
    keys::of_body(body, found);
    for key in found.iter_mut().filter(|key| **key == Key::UNKNOWN) {
        *key = Key(7);
    }
}

/// Appends `body` as the later version would, and then so many ordinary events. Gives its number.
fn append_as_later_version(fixture: &Fixture, body: &[u8], followers: usize) -> Seq {
    let vocabulary = Event::vocabulary() + 1;
    let mut writer = Writer::open(
        &fixture.layout,
        &fixture.keyring,
        later_indexer,
        vocabulary,
        Pace::Foreground,
    )
    .unwrap();
    let seq = writer.unit().next_seq();
    let ordinary = body_of(Body::Repair { actions: Vec::new() });
    let bodies = std::iter::once(body).chain(std::iter::repeat_n(&ordinary[..], followers));
    for (number, body) in bodies.enumerate() {
        let mut unit = writer.unit();
        let describe = |out: &mut Vec<u8>, keys: &mut Vec<Key>| {
            out.extend(body);
            later_indexer(body, keys);
        };
        unit.push(std::iter::empty(), describe).unwrap();
        writer.append(&unit).unwrap();
        if number % 100 == 0 {
            writer.commit().unwrap();
        }
    }
    writer.close().unwrap();
    seq
}

fn files(fixture: &Fixture) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = walkdir::WalkDir::new(&fixture.layout.dir).into_iter();
    let paths = paths.map(|entry| entry.unwrap().into_path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

#[track_caller]
fn assert_upgrade<T>(result: Result<T>, seq: Seq) {
    let error = result.map(drop).unwrap_err();
    assert_eq!((error.kind(), error.hint()), (ErrorKind::Input, Some("upgrade gateledger")));
    assert_has(&error.to_string(), &format!("event {seq}: "));
}

#[track_caller]
fn assert_no_write_and_no_repair(fixture: &Fixture, seq: Seq) {
    let before = files(fixture);
    assert_upgrade(OwnRecorder::with(&fixture.layout, &fixture.keyring, |_| Ok(())), seq);
    assert_upgrade(crate::trust::repair::repair(&fixture.layout, &fixture.keyring), seq);
    assert!(files(fixture) == before, "a file was changed");
}

#[test]
fn a_later_kind_or_word_anywhere_asks_for_an_upgrade() {
    for body in [later_kind(), later_word()] {
        // The event is the last, or lies some segments back.
        for followers in [0, 2000] {
            let fixture = Fixture::with_imports(&[2]);
            let seq = append_as_later_version(&fixture, &body, followers);
            assert_eq!(fixture.segments().len() > 2, followers > 0);

            assert_upgrade(Archive::new(&fixture.reader()), seq);
            assert_upgrade(verify(&fixture.layout.dir, &Checks::default()), seq);
            let bundle = bundle_without(&fixture, 0..0);
            assert_upgrade(verify(&bundle, &Checks::default()), seq);
            assert_upgrade(Archive::new(&Bundle::open(&bundle).unwrap().reader), seq);
            assert_no_write_and_no_repair(&fixture, seq);
        }
    }
}

#[test]
fn a_writer_finds_it_whatever_became_of_the_mark() {
    let fixture = Fixture::of_segments();
    let path = fixture.layout.dir.join("vocabulary");
    let earlier = fs::read_to_string(&path).unwrap();
    let seq = append_as_later_version(&fixture, &later_kind(), 2000);
    let lowered = fs::read_to_string(&path).unwrap().replacen(
        &(Event::vocabulary() + 1).to_string(),
        &Event::vocabulary().to_string(),
        1,
    );
    for mark in [earlier, lowered, "junk".into()] {
        fs::write(&path, mark).unwrap();
        assert_upgrade(Archive::new(&fixture.reader()), seq);
        assert_no_write_and_no_repair(&fixture, seq);
    }
    fs::remove_file(path).unwrap();
    assert_no_write_and_no_repair(&fixture, seq);
}

#[test]
fn a_damaged_ledger_of_a_later_version_is_not_repaired() {
    let fixture = Fixture::with_imports(&[2]);
    let seq = append_as_later_version(&fixture, &later_kind(), 0);
    fs::remove_dir_all(fixture.layout.journal()).unwrap();
    fs::remove_file(fixture.layout.checkpoint()).unwrap();
    let before = files(&fixture);
    assert_upgrade(crate::trust::repair::repair(&fixture.layout, &fixture.keyring), seq);
    assert!(files(&fixture) == before, "a file was changed");
}

#[test]
fn a_later_version_that_wrote_nothing_new_leaves_a_ledger_that_goes_on() {
    let fixture = Fixture::with_imports(&[2]);
    append_as_later_version(&fixture, &body_of(Body::Repair { actions: Vec::new() }), 2000);
    assert_eq!(fixture.trials().len(), 2);
    fixture.write(|_| Ok(()));
    assert_eq!(fixture.problems(), "");
    let mark = fs::read_to_string(fixture.layout.dir.join("vocabulary")).unwrap();
    assert!(mark.starts_with(&format!("{} ", Event::vocabulary())), "{mark}");
}

#[test]
fn a_later_kind_that_the_key_did_not_sign_is_damage() {
    let fixture = Fixture::with_imports(&[2]);
    append_as_later_version(&fixture, &later_kind(), 0);
    let other = Fixture::with_imports(&[]).layout.read_identity().unwrap();
    let options = Checks { key: Some(other), ..Checks::default() };
    for path in [fixture.layout.dir.clone(), bundle_without(&fixture, 0..0)] {
        assert_has(&verify(&path, &options).unwrap().findings.problems[0], "no signature");
    }

    // Two histories from one start, and the later kind under the checkpoint of the other.
    let fixture = Fixture::with_imports(&[2]);
    let start = files(&fixture);
    fixture.write(|recorder| recorder.record_alone(Body::Repair { actions: Vec::new() }, &[]));
    let signed = fs::read(fixture.layout.checkpoint()).unwrap();
    fs::remove_dir_all(&fixture.layout.dir).unwrap();
    for (path, bytes) in start {
        match bytes {
            Some(bytes) => fs::write(path, bytes).unwrap(),
            None => fs::create_dir(path).unwrap(),
        }
    }
    append_as_later_version(&fixture, &later_kind(), 0);
    fs::write(fixture.layout.checkpoint(), signed).unwrap();
    assert_has(&fixture.problems(), "are not those that it signs");
    let written = OwnRecorder::with(&fixture.layout, &fixture.keyring, |_| Ok(()));
    assert_eq!(written.unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn a_signed_event_that_no_version_writes_is_damage() {
    let fixture = Fixture::with_imports(&[2]);
    let cut_short = body_of(Body::SetAside { name: "name".into() });
    append_as_later_version(&fixture, &cut_short[..cut_short.len() - 1], 0);
    assert_has(&fixture.problems(), "it is no event that this version of gateledger knows");
}
