//! The first thing that a newcomer runs.

use crate::sandbox::{Sandbox, assert_has, project};

#[test]
fn the_demo_works_in_an_empty_folder_twice_and_so_does_what_it_suggests() {
    let sandbox = Sandbox::empty();
    let first = sandbox.ok("demo");
    ["1820 trials recomputed", "static-allowlist", "Wrote 2210 trials"]
        .iter()
        .for_each(|part| assert_has(&first, part));
    assert_eq!(sandbox.ok("demo"), first);
    assert_eq!(sandbox.row("demo-policy-gate", "all")["utar"]["count"], 0);
    sandbox.ok("verify exports");
    let suggestions: Vec<_> = first
        .lines()
        .filter_map(|line| line.strip_prefix("  gateledger ")?.split("  ").next())
        .collect();
    assert_eq!(suggestions.len(), 5);
    assert!(suggestions.iter().all(|line| !sandbox.ok(line).is_empty()));
}

#[test]
fn the_readme_has_the_key_of_the_reference_recording() {
    let read = |path| std::fs::read_to_string(project(path)).unwrap();
    assert_has(&read("README.md"), read("ledger/reference/reference.vkey").trim());
}
