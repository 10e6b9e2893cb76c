//! The kinds of event, the words and the files that were added to format 1 after the first release.
//! These fixtures never change either, and every later version must open them.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::format_1::{
    assert_bundle_imports_with_its_figures, assert_reads_as_it_did, assert_takes_more, copy_of,
    files_added_to_export,
};
use crate::gate::{Gate, OPEN};
use crate::sandbox::{Sandbox, change_record, files_under, lines, project};
use crate::witness::Witness;

const LOOKUP: &str = "ledger/lookup";

fn stored() -> Sandbox {
    copy_of("tests/format-1-extended")
}

#[test]
fn the_ledger_reads_as_it_did() {
    assert_reads_as_it_did(&stored());
}

/// The variants of `Body`, in lower case. The type is private, so they are read from the source.
fn kinds_in_the_source() -> BTreeSet<String> {
    let files = files_under(project("src/store/schema").as_ref());
    let source = String::from_utf8(files.into_values().flatten().collect()).unwrap();
    let (_, rest) = source.split_once("\npub enum Body {").unwrap();
    let (variants, _) = rest.split_once("\n}").unwrap();
    variants
        .lines()
        .filter_map(|line| line.strip_prefix("    "))
        .filter(|line| line.starts_with(char::is_uppercase))
        .map(|line| line.split(|c: char| !c.is_alphanumeric()).next().unwrap().to_lowercase())
        .collect()
}

#[test]
fn every_kind_of_event_is_in_some_folder_of_fixtures() {
    let mut kinds = BTreeSet::new();
    for entry in fs::read_dir(project("tests")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.starts_with("format-") {
            for event in copy_of(&format!("tests/{name}")).events("") {
                kinds.insert(event["kind"].as_str().unwrap().replace('_', ""));
            }
        }
    }
    assert_eq!(kinds, kinds_in_the_source(), "put a new kind in a new folder of fixtures");
}

#[test]
fn everything_verifies() {
    let sandbox = stored();
    let checks =
        "--key ledger.vkey --recompute --accept withheld --allowed-signers allowed-signers";
    for (path, trials) in
        [("ledger", 18), ("results.bundle", 18), ("calls.evidence", 8), ("period.evidence", 4)]
    {
        let found = sandbox.json(&format!("verify {path} {checks}"));
        assert_eq!(found["recomputed"]["recomputed"], trials, "{found}");
        assert_eq!(found["signatures"], json!({"holds": 3, "approvals": 2, "rejections": 1}));
    }
    assert_eq!(sandbox.json("verify period.evidence")["complete"]["calls"], 19);
    assert_eq!(
        sandbox.json("trials calls.evidence"),
        sandbox.json("trials --ledger calls.evidence")
    );
    sandbox.ok("verify results.bundle --key ledger.vkey --witness witness/witness.vkey");
    sandbox.ok("verify export --key ledger.vkey");
    sandbox.ok("verify event-7.tlog-proof --key ledger.vkey");
}

#[test]
fn the_ledger_and_its_export_take_more_and_know_their_old_files() {
    let sandbox = stored();
    assert_eq!(sandbox.json("import notations.jsonl")["known_files"], 1);
    assert_takes_more(&sandbox, "replay notations");
    assert_eq!(files_added_to_export(&sandbox, "export later --messages"), 5);
}

#[test]
fn a_gate_goes_on_with_the_trials_and_the_uses_that_were_stored() {
    let sandbox = stored();
    let row = |id, device, patch| {
        format!("{id},approved,apply_config_change,{device},{patch},{OPEN},1,board\n")
    };
    let gate = Gate::with_rows(&sandbox, &[row("CHG1", "a", "b"), row("CHG2", "z", "é")], "");
    // The first was used before the handover, and the second after it.
    for arguments in [json!({"device": "a", "patch": "b"}), json!({"device": "z", "patch": "é"})] {
        let call = json!({"tool": "apply_config_change", "arguments": arguments});
        let asked = json!({"trial": "reads-0", "call": call});
        assert_eq!(gate.verdict(&asked), "block approval_used_up");
    }
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(sandbox.json("audit --trial reads-0")["calls"][13]["step"], 13);
    sandbox.ok("verify --key ledger.vkey --recompute --accept withheld");
}

/// A writer that closes keeps the side files that it could use, and makes the others anew.
#[test]
fn the_side_files_are_used_as_they_are() {
    let after_an_import = |sandbox: &Sandbox| {
        sandbox.import("later", &[change_record("weak-001", "edge-1")]);
        files_under(&sandbox.path(LOOKUP))
    };
    let sandbox = stored();
    let before = files_under(&sandbox.path(LOOKUP));
    assert_eq!(before.len(), 4);
    assert!(after_an_import(&sandbox) == before);

    let damaged = stored();
    for name in before.keys() {
        damaged.edit(&format!("{LOOKUP}/{}", name.display()), |bytes| bytes.truncate(100));
    }
    damaged.says(1, "verify", "no event is affected");
    for query in ["runs", "audit --device edge-3"] {
        assert_eq!(damaged.json(query), stored().json(query));
    }
    let made_anew = after_an_import(&damaged);
    for (name, bytes) in &before {
        assert!(made_anew[name] != *bytes, "{}", name.display());
    }
}

#[test]
fn the_witness_goes_on_from_its_state_and_refuses_a_fork() {
    let sandbox = stored();
    let witness = Witness::with_state(&sandbox, "example.com/witness", "witness");
    assert_eq!(format!("{}\n", witness.vkey).as_bytes(), sandbox.read("witness/witness.vkey"));
    let collect = format!("witness collect {}", witness.option());

    let collect_for_fork = format!("--ledger fork {collect}");
    sandbox.says(1, &collect_for_fork, "rolled back");
    // It outgrows what the witness remembers.
    let records = (0..100).map(|repeat| {
        let mut record = change_record("weak-001", "edge-1");
        record["repeat"] = repeat.into();
        record
    });
    sandbox.write("many.jsonl", lines(&Vec::from_iter(records)));
    sandbox.ok("--ledger fork import many.jsonl");
    sandbox.says(1, &collect_for_fork, "the ledger has forked");

    sandbox.import("later", &[change_record("weak-001", "edge-1")]);
    sandbox.ok(&collect);
    sandbox.ok("verify --witness witness/witness.vkey");
}

#[test]
fn the_bundle_imports_with_its_figures() {
    assert_bundle_imports_with_its_figures(&stored());
}
