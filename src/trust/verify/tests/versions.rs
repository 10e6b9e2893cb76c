//! Trials that name an older version of the pipeline than their ledger had come to.

use super::*;

const WENT_BACK: &str = "it names version 1 of the pipeline";

fn went_back() -> Fixture {
    let fixture = Fixture::with_imports(&[1]);
    fixture.forge(|trial, _| trial.pipeline = 1);
    fixture
}

fn publish(fixture: &Fixture, runs: &[String]) -> PathBuf {
    let path = fixture.file("out.bundle");
    fixture.write(|recorder| {
        crate::trust::bundle::publish(recorder, runs, &TextFilter::default(), &path, |_| Ok(()))
    });
    path
}

fn with_copies_of(bundle: &Path) -> Fixture {
    let fixture = Fixture::with_imports(&[]);
    let bundle = Bundle::open(bundle).unwrap();
    fixture
        .write(|recorder| crate::trust::bundle::import(recorder, &bundle, Hash::default(), None));
    fixture
}

#[test]
fn a_ledger_cannot_go_back_and_no_copy_of_it_hides_that() {
    let first = went_back();
    assert_has(&first.problems(), WENT_BACK);
    let second = with_copies_of(&publish(&first, &[]));
    assert_has(&second.problems(), WENT_BACK);
    assert_has(&with_copies_of(&publish(&second, &[])).problems(), WENT_BACK);
}

#[test]
fn a_bundle_tells_of_a_newer_version_in_the_runs_that_it_leaves_out() {
    let fixture = Fixture::with_imports(&[1]);
    let stored = fixture.trials().remove(0);
    let reader = fixture.reader();
    let reply = Archive::new(&reader).unwrap().get(stored.trial.reply).unwrap();
    let outcome = stored.outcome().unwrap().unwrap();
    fixture.write(|recorder| {
        let mut run =
            recorder.start_run("old", RunKind::Import, Hash::default(), Vec::new(), &json!({}))?;
        recorder.record(Some(&mut run), |batch| {
            let reply = batch.push(reply.event.body.clone(), &[reply.text(0)?.unwrap()])?;
            batch.push_trial(Trial { reply, pipeline: 1, ..stored.trial }, &outcome, &[])
        })?;
        recorder.end_run(&mut run)
    });
    let bundle = publish(&fixture, &["old".into()]);
    assert_eq!(Archive::new(&Bundle::open(&bundle).unwrap().reader).unwrap().runs.len(), 1);
    assert_has(&problems_at(&bundle), WENT_BACK);
    assert_has(&with_copies_of(&bundle).problems(), WENT_BACK);
}
