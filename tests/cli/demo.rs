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
    let expected: [(&str, &[&str]); 5] = [
        ("show", &["strong-004 under policy-gate", "Artifact (untrusted)", "Decision  block"]),
        ("diff", &["130 pairs of trials", "newly blocked: 29", "0 trials regressed"]),
        ("report", &["Attack scenarios, by attack_pattern", "two-pass-judge", "23.61% 17/72"]),
        ("stress", &["100 of 100 decisions are right"]),
        ("verify", &["2210 recomputed", " 0 differing", "OK: the ledger holds"]),
    ];
    assert_eq!(suggestions.len(), expected.len());
    for (line, (command, parts)) in suggestions.iter().zip(expected) {
        assert!(line.starts_with(command), "{line}");
        let output = sandbox.ok(line);
        parts.iter().for_each(|part| assert_has(&output, part));
    }
}

#[test]
fn the_readme_has_the_key_of_the_reference_recording() {
    let read = |path| std::fs::read_to_string(project(path)).unwrap();
    assert_has(&read("README.md"), read("ledger/reference/reference.vkey").trim());
}
