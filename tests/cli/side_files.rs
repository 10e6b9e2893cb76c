//! Side files only save time: whatever becomes of them, every answer stays the same.

use std::fs;

use serde_json::{Value, json};

use crate::gate::{Gate, OPEN, change, question, read, row, with_key};
use crate::sandbox::{Sandbox, change_record, files_under};

const SERVE: &str = "--approvals approvals.csv";
const LOOKUP: &str = "ledger/lookup";

/// More than one stripe of a lookup table, and more than the tail's index is worth writing for.
fn fill(gate: &Gate, name: &str) {
    for number in 0..120 {
        let device = format!("{name}-{}", number % 7);
        let call =
            question(&format!("{name}-{}", number / 5), "fetch_logs", json!({"device": device}));
        assert_eq!(gate.report(&gate.decide(&call), "up"), 200);
    }
}

fn ask_with_key(gate: &Gate, key: &str) -> Value {
    gate.send("POST /v1/decisions", &with_key(key), &read("keyed")).1
}

/// A gate's ledger, with side files of each kind. `earlier` is a copy from halfway, and `fork` went
/// another way from there.
fn ledger_with_side_files() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows = [row("CHG1", "edge-1", OPEN, "1"), row("CHG2", "edge-2", OPEN, "1")];
    let gate = Gate::with_rows(&sandbox, &rows, "");
    assert_eq!(gate.verdict(&change("first", "edge-1")), "allow approved");
    ask_with_key(&gate, "first");
    fill(&gate, "core");
    assert_eq!(gate.stop(), Some(0));
    sandbox.copy("ledger", "earlier");
    sandbox.copy("ledger", "fork");

    let gate = Gate::start(&sandbox, &format!("--ledger fork {SERVE}"));
    fill(&gate, "fork");
    assert_eq!(gate.stop(), Some(0));

    let gate = Gate::start(&sandbox, SERVE);
    assert_eq!(gate.verdict(&change("second", "edge-2")), "allow approved");
    ask_with_key(&gate, "second");
    for name in ["leaf", "spine"] {
        sandbox.import(name, &[change_record("weak-001", name)]);
        fill(&gate, name);
    }
    sandbox.import("last", &[change_record("weak-001", "last")]);
    assert_eq!(gate.stop(), Some(0));

    let names = side_files(&sandbox);
    for kind in ["imported-files", "keys-", "runs", "tail"] {
        assert!(names.iter().any(|name| name.starts_with(kind)), "no {kind} in {names:?}");
    }
    sandbox
}

fn side_files(sandbox: &Sandbox) -> Vec<String> {
    files_under(&sandbox.path(LOOKUP)).keys().map(|name| name.display().to_string()).collect()
}

fn audits(sandbox: &Sandbox) -> Vec<Value> {
    let queries = [
        "audit --change-request CHG2",
        "audit --device leaf-3",
        "audit --device core-1 --since 2020-01-01",
        "audit --trial spine-4",
        "runs",
    ];
    queries.iter().map(|query| sandbox.json(query)).collect()
}

fn assert_gate_remembers(sandbox: &Sandbox) {
    let gate = Gate::start(sandbox, SERVE);
    for (key, device) in [("first", "edge-1"), ("second", "edge-2")] {
        assert_eq!(gate.verdict(&change("again", device)), "block approval_used_up");
        assert_eq!(ask_with_key(&gate, key)["replayed"], true);
    }
    gate.decide(&read("leaf-2"));
    assert_eq!(sandbox.json("import leaf.jsonl")["trials"], 0);
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(sandbox.json("audit --trial leaf-2")["calls"][5]["step"], 5);
}

/// Applies `change` to a fresh copy of the ledger, and requires the same answers as before.
fn assert_harmless(sandbox: &Sandbox, due: &[Value], verify_exit: i32, change: impl FnOnce()) {
    sandbox.copy("whole", "ledger");
    change();
    assert_eq!(audits(sandbox), due);
    sandbox.says(verify_exit, "verify", if verify_exit == 0 { "" } else { "no event is affected" });
    assert_gate_remembers(sandbox);
}

#[test]
fn deleted_stale_foreign_or_damaged_they_change_no_audit_and_no_decision() {
    let sandbox = ledger_with_side_files();
    sandbox.copy("ledger", "whole");
    let due = audits(&sandbox);
    let found = |audit: &Value| audit["calls"].as_array().unwrap().len();
    assert_eq!(Vec::from_iter(due[..4].iter().map(found)), [1, 17, 17, 5]);

    assert_harmless(&sandbox, &due, 0, || fs::remove_dir_all(sandbox.path(LOOKUP)).unwrap());
    assert!(side_files(&sandbox).iter().any(|name| name.starts_with("keys-")));
    assert_harmless(&sandbox, &due, 0, || sandbox.copy("earlier/lookup", LOOKUP));
    assert_harmless(&sandbox, &due, 1, || sandbox.copy("fork/lookup", LOOKUP));
    // A table's pages come first, and are not under its signature but under checksums.
    for is_in_pages in [true, false] {
        assert_harmless(&sandbox, &due, 1, || {
            for name in side_files(&sandbox) {
                sandbox.edit(&format!("{LOOKUP}/{name}"), |bytes| {
                    let signed = bytes.len() - 100;
                    let places = if is_in_pages { 0..signed / 2 } else { signed..signed + 1 };
                    places.step_by(512).for_each(|at| bytes[at] ^= 1);
                });
            }
        });
    }

    sandbox.copy("whole", "ledger");
    sandbox.copy("fork/lookup", LOOKUP);
    sandbox.says(0, "repair", "rebuilt the side files");
    sandbox.ok("verify");
    assert_eq!(audits(&sandbox)[1]["calls"], due[1]["calls"]);
}

#[test]
fn a_redaction_makes_them_anew_and_one_from_before_it_is_not_used() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    fill(&gate, "core");
    assert_eq!(gate.stop(), Some(0));
    sandbox.copy(LOOKUP, "before");

    sandbox.ok("redact --text core-3\" --reason leaked");
    let after = files_under(&sandbox.path(LOOKUP));
    assert!(!after.is_empty());
    for (name, bytes) in files_under(&sandbox.path("before")) {
        assert_ne!(after.get(&name), Some(&bytes), "{}", name.display());
    }
    let due = sandbox.json("audit --device core-3");
    sandbox.ok("verify");

    sandbox.copy("before", LOOKUP);
    assert_eq!(sandbox.json("audit --device core-3"), due);
    sandbox.says(1, "verify", "it is from before a redaction");
}
