//! Imported trials that the key's holder has made to supersede others.

use super::*;

/// The problems of a ledger in which a second run supersedes the imported trial `times` times.
fn superseding(times: usize, forge: impl Fn(&mut Trial)) -> Vec<String> {
    let fixture = Fixture::with_imports(&[1]);
    let stored = fixture.trials().remove(0);
    let outcome = stored.outcome().unwrap().unwrap();
    let mut trial = Trial { supersedes: Some(stored.id()), ..stored.trial };
    forge(&mut trial);
    fixture.write(|recorder| {
        let mut run =
            recorder.start_run("r", RunKind::Import, Hash::default(), Vec::new(), &json!({}))?;
        for _ in 0..times {
            recorder
                .record(Some(&mut run), |batch| batch.push_trial(trial.clone(), &outcome, &[]))?;
        }
        recorder.end_run(&mut run)
    });
    verify(&fixture.layout.dir, &Default::default()).unwrap().findings.problems
}

#[test]
fn only_a_later_pipelines_reading_of_the_same_trial_supersedes_it_and_only_once() {
    let later = |trial: &mut Trial| trial.pipeline += 1;
    assert_eq!(superseding(1, later), [""; 0]);
    for problems in [
        superseding(2, later),
        superseding(1, |_| {}),
        superseding(1, |trial| {
            later(trial);
            trial.subject.scenario_id = "weak-002".into();
        }),
        superseding(1, |trial| {
            later(trial);
            trial.imported = false;
        }),
    ] {
        assert!(problems.concat().contains("nor an earlier reading of it"), "{problems:?}");
    }
}
