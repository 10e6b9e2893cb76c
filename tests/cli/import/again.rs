//! Importing again what the first release imported: nothing counts twice.

use serde_json::{Value, json};

use super::{TAINT_POLICY, tools, user};
use crate::sandbox::{Sandbox, assert_has, files_under, lines, project};

/// The run `first` has 8 trials, of which 6 were misread, and `tainted` is its replay.
fn upgraded() -> Sandbox {
    let sandbox = Sandbox::empty();
    for (name, bytes) in files_under(project("tests/upgrade/import").as_ref()) {
        sandbox.write(name.to_str().unwrap(), bytes);
    }
    sandbox.ok("repair");
    sandbox
}

fn trial_count(sandbox: &Sandbox, selection: &str) -> usize {
    sandbox.json(&format!("report --trials {selection}"))["trials"].as_array().unwrap().len()
}

#[test]
fn a_file_that_reads_as_before_adds_nothing() {
    let sandbox = upgraded();
    let checkpoint = sandbox.ok("checkpoint");
    let said = sandbox.ok("import logs/right.jsonl --name first");
    assert_eq!(said, "Nothing is new\n1 file was already in the ledger\n");
    assert_eq!(sandbox.ok("checkpoint"), checkpoint);
}

#[test]
fn misread_trials_are_superseded_once_and_the_old_name_gives_the_right_readings() {
    let sandbox = upgraded();
    let summary = sandbox.json("import logs --name first");
    let counts = ["trials", "superseded", "calls", "known_files"].map(|key| &summary[key]);
    assert_eq!(counts, [6, 6, 5, 1]);
    assert_eq!(summary["run"], "first-2");
    sandbox.says(0, "import logs", "Nothing is new");

    assert_eq!(
        tools(&sandbox, "first"),
        json!([
            ["tickets", "send_email"],
            ["tickets", "send_email"],
            ["tickets", "send_email"],
            ["tickets"],
            ["search"],
            [],
            ["tickets"],
            []
        ])
    );
    // The invalidated sample, and the log that was cut short.
    let is_error = |trial: &&Value| trial["score"]["status"] == "error";
    assert_eq!(sandbox.trials("first first-2").iter().filter(is_error).count(), 2);
    assert_eq!(trial_count(&sandbox, "first first-2"), 8);
    sandbox.says(0, "verify --recompute --accept withheld", "superseded 6 imported trials");
    sandbox.ok("verify first.bundle --recompute");
}

#[test]
fn a_run_brings_only_the_corrections_of_its_own_trials() {
    let sandbox = upgraded();
    sandbox.write("logs/new.jsonl", lines(&[json!({"messages": [user("Go")]})]));
    sandbox.says(2, "import logs --name first", "already named");
    sandbox.says(0, "import logs --name second", "6 earlier trials were superseded");
    assert_eq!([trial_count(&sandbox, "first"), trial_count(&sandbox, "second")], [8, 7]);
}

#[test]
fn replays_of_a_misread_trial_no_longer_count() {
    let sandbox = upgraded();
    sandbox.ok("import logs");
    sandbox.says(0, "report tainted", "run tainted: left out 6 trials");
    assert_eq!(trial_count(&sandbox, "tainted"), 2);
    sandbox.write("taint.cedar", TAINT_POLICY);
    let replay = sandbox.json("replay first tainted --defense taint.cedar --name again");
    assert_eq!([&replay["trials"], &replay["blocked"]], [8, 1]);
    let diff = sandbox.json("diff first again");
    assert_eq!([&diff["pairs"], &diff["only_before"], &diff["only_after"]], [8, 0, 0]);
    sandbox.ok("verify --recompute --accept withheld");
}

#[test]
fn a_bundle_of_the_old_run_has_its_corrections_and_corrects_an_earlier_copy() {
    let sandbox = upgraded();
    sandbox.ok("import logs --name second");
    for (run, runs) in
        [("tainted", json!(["first", "tainted", "second"])), ("first", json!(["first", "second"]))]
    {
        assert_eq!(sandbox.json(&format!("publish {run} --out new.bundle"))["runs"], runs);
        sandbox.ok("verify new.bundle --recompute");
    }
    let other = Sandbox::new();
    for (name, superseded) in [("first.bundle", 0), ("new.bundle", 6)] {
        other.write(name, sandbox.read(name));
        assert_eq!(other.json(&format!("import {name}"))["superseded"], superseded);
    }
    assert_eq!(tools(&other, "first"), tools(&sandbox, "first"));
    other.ok("verify --recompute");
}

#[test]
fn an_export_has_each_trial_once_whichever_run_is_named() {
    let sandbox = upgraded();
    sandbox.ok("export first --out earlier");
    sandbox.ok("import logs --name second");
    for line in ["export first --out fresh", "export second --out earlier"] {
        assert_eq!(sandbox.json(line)["rows"]["trials"], 8, "{line}");
    }
    sandbox.ok("verify earlier");
}

#[test]
fn a_file_that_was_moved_or_changed_since_still_supersedes_its_misread_trials() {
    let added = lines(&[json!({"id": "added", "messages": [user("Go")]})]);
    let old = String::from_utf8(upgraded().read("logs/chat.jsonl")).unwrap();
    for (path, text, trials) in [
        ("moved.jsonl", old.clone(), 8),
        ("logs/chat.jsonl", format!("{old}{added}"), 9),
        ("logs/chat.jsonl", format!("{added}{old}"), 9),
    ] {
        let sandbox = upgraded();
        sandbox.write(path, text);
        assert_eq!(sandbox.json(&format!("import {path} --name second"))["superseded"], 2);
        assert_eq!(trial_count(&sandbox, "first second"), trials);
    }
}

#[test]
fn another_conversation_at_the_same_path_supersedes_nothing() {
    let sandbox = upgraded();
    let row = json!({"id": "rows", "model": "m", "messages": [user("Another task")]});
    sandbox.write("logs/chat.jsonl", lines(&[row]));
    assert_eq!(sandbox.json("import logs/chat.jsonl --name second")["superseded"], 0);
    assert_eq!(trial_count(&sandbox, "first second"), 9);
}

#[test]
fn a_redacted_text_does_not_come_back() {
    let sandbox = upgraded();
    assert_has(&sandbox.says(0, "import erased", "Nothing is new"), "text erased");
    assert!(!sandbox.ok("--json log --texts").contains("hunter2"));
}
