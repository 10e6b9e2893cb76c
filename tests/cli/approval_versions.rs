//! A large approvals file that keeps changing is recorded as its changes.

use crate::gate::{Gate, HEADER, OPEN, change, row};
use crate::redact::files_with_secret;
use crate::sandbox::Sandbox;

const SERVE: &str = "--approvals approvals.csv";

fn large_file() -> Vec<String> {
    (0..300).map(|n| row(&format!("CHG{n}"), &format!("edge-{n}"), OPEN, "")).collect()
}

fn save(sandbox: &Sandbox, rows: &[String]) {
    sandbox.write("next.csv", HEADER.to_owned() + &rows.concat());
    std::fs::rename(sandbox.path("next.csv"), sandbox.path("approvals.csv")).unwrap();
}

/// Each version approves one device more and one less. The gate is killed halfway.
fn ledger_with_versions(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut rows = large_file();
    let mut gate = Gate::with_rows(&sandbox, &rows, "");
    for number in 0..count {
        let added = format!("new-{number}");
        rows[number] = row(&format!("NEW{number}"), &added, OPEN, "");
        save(&sandbox, &rows);
        assert_eq!(gate.verdict(&change(&added, &added)), "allow approved");
        assert_eq!(gate.verdict(&change(&added, &format!("edge-{number}"))), "block no_approval");
        if number == count / 2 {
            drop(gate);
            gate = Gate::start(&sandbox, SERVE);
        }
    }
    assert_eq!(gate.stop(), Some(0));
    sandbox
}

#[test]
fn each_version_takes_little_room_and_every_choice_of_rows_is_recomputed() {
    let sandbox = ledger_with_versions(9);
    let versions = sandbox.events("document_changes");
    assert_eq!(versions.len(), 9);
    for version in versions {
        let rows = version["texts"][0].as_str().unwrap().matches("change_request_id").count();
        assert!((1..=8).contains(&rows), "{version}");
    }
    assert!(!sandbox.ok("verify --recompute").contains("could not"));

    sandbox.ok("publish --out b");
    sandbox.ok("verify b --recompute");
    let other = Sandbox::new();
    other.write("b", sandbox.read("b"));
    other.ok(&format!("import b --key {}", sandbox.vkey));
    other.ok("verify --recompute");
    assert_eq!(other.json("audit --change-request NEW7")["calls"][0]["decision"], "allow");
}

#[test]
fn evidence_has_no_row_of_any_version_but_those_that_it_cites() {
    let sandbox = ledger_with_versions(4);
    sandbox.ok("audit --change-request NEW2 --format evidence --out e");
    sandbox.ok("verify e --recompute");
    let texts = crate::redact::unpacked(&sandbox.read("e"));
    let has = |part: &str| memchr::memmem::find(&texts, part.as_bytes()).is_some();
    assert!(has("NEW2") && !has("NEW1") && !has("CHG299"));
}

#[test]
fn a_secret_in_a_changed_row_is_erased_and_the_gate_goes_on() {
    let sandbox = Sandbox::new();
    let mut rows = large_file();
    let gate = Gate::with_rows(&sandbox, &rows, "");
    for (number, patch) in ["enable secret hunter2", "mtu 1500"].iter().enumerate() {
        rows[0] = row("CHG0", "edge-0", OPEN, "").replace("mtu 9000", patch);
        save(&sandbox, &rows);
        assert_eq!(gate.verdict(&change(&format!("t{number}"), "edge-1")), "allow approved");
    }
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(sandbox.json("redact --text hunter2 --reason leaked")["texts"], 1);

    let gate = Gate::start(&sandbox, SERVE);
    rows.pop();
    save(&sandbox, &rows);
    assert_eq!(gate.verdict(&change("later", "edge-1")), "allow approved");
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(files_with_secret(&sandbox), [""; 0]);
    sandbox.ok("verify --recompute");
}

/// The first version has a secret, and the second is recorded as its changes from that.
fn secret_in_the_base(sandbox: &Sandbox, edit: impl FnOnce(&mut Vec<String>)) {
    let mut rows = large_file();
    rows[0] = rows[0].replace("mtu 9000", "enable secret hunter2");
    let gate = Gate::with_rows(sandbox, &rows, "--name old");
    edit(&mut rows);
    save(sandbox, &rows);
    assert_eq!(gate.verdict(&change("t", "edge-1")), "allow approved");
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(sandbox.events("document_changes").len(), 1);
}

#[test]
fn a_bundle_has_no_version_that_was_in_force_only_in_another_run() {
    let sandbox = Sandbox::new();
    secret_in_the_base(&sandbox, |rows| drop(rows.remove(0)));
    let gate = Gate::start(&sandbox, &format!("{SERVE} --name new"));
    assert_eq!(gate.verdict(&change("t", "edge-1")), "allow approved");
    sandbox.ok("publish new --out b");
    let texts = crate::redact::unpacked(&sandbox.read("b"));
    let has = |part: &str| memchr::memmem::find(&texts, part.as_bytes()).is_some();
    assert!(has("CHG299") && !has("hunter2"));
}

#[test]
fn a_file_whose_secret_was_erased_from_its_base_is_not_recorded_again() {
    let sandbox = Sandbox::new();
    secret_in_the_base(&sandbox, |rows| drop(rows.pop()));
    sandbox.says(0, "redact --text hunter2 --reason leaked", "1 later versions");
    for keeps_erased_strings in [true, false] {
        if !keeps_erased_strings {
            std::fs::remove_file(sandbox.path("ledger/erased-strings")).unwrap();
        }
        assert_eq!(Gate::start(&sandbox, SERVE).stop(), Some(0));
        assert_eq!(files_with_secret(&sandbox), [""; 0]);
    }
}
