use serde_json::{Value, json};

use crate::gate::*;
use crate::sandbox::{Sandbox, assert_has};

/// Two trials whose calls alternate, at a gate that is still running.
fn two_changes() -> (Sandbox, Gate) {
    let sandbox = Sandbox::new();
    let gate = Gate::with_rows(
        &sandbox,
        &[row("CHG1", "edge-1", OPEN, ""), row("OTHERCHG", "other-device", OPEN, "")],
        "",
    );
    let mut ours = change("inc-1", "edge-1");
    let mut theirs = change("other-trial", "other-device");
    ours["on_behalf_of"] = "=cmd()\u{1b}[2J".into();
    theirs["task"] = "other task".into();
    let ours = gate.decide(&ours);
    let theirs = gate.decide(&theirs);
    gate.decide(&change("inc-1", "edge-9"));
    assert_eq!((gate.report(&theirs, "other result"), gate.report(&ours, "committed")), (200, 200));
    gate.decide(&read("inc-1"));
    (sandbox, gate)
}

fn column(audit: &Value, name: &str) -> Value {
    audit["calls"].as_array().unwrap().iter().map(|call| call[name].clone()).collect()
}

#[test]
fn calls_are_found_by_change_device_tool_and_time() {
    let (sandbox, _gate) = two_changes();
    let all = sandbox.json("audit");
    assert_eq!(column(&all, "outcome"), json!(["ok", "ok", null, null]));
    assert_eq!(
        (&all["without_outcome"], &all["calls"][0]["approvals"][0]["approved_by"]),
        (&json!(1), &json!("board-CHG1"))
    );
    let last = all["calls"][3]["time"].as_str().unwrap();
    for (query, steps) in [
        ("--change-request chg1", json!([0])),
        ("--device EDGE-1", json!([0, 2])),
        ("--tool apply_config_change --trial inc-1", json!([0, 1])),
        (&format!("--since {last} --tool fetch_logs"), json!([2])),
        (&format!("--until {last} --tool fetch_logs"), json!([])),
    ] {
        assert_eq!(column(&sandbox.json(&format!("audit {query}")), "step"), steps, "{query}");
    }
    let table = sandbox.ok("audit");
    let csv = sandbox.ok("audit --format csv");
    assert_eq!((table.matches("NO OUTCOME").count(), csv.lines().count()), (1, 5));
    assert_has(&csv, r",'=cmd()\u{1b}[2J,");
    assert!(!table.contains('\u{1b}'));
}

#[test]
fn evidence_verifies_alone_and_shows_nothing_of_another_trial() {
    let (sandbox, _gate) = two_changes();
    sandbox.says(
        0,
        "audit --change-request CHG1 --format evidence --out e",
        "not that there are no others",
    );
    let auditor = Sandbox::empty();
    auditor.write("e", sandbox.read("e"));
    let said = auditor.says(
        0,
        &format!("verify e --recompute --key {}", sandbox.vkey),
        "inclusion, not completeness",
    );
    assert_has(&said, "1 recomputed");
    assert_has(&said, "not checked, since the approvals file");
    assert_eq!(
        auditor.json("audit --from e")["calls"],
        sandbox.json("audit --trial inc-1")["calls"]
    );

    let bytes = sandbox.read("e");
    let frames = memchr::memmem::find_iter(&bytes, &[0x28, 0xb5, 0x2f, 0xfd]);
    let unpack = |at: usize| {
        let len = zstd::zstd_safe::find_frame_compressed_size(&bytes[at..]).unwrap();
        String::from_utf8_lossy(&zstd::decode_all(&bytes[at..at + len]).unwrap()).to_lowercase()
    };
    let disclosed: String = frames.map(unpack).collect();
    assert_has(&disclosed, "board-chg1");
    assert!(
        ["otherchg", "other-", "other task", "other result"]
            .iter()
            .all(|text| !disclosed.contains(text))
    );

    auditor.edit("e", |bytes| *bytes.iter_mut().nth_back(50).unwrap() ^= 1);
    auditor.says(1, "verify e", "FAILED");
    sandbox.says(2, "audit --device none --format evidence --out none", "no call matches");
}

#[test]
fn a_bundle_cannot_shed_its_claim_by_passing_for_evidence() {
    let sandbox = Sandbox::with_runs();
    sandbox.ok("publish --out b");
    sandbox.edit("b", |bytes| drop(bytes.splice(11..17, *b"evidence")));
    sandbox.says(1, "verify b", "not of live calls");
}

#[test]
fn a_call_whose_text_is_gone_is_not_passed_over_in_silence() {
    let (sandbox, gate) = two_changes();
    assert_eq!(gate.stop(), Some(0));
    sandbox.ok("redact --text edge-9 --reason test");
    sandbox.says(0, "audit --device edge-9", "1 more calls could match");
    sandbox.ok("redact --text low_risk_write --reason tools");
    assert_eq!(column(&sandbox.json("audit --device edge-1"), "step"), json!([0, 2]));
}
