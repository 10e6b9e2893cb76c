//! Copying a ledger while it is in use.

use crate::gate::{Gate, OPEN, change, row};
use crate::sandbox::{Sandbox, files_under};

const COPY: &str = "--ledger copy";

#[test]
fn a_copy_made_beside_the_gate_has_every_answer_so_far_and_a_gate_starts_on_it() {
    let sandbox = Sandbox::with_runs();
    let gate = Gate::with_rows(&sandbox, &[row("CHG1", "edge-1", OPEN, "1")], "");
    let used = gate.decide(&change("t", "edge-1"));
    gate.decide_during(|| {
        let mut backup = sandbox.command("backup copy/");
        assert!(backup.env("GATELEDGER_KEYS", "no-keys").output().unwrap().status.success());
    });
    assert_eq!(gate.stop(), Some(0));

    let verified = sandbox.json(&format!("{COPY} verify --recompute --key {}", sandbox.vkey));
    assert_eq!(verified["sled_checked"], true);
    assert!(verified["events"].as_u64() > used["seq"].as_u64());
    assert!(sandbox.ok("log").starts_with(&sandbox.ok(&format!("{COPY} log"))));
    let restored = Gate::start(&sandbox, &format!("{COPY} --approvals approvals.csv"));
    assert_eq!(restored.verdict(&change("later", "edge-1")), "block approval_used_up");
}

#[test]
fn after_a_crash_the_copy_has_the_answers_that_were_never_signed() {
    let sandbox = Sandbox::new();
    let gate = Gate::with_rows(&sandbox, &[row("CHG1", "edge-1", OPEN, "1")], "");
    let checkpoint = sandbox.read("ledger/checkpoint");
    assert_eq!(gate.verdict(&change("t", "edge-1")), "allow approved");
    drop(gate);
    sandbox.write("ledger/checkpoint", checkpoint);

    let before = files_under(&sandbox.path("ledger"));
    sandbox.ok("backup copy");
    assert_eq!(files_under(&sandbox.path("ledger")), before);
    let restored = Gate::start(&sandbox, &format!("{COPY} --approvals approvals.csv"));
    assert_eq!(restored.verdict(&change("later", "edge-1")), "block approval_used_up");
}

#[test]
fn it_replaces_nothing_and_keeps_no_copy_that_does_not_verify() {
    let sandbox = Sandbox::with_runs();
    sandbox.write("kept/note", "mine");
    sandbox.says(2, "backup kept", "kept is there already");
    assert_eq!(files_under(&sandbox.path("kept")).len(), 1);

    sandbox.edit("ledger/journal/00000000000000000000.seg", |bytes| bytes[100] ^= 1);
    sandbox.says(1, "backup copy", "");
    assert!(!sandbox.path("copy").exists() && !sandbox.path("copy.partial").exists());
}

#[test]
fn each_copy_beside_one_redaction_after_another_verifies() {
    let sandbox = Sandbox::with_runs();
    std::thread::scope(|scope| {
        let redactions = scope.spawn(|| {
            for id in ["weak-001", "weak-002", "strong-001"] {
                sandbox.ok(&format!("redact --text device-{id} --reason leaked"));
            }
        });
        for number in (0..).take_while(|_| !redactions.is_finished()) {
            sandbox.says(0, &format!("backup copy-{number}"), "verified the copy");
        }
    });
    sandbox.ok("backup copy");
    let texts = |ledger: &str| sandbox.ok(&format!("--ledger {ledger} --json log --texts"));
    assert_eq!(texts("copy"), texts("ledger"));
}

#[test]
#[cfg(unix)]
fn the_copy_of_a_private_ledger_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::with_runs();
    let mut chmod = std::process::Command::new("chmod");
    assert!(chmod.args(["-R", "go="]).arg(sandbox.path("ledger")).status().unwrap().success());
    sandbox.ok("backup copy");
    for entry in walkdir::WalkDir::new(sandbox.path("copy")) {
        let entry = entry.unwrap();
        let mode = std::fs::metadata(entry.path()).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{}", entry.path().display());
    }
}
