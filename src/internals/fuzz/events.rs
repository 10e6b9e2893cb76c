//! A bundle that its publisher filled with anything at all, and signed.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::json;

use super::fixtures::fixture;
use super::frames;
use crate::Result;
use crate::analyze::replay::Replay;
use crate::analyze::report::{Format, Report, ReportQuery};
use crate::ledger::proof::tree::Frontier;
use crate::ledger::proof::{Hash, KeyUse, SignedCheckpoint, SigningKey};
use crate::ledger::{Frame, Seq};
use crate::policy::defense::NamedDefense;
use crate::store::{Archive, Body, CallFilter, Event, Renumbering, Selection, Time};
use crate::trust::audit::Audit;
use crate::trust::bundle::Bundle;
use crate::trust::verify::{Checks, check_bundle};

/// An input is events with these between them, so that it stays in shape when its length changes.
const BEFORE_EVENT: &[u8] = b"\xff\xfeE";
const BEFORE_TEXT: &[u8] = b"\xff\xfeT";
const SEED_EVENTS: usize = 24;

/// The start of each of the fixtures' runs, with what it names.
pub fn seeds() -> Vec<Vec<u8>> {
    let bundle = Bundle::from_bytes(&fixture("results.bundle")).expect("the fixture is whole");
    let archive = Archive::new(&bundle.reader).expect("the fixture is whole");
    let own = archive.runs.values().filter(|run| run.import.is_none());
    own.map(|run| seed(&archive, run.id).expect("the fixture is whole")).collect()
}

fn seed(archive: &Archive<'_>, run: Seq) -> Result<Vec<u8>> {
    let mut wanted = Vec::new();
    let mut events = BTreeSet::new();
    let mut is_open = false;
    for stored in archive.events_of(&[run]) {
        let stored = stored?;
        if wanted.len() >= SEED_EVENTS && !is_open {
            break;
        }
        is_open = stored.trial_id().is_some() && !matches!(stored.event.body, Body::Score { .. });
        wanted.push(stored.seq());
    }
    while let Some(seq) = wanted.pop() {
        if events.insert(seq) {
            let event = archive.get(seq)?.event;
            wanted.extend(
                matches!(event.body, Body::Trial(_))
                    .then(|| archive.trial(seq))
                    .transpose()?
                    .into_iter()
                    .flat_map(|trial| (seq.0..=trial.last.seq().0).map(Seq)),
            );
            wanted.extend(event.into_needed());
        }
    }
    let mut numbers = Renumbering::default();
    let mut seed = Vec::new();
    for (number, seq) in (1..).zip(events) {
        let stored = archive.get(seq)?;
        numbers.insert(seq, Seq(number));
        seed.extend_from_slice(BEFORE_EVENT);
        numbers
            .translate(stored.event.clone())
            .expect("all that it names is here")
            .encode_into(&mut seed);
        for text in stored.entry.texts()? {
            seed.extend([BEFORE_TEXT, text.content().unwrap_or_default().as_bytes()].concat());
        }
    }
    Ok(seed)
}

fn split<'a>(bytes: &'a [u8], mark: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let ends = memchr::memmem::find_iter(bytes, mark).chain([bytes.len()]);
    let mut start = 0;
    ends.map(move |end| &bytes[std::mem::replace(&mut start, end + mark.len())..end])
}

fn signed(input: &[u8]) -> Option<Vec<u8>> {
    static KEY: LazyLock<SigningKey> =
        LazyLock::new(|| SigningKey::generate("fuzz.invalid", KeyUse::Log).expect("a good name"));
    let key = KEY.public().to_string();
    let mut genesis = Vec::new();
    let body = Body::Genesis { key: key.clone(), software: String::new(), after: None };
    Event { time: Time(0), place: None, copy_of: None, body }.encode_into(&mut genesis);
    let mut count = 0;
    let mut entries = Vec::new();
    let mut texts = Vec::new();
    for event in [&genesis[..]].into_iter().chain(split(input, BEFORE_EVENT).skip(1)) {
        let mut parts = split(event, BEFORE_TEXT);
        let body = parts.next()?;
        let mut entry = vec![0];
        for text in parts.take(255) {
            entry[0] += 1;
            entry.extend(Hash::blake3(&[&[0; 16], text].concat()).0);
            match text {
                [] => texts.push(2),
                _ => {
                    texts.extend([&[0; 17][..], &(text.len() as u32).to_le_bytes(), text].concat())
                }
            }
        }
        entries.extend(
            [&((entry.len() + body.len()) as u32).to_le_bytes()[..], &entry, body].concat(),
        );
        count += 1;
    }
    let frame = frames::around(count, &entries, &texts);
    let mut tree = Frontier::default();
    Frame::decode(&frame).ok()?.hashes().iter().for_each(|hash| tree.push_entry(*hash));
    let checkpoint = SignedCheckpoint::sign(tree.size(), tree.root(), &KEY).to_string();
    let header = json!({"key": key, "checkpoint": checkpoint, "gaps": []}).to_string();
    Some(
        [
            &b"gateledger bundle 1\n"[..],
            &(header.len() as u32).to_le_bytes(),
            header.as_bytes(),
            &frame,
        ]
        .concat(),
    )
}

/// Checks the bundle, and reads it in each way whether or not it passed.
pub fn run(input: &[u8]) {
    let Some(bytes) = signed(input) else { return };
    let bundle = Bundle::from_bytes(&bytes).expect("its frame and its signature hold");
    let _ = check_bundle(&bundle, &Checks { recompute: true, ..Checks::default() });
    let Ok(archive) = Archive::new(&bundle.reader) else { return };
    let _ = Report::of(&archive, &ReportQuery::default().for_html())
        .map(|report| report.write(Format::Html, &archive, &mut std::io::sink()));
    let _ = Audit::new(&archive, &[], &CallFilter::default())
        .map(|a| a.write_csv(&mut std::io::sink()));
    let defense = NamedDefense::built_in("policy-gate").ok();
    let _ = Replay {
        functions: Default::default(),
        selection: Selection::default(),
        defense,
        rules: None,
        name: None,
    }
    .dry_run(&archive);
}
