//! What the first release stored. These files never change, and every later version must open them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, change_record, files_under, project};

/// A copy of a folder of fixtures.
pub fn copy_of(folder: &str) -> Sandbox {
    let mut sandbox = Sandbox::empty();
    for (name, bytes) in files_under(project(folder).as_ref()) {
        sandbox.write(name.to_str().unwrap(), bytes);
    }
    sandbox.vkey = String::from_utf8(sandbox.read("ledger.vkey")).unwrap().trim().into();
    sandbox
}

fn stored() -> Sandbox {
    copy_of("tests/format-1")
}

fn values(text: &[u8]) -> Value {
    serde_json::Deserializer::from_slice(text).into_iter::<Value>().map(Result::unwrap).collect()
}

/// A later version may add keys, and change nothing else.
#[track_caller]
pub fn assert_within(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then
            .iter()
            .for_each(|(key, then)| assert_within(then, &now[key], &format!("{place}.{key}"))),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            let pairs = then.iter().zip(now).enumerate();
            pairs.for_each(|(i, (then, now))| assert_within(then, now, &format!("{place}[{i}]")))
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

/// Commands print what they printed when the fixtures were made.
pub fn assert_reads_as_it_did(sandbox: &Sandbox) {
    for (file, command) in
        [("events.jsonl", "log --texts"), ("report.json", "report"), ("audit.json", "audit")]
    {
        let now = sandbox.ok(&format!("--json {command}"));
        assert_within(&values(&sandbox.read(file)), &values(now.as_bytes()), file);
    }
    assert_eq!(sandbox.ok("prove 7").as_bytes(), sandbox.read("event-7.tlog-proof"));
}

/// The ledger takes a run named `later` and the command `replay`, and still extends what it was.
pub fn assert_takes_more(sandbox: &Sandbox, replay: &str) {
    sandbox.write("then.checkpoint", sandbox.read("ledger/checkpoint"));
    sandbox.import("later", &[change_record("weak-001", "edge-1")]);
    sandbox.ok(&format!("{replay} --defense static-allowlist --name again"));
    let found = sandbox.json("verify --key ledger.vkey --checkpoint then.checkpoint");
    assert_eq!(found["sled_checked"], true);
    assert_eq!(sandbox.json("repair")["actions"], json!([]));
}

/// Runs the command `export` on the stored export, which must still verify.
pub fn files_added_to_export(sandbox: &Sandbox, export: &str) -> usize {
    let before = files_under(&sandbox.path("export")).len();
    sandbox.ok(&format!("{export} --out export"));
    sandbox.ok("verify export --key ledger.vkey");
    files_under(&sandbox.path("export")).len() - before
}

pub fn assert_bundle_imports_with_its_figures(sandbox: &Sandbox) {
    let other = Sandbox::new();
    other.write("results.bundle", sandbox.read("results.bundle"));
    other.ok("import results.bundle");
    other.ok("verify");
    assert_within(
        &values(&sandbox.read("report.json"))[0]["rows"],
        &other.json("report")["rows"],
        "rows",
    );
}

#[test]
fn the_ledger_reads_as_it_did() {
    let sandbox = stored();
    assert_reads_as_it_did(&sandbox);
    let kinds: BTreeSet<_> =
        sandbox.events("").iter().map(|event| event["kind"].to_string()).collect();
    assert_eq!(kinds.len(), 22);
}

#[test]
fn everything_verifies() {
    let sandbox = stored();
    for path in ["ledger", "results.bundle", "calls.evidence"] {
        let found =
            sandbox.json(&format!("verify {path} --key ledger.vkey --recompute --accept withheld"));
        assert!(found["recomputed"]["recomputed"].as_u64() > Some(0), "{found}");
        assert_eq!(found["sled_checked"], path == "ledger");
    }
    sandbox.ok("verify export --key ledger.vkey");
    sandbox.ok("verify event-7.tlog-proof --key ledger.vkey");
}

#[test]
fn the_ledger_and_its_export_take_more_and_know_their_old_files() {
    let sandbox = stored();
    assert_eq!(sandbox.json("import records.jsonl chat.jsonl")["known_files"], 2);
    assert_takes_more(&sandbox, "replay");
    assert_eq!(files_added_to_export(&sandbox, "export later"), 4);
}

#[test]
fn the_journal_comes_back_from_sled() {
    let sandbox = stored();
    let segment = "ledger/journal/00000000000000000000.seg";
    let before = sandbox.read(segment);
    sandbox.write(segment, "");
    sandbox.ok("repair");
    assert!(sandbox.read(segment) == before);
}

#[test]
fn the_bundle_imports_with_its_figures() {
    assert_bundle_imports_with_its_figures(&stored());
}
