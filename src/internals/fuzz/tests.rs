//! Each target on seeded changes to its seeds. A target fails by panicking.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::*;
use crate::testing::seeded;

fn survives_changes(target: Target, cases: u32) {
    let seeds = (target.seeds)();
    assert!(!seeds.is_empty());
    seeds.iter().for_each(|seed| (target.run)(seed));
    let change = (any::<Index>(), 0..4_usize, prop::collection::vec(any::<u8>(), 0..4));
    let inputs = (any::<Index>(), prop::collection::vec(change, 1..4));
    let outcome = TestRunner::new(seeded(cases)).run(&inputs, |(seed, changes)| {
        let mut input = seed.get(&seeds).clone();
        for (at, removed, added) in changes {
            let at = at.index(input.len());
            input.splice(at..input.len().min(at + removed), added);
        }
        (target.run)(&input);
        Ok(())
    });
    assert_eq!(outcome.map_err(|failure| failure.to_string()), Ok(()));
}

#[test]
fn replies() {
    survives_changes(REPLY, 1000);
}

#[test]
fn requests_to_the_gate() {
    survives_changes(GATE, 12);
}

#[test]
fn lines_through_the_proxy() {
    survives_changes(PROXY, 1000);
}

#[test]
fn frames() {
    survives_changes(FRAMES, 500);
}

#[test]
fn bundles() {
    survives_changes(BUNDLE, 200);
}

#[test]
fn signed_events() {
    survives_changes(EVENTS, 60);
}

#[test]
fn approvals_files() {
    survives_changes(APPROVALS, 400);
}

#[test]
fn imported_conversations() {
    survives_changes(CONVERSATIONS, 100);
}

#[test]
fn notes_and_proofs() {
    survives_changes(NOTES, 1000);
}
