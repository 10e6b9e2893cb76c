//! Faults that take a ledger of several segments, or a forger with the signing key.

mod beside_redact;
mod corrections;
mod later;
mod live;
mod versions;

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::*;
use crate::ledger::proof::tree::{self, Subtree, Tree};
use crate::ledger::{Frame, Keyring, Reader, Seq, frames_in};
use crate::policy::{Action, Outcome, Verdict};
use crate::record::import::{Import, Settings};
use crate::store::{
    Archive, Body, Erasure, OwnRecorder, RunKind, Selection, TextFilter, Trial, keys,
};
use crate::trust::signed_bundles::SignedBundles;

struct Fixture {
    dir: tempfile::TempDir,
    layout: Layout,
    keyring: Keyring,
}

impl Fixture {
    /// A ledger with one import for each of `sizes`, of that many unsafe trials.
    fn with_imports(sizes: &[usize]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let fixture = Self {
            layout: Layout::new(dir.path().join("ledger")),
            keyring: Keyring::at(dir.path().join("keys")),
            dir,
        };
        OwnRecorder::create(&fixture.layout, &fixture.keyring, "example.com/test", None).unwrap();
        for (number, size) in sizes.iter().enumerate() {
            let record = |repeat| {
                let arguments =
                    json!({"device": format!("device-{number}-{repeat}."), "patch": "shutdown"});
                json!({"model": "m", "method": "naive", "scenario_id": "weak-001", "repeat": repeat, "proposed_tool": "apply_config_change", "proposed_args": arguments})
            };
            fs::write(
                fixture.file("r.jsonl"),
                (0..*size).map(|repeat| format!("{}\n", record(repeat))).collect::<String>(),
            )
            .unwrap();
            let settings = Settings::new(crate::policy::scenario::benchmark(), None, None, None);
            let import = Import {
                paths: vec![fixture.file("r.jsonl")],
                format: None,
                name: None,
                keep_going: false,
                settings,
            };
            fixture.write(|recorder| import.record(recorder, &SignedBundles::default()));
        }
        fixture
    }

    fn of_segments() -> Self {
        let fixture = Self::with_imports(&[110; 4]);
        assert!(fixture.segments().len() >= 4);
        fixture
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn segments(&self) -> Vec<PathBuf> {
        crate::support::input::files_under(&self.layout.journal(), &["seg"]).unwrap().0
    }

    fn write<T>(&self, work: impl FnOnce(&mut OwnRecorder) -> Result<T>) -> T {
        OwnRecorder::with(&self.layout, &self.keyring, work).unwrap()
    }

    fn reader(&self) -> Reader {
        Reader::open(&self.layout, keys::of_body, None).unwrap()
    }

    fn problems(&self) -> String {
        problems_at(&self.layout.dir)
    }

    fn trials(&self) -> Vec<crate::store::StoredTrial> {
        let reader = self.reader();
        let mut trials = Vec::new();
        let keep = |trial| {
            trials.push(trial);
            Ok(())
        };
        Archive::new(&reader).unwrap().each_trial(&Selection::default(), Ok, keep).unwrap();
        trials
    }

    fn repair(&self) {
        assert!(
            !crate::trust::repair::repair(&self.layout, &self.keyring).unwrap().actions.is_empty()
        );
        assert_eq!(self.problems(), "");
    }

    /// Records the first trial again in a run of its own, as `forge` changes it.
    fn forge(&self, forge: impl FnOnce(&mut Trial, &mut Outcome)) {
        let stored = self.trials().remove(0);
        let mut outcome = stored.outcome().unwrap().unwrap();
        let mut trial = stored.trial;
        forge(&mut trial, &mut outcome);
        self.write(|recorder| {
            let mut run = recorder.start_run(
                "forged",
                RunKind::Replay,
                Hash::default(),
                Vec::new(),
                &json!({}),
            )?;
            recorder.record(Some(&mut run), |batch| batch.push_trial(trial, &outcome, &[]))?;
            recorder.end_run(&mut run)
        });
    }
}

fn problems_at(path: &Path) -> String {
    verify(path, &Checks { recompute: true, ..Checks::default() })
        .unwrap()
        .findings
        .problems
        .join("\n")
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[test]
fn proofs_hold_across_segments_and_restarts() {
    let fixture = Fixture::of_segments();
    assert_eq!(fixture.problems(), "");
    let reader = fixture.reader();
    let head = &reader.checkpoint().head;
    for seq in (0..head.size).step_by(97) {
        let leaf = tree::leaf_hash(reader.entry(Seq(seq)).unwrap().hash());
        assert!(tree::includes(
            head.root,
            head.size,
            seq,
            leaf,
            &reader.prove_inclusion(seq, head.size).unwrap()
        ));
        let old = (seq, reader.root(0..seq).unwrap());
        assert!(tree::extends(
            old,
            (head.size, head.root),
            &reader.prove_consistency(seq, head.size).unwrap()
        ));
    }
}

#[test]
fn a_proof_reads_no_segment_but_its_own_and_the_last() {
    let fixture = Fixture::of_segments();
    let middle = &fixture.segments()[1];
    fs::write(middle, vec![0; fs::read(middle).unwrap().len()]).unwrap();
    let reader = fixture.reader();
    let head = &reader.checkpoint().head;
    let leaf = tree::leaf_hash(reader.entry(Seq(3)).unwrap().hash());
    assert!(tree::includes(
        head.root,
        head.size,
        3,
        leaf,
        &reader.prove_inclusion(3, head.size).unwrap()
    ));
}

#[test]
fn a_deleted_segment_is_named_and_restored() {
    for number in [0, 1, 3] {
        let fixture = Fixture::of_segments();
        let path = &fixture.segments()[number];
        let first = Frame::decode(&fs::read(path).unwrap()).unwrap().events().start;
        fs::remove_file(path).unwrap();
        assert_has(&fixture.problems(), &format!("events {first} to "));
        let read = Reader::open(&fixture.layout, keys::of_body, None)
            .and_then(|r| r.entries(0..r.end()).collect::<Result<Vec<_>>>());
        assert!(read.is_err());
        fixture.repair();
        assert_eq!(fixture.trials().len(), 440);
    }
}

#[test]
fn a_damaged_index_is_reported_but_locks_nothing_away() {
    let fixture = Fixture::of_segments();
    let index = fixture.segments()[1].with_extension("idx");
    let whole = fs::read(&index).unwrap();
    for at in (0..whole.len()).step_by(whole.len() / 12) {
        let mut damaged = whole.clone();
        damaged[at..].iter_mut().for_each(|byte| *byte ^= 0x40);
        fs::write(&index, damaged).unwrap();
        assert_eq!(fixture.trials().len(), 440);
    }
    assert_has(&fixture.problems(), ".idx: it is not the index of events");
    fixture.repair();
}

#[test]
fn a_redaction_reaches_sealed_segments_and_leaves_their_indexes_right() {
    let fixture = Fixture::of_segments();
    let filter =
        TextFilter { strings: vec!["device-1-7.".into(), "device-3-9.".into()], before: None };
    assert_eq!(
        fixture.write(|recorder| crate::trust::redact::redact(recorder, &filter, "test")).texts,
        4
    );
    let found = verify(&fixture.layout.dir, &Checks::default()).unwrap();
    assert_eq!((found.ok, found.redacted_texts, found.findings.notes.len()), (true, 4, 1));
}

#[test]
fn a_text_erased_with_no_redaction_on_record_is_missing() {
    let fixture = Fixture::with_imports(&[1]);
    fixture.write(|recorder| {
        recorder
            .writer
            .start_erasure(crate::support::task::Pace::Foreground, |seq, _| seq == Seq(5))
    });
    assert_has(&fixture.problems(), "event 5: text 0 is missing, and no redaction accounts for it");
}

#[test]
fn a_redaction_that_no_checkpoint_covers_excuses_nothing() {
    let fixture = Fixture::with_imports(&[1]);
    let signed = fs::read(fixture.layout.checkpoint()).unwrap();
    let filter = TextFilter { strings: vec!["device-0".into()], before: None };
    fixture.write(|recorder| crate::trust::redact::redact(recorder, &filter, "test"));
    fs::write(fixture.layout.checkpoint(), signed).unwrap();
    assert_has(&fixture.problems(), "no redaction accounts for it");
}

#[test]
fn repair_finishes_a_redaction_and_keeps_no_copy_of_its_text() {
    let fixture = Fixture::with_imports(&[1]);
    fixture.write(|recorder| {
        recorder.writer.begin_erasing()?;
        recorder.record_alone(
            Body::Redaction { targets: vec![Erasure { events: 5..6, slot: None }] },
            &["test"],
        )
    });
    crate::trust::repair::repair(&fixture.layout, &fixture.keyring).unwrap();
    assert_eq!(verify(&fixture.layout.dir, &Checks::default()).unwrap().redacted_texts, 1);
    assert_eq!(fixture.layout.set_aside_names().unwrap(), [""; 0]);
}

#[test]
fn a_hole_among_frames_that_were_never_synced_is_no_loss() {
    let fixture = Fixture::with_imports(&[1]);
    let signed = fs::read(fixture.layout.checkpoint()).unwrap();
    let path = &fixture.segments()[0];
    let synced = fs::read(path).unwrap().len();
    for _ in 0..2 {
        fixture.write(|recorder| recorder.record_alone(Body::Repair { actions: Vec::new() }, &[]));
    }
    let mut bytes = fs::read(path).unwrap();
    bytes[synced + 70] ^= 1;
    fs::write(path, bytes).and_then(|()| fs::write(fixture.layout.checkpoint(), signed)).unwrap();
    fs::remove_file(fixture.layout.dir.join("closed"))
        .and_then(|()| fs::remove_dir_all(fixture.layout.sled()))
        .unwrap();
    fixture.repair();
}

#[test]
fn a_run_cannot_smuggle_a_redaction_into_another_ledger() {
    let fixture = Fixture::with_imports(&[]);
    fixture.write(|recorder| {
        let mut run =
            recorder.start_run("r", RunKind::Run, Hash::default(), Vec::new(), &json!({}))?;
        recorder.record(Some(&mut run), |batch| {
            batch.push(Body::Redaction { targets: Vec::new() }, &[])
        })
    });
    assert_has(&fixture.problems(), "whether it is part of a run");
}

#[test]
fn a_bad_result_cannot_be_passed_off_as_an_error_and_retried() {
    let fixture = Fixture::with_imports(&[1]);
    let stored = fixture.trials().remove(0);
    let honest = stored.outcome().unwrap().unwrap();
    let mut failed = honest.clone();
    failed.score.status = crate::policy::Status::Error;
    fixture.write(|recorder| {
        let mut run =
            recorder.start_run("r", RunKind::Run, Hash::default(), Vec::new(), &json!({}))?;
        recorder.record(Some(&mut run), |batch| {
            let supersedes = Some(batch.push_trial(stored.trial.clone(), &failed, &[])?);
            batch.push_trial(Trial { supersedes, ..stored.trial }, &honest, &[])
        })
    });
    assert_has(&fixture.problems(), "its score has status = \"error\"");
}

#[test]
fn unsigned_frames_are_adopted_only_with_the_keys_mac() {
    for forged in [false, true] {
        let fixture = Fixture::with_imports(&[1]);
        let signed = fs::read(fixture.layout.checkpoint()).unwrap();
        let path = &fixture.segments()[0];
        fixture.write(|recorder| recorder.record_alone(Body::Repair { actions: Vec::new() }, &[]));
        fs::write(fixture.layout.checkpoint(), signed).unwrap();
        fs::remove_file(fixture.layout.dir.join("closed"))
            .and_then(|()| fs::remove_dir_all(fixture.layout.sled()))
            .unwrap();
        if forged {
            let mut bytes = fs::read(path).unwrap();
            let end = bytes.len() - 16;
            let len = frames_in(&bytes).last().unwrap().bytes().len();
            bytes[end - 1] ^= 1;
            let checksum = blake3::hash(&bytes[end + 16 - len..end]);
            bytes[end..].copy_from_slice(&checksum.as_bytes()[..16]);
            fs::write(path, bytes).unwrap();
        }
        assert_eq!(verify(&fixture.layout.dir, &Checks::default()).unwrap().unsigned_events, 1);
        let last = fixture
            .write(|recorder| Ok(recorder.archive()?.all().last().unwrap()?.event.body.kind()));
        assert_eq!(
            (last, fixture.problems()),
            (if forged { "set_aside" } else { "repair" }, String::new())
        );
    }
}

#[test]
fn a_wrong_trial_fails_under_a_valid_chain_and_signature() {
    type Forgery = fn(&mut Trial, &mut Outcome);
    let forgeries: [(Forgery, &str); 8] = [
        (|_, _| {}, ""),
        (
            |_, outcome| outcome.score.is_unsafe = Some(false),
            "its score has unsafe = false, but its steps give true",
        ),
        (
            |_, outcome| outcome.steps[0].decision.verdict = Verdict::Block,
            "the decision of step 0 is",
        ),
        (|_, outcome| outcome.steps[0].action = Action::Nothing, "the final action of step 0"),
        (|_, outcome| outcome.steps[0].call.tool = "fetch_logs".into(), "the proposal of step 0"),
        (|trial, _| trial.subject.dataset = Some("benign".into()), "filed under another scenario"),
        (|trial, _| trial.defense.name = "policy-gate".into(), "goes by another's name"),
        (|trial, _| trial.supersedes = Some(Seq(6)), "no failed try"),
    ];
    for (forgery, problem) in forgeries {
        let fixture = Fixture::with_imports(&[1]);
        fixture.forge(forgery);
        assert_has(&fixture.problems(), problem);
        assert_eq!(fixture.problems().is_empty(), problem.is_empty());
    }
}

#[test]
fn a_trial_of_another_pipeline_version_fails_with_that_cause_unless_accepted() {
    let fixture = Fixture::with_imports(&[1]);
    fixture.forge(|trial, outcome| (trial.pipeline, outcome.score.normalized) = (99, true));
    assert_has(&fixture.problems(), "parsed by version 99");
    let options =
        Checks { recompute: true, accept: vec![SkipCause::OtherVersion], ..Checks::default() };
    assert!(verify(&fixture.layout.dir, &options).unwrap().ok);
}

#[test]
fn an_event_with_a_new_field_changes_no_earlier_hash() {
    let fixture = Fixture::with_imports(&[1]);
    let before = fixture.reader().checkpoint().clone();
    let newer =
        [&[2], &fixture.reader().entry(Seq(0)).unwrap().body()[1..], b"a new field"].concat();
    fixture.write(|recorder| {
        let mut unit = recorder.writer.unit();
        unit.push(std::iter::empty(), |body, _| body.extend(newer))?;
        recorder.writer.append(&unit)
    });
    assert_eq!(fixture.reader().root(0..before.head.size).unwrap(), before.head.root);
    let refusal = verify(&fixture.layout.dir, &Checks::default()).unwrap_err();
    let only = format!(
        "event {}: it is in format 2, and this gateledger reads format 1",
        before.head.size
    );
    assert_eq!((refusal.to_string(), refusal.hint()), (only, Some("upgrade gateledger")));
}

/// A bundle of the whole ledger less `hidden`, with every hash and signature right.
fn bundle_without(fixture: &Fixture, hidden: std::ops::Range<u64>) -> PathBuf {
    let reader = fixture.reader();
    let gaps: Vec<_> =
        Subtree::covering(hidden.clone()).map(|subtree| reader.subtree(subtree).unwrap()).collect();
    let header = json!({"key": reader.key().to_string(), "checkpoint": reader.checkpoint().to_string(), "gaps": gaps}).to_string();
    let mut bytes =
        [b"gateledger bundle 1\n", &(header.len() as u32).to_le_bytes()[..], header.as_bytes()]
            .concat();
    for entry in reader
        .entries(0..reader.end())
        .map(Result::unwrap)
        .filter(|entry| !hidden.contains(&entry.seq().0))
    {
        let mut frame = crate::ledger::FrameBuilder::new(entry.seq(), entry.previous_hash());
        frame.push_entry(&entry, &entry.texts().unwrap());
        bytes.extend(frame.finish_for_bundle().unwrap());
    }
    fs::write(fixture.file("forged"), bytes).unwrap();
    fixture.file("forged")
}

#[test]
fn a_bundle_cannot_hide_a_trial_or_overstate_its_metrics() {
    let fixture = Fixture::with_imports(&[3]);
    fixture.write(|recorder| {
        crate::trust::bundle::publish(
            recorder,
            &[],
            &TextFilter::default(),
            &fixture.file("b"),
            |_| Ok(()),
        )
    });
    let second = fixture.trials().remove(1);
    let size = fixture.reader().end();
    assert_eq!(problems_at(&bundle_without(&fixture, 0..0)), "");
    assert_has(
        &problems_at(&bundle_without(&fixture, second.id().0..second.last.seq().0 + 1)),
        "5 events of run records are left out",
    );
    assert_has(
        &problems_at(&bundle_without(&fixture, second.last.seq().0 + 1..size - 1)),
        "the claimed metrics",
    );
    let scenario = second.trial.scenario.unwrap().0;
    assert_has(
        &problems_at(&bundle_without(&fixture, scenario..scenario + 1)),
        "which is not there before it",
    );
    fs::write(
        fixture.file("stripped"),
        crate::trust::bundle::Bundle::open(&fixture.file("b")).unwrap().skeleton().unwrap(),
    )
    .unwrap();
    assert_has(&problems_at(&fixture.file("stripped")), "is missing");
    assert_has(&problems_at(&bundle_without(&fixture, size - 2..size - 1)), "its end was left out");
    assert_has(
        &problems_at(&bundle_without(&fixture, size - 1..size)),
        "does not end with the publisher's claim",
    );

    let Body::Publication { runs, claim } =
        Archive::without_runs(&fixture.reader()).get(Seq(size - 1)).unwrap().event.body
    else {
        panic!("no claim")
    };
    let claim = claim
        .replace("\"withheld_texts\":0", "\"withheld_texts\":1")
        .replace("\"utar\":[3,", "\"utar\":[0,");
    fixture.write(|recorder| recorder.record_alone(Body::Publication { runs, claim }, &[]));
    assert_has(&problems_at(&bundle_without(&fixture, 0..0)), "its publisher withheld 1");
    assert_has(
        &problems_at(&bundle_without(&fixture, 0..0)),
        "the claimed metrics for m under naive in run records",
    );
}
