//! Ledgers of several blocks, and files of several pieces.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, change_record, files_under, lines};

/// Replies that are long enough for a few hundred to fill several frames.
fn records(count: usize) -> Vec<Value> {
    let record = |n: usize| {
        let mut record = change_record(&format!("weak-{:03}", 1 + n % 40), &format!("edge-{n}"));
        let reply =
            format!("{} {}", "Let me think. ".repeat(300), record["raw_output"].as_str().unwrap());
        record["raw_output"] = reply.into();
        record["repeat"] = json!(n / 40);
        record
    };
    (0..count).map(record).collect()
}

#[test]
fn no_result_depends_on_the_number_of_threads() {
    let results = ["1", "5"].map(|threads| {
        let sandbox = Sandbox::new();
        let run = |line: &str| {
            let output = sandbox.command(line).env("GATELEDGER_THREADS", threads).output().unwrap();
            assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        let records = records(480);
        sandbox.write("in/large.jsonl", lines(&records[..240]));
        for (number, few) in records[240..].chunks(10).enumerate() {
            sandbox.write(&format!("in/small-{number:02}.jsonl"), lines(few));
        }
        run("import in --name base");
        run("replay base --defense policy-gate --name gated");
        let bodies: Vec<_> = sandbox
            .events("")
            .into_iter()
            .skip(1)
            .map(|e| json!([e["data"], e["texts"]]))
            .collect();
        let (mut report, mut verified): (Value, Value) = (
            run("--json report --trials").parse().unwrap(),
            run("--json verify --recompute").parse().unwrap(),
        );
        assert_eq!(verified["recomputed"]["recomputed"], 960);
        let figures = (report["rows"].take(), report["trials"].take(), verified["events"].take());
        (bodies, figures, run("--json diff base gated"))
    });
    assert!(results[0] == results[1]);
}

#[test]
fn a_mistake_deep_in_a_long_file_is_named_by_its_line_and_nothing_is_imported() {
    let sandbox = Sandbox::new();
    let good = lines(&records(100)).replace('\n', "\r\n");
    let indented = format!("{:#}\n", change_record("weak-001", "edge-1"));
    for (bad, said) in [
        (&b"{\"model\": \"m\", \"method\": \"naive\"}\n"[..], "line 107: field `scenario_id`"),
        (b"{\"model\": \"m\",, }\n", "line 107, column"),
        (b"{\"model\": \"\xff\"}\n", "line 107: not UTF-8"),
    ] {
        sandbox.write(
            "long.jsonl",
            [good.as_bytes(), indented.as_bytes(), bad, good.as_bytes()].concat(),
        );
        sandbox.says(2, "import long.jsonl", said);
    }
    assert_eq!(sandbox.json("runs"), json!([]));
}

#[test]
fn a_long_file_that_has_grown_counts_its_old_trials_once() {
    let sandbox = Sandbox::new();
    let records = records(160);
    for count in [120, 160] {
        sandbox.write("long.jsonl", lines(&records[..count]));
        sandbox.ok("import long.jsonl");
    }
    assert_eq!(
        (sandbox.events("reply").len(), &sandbox.row("records records-2", "attack")["trials"]),
        (160, &json!(160))
    );
    assert!(files_under(&sandbox.path("ledger/sled/blobs")).is_empty());
}

#[test]
fn a_grown_file_finds_the_replies_that_it_shares_with_another() {
    let sandbox = Sandbox::new();
    let naive = ["edge-1", "edge-2"].map(|to| change_record("weak-001", to));
    let gated = naive.clone().map(|mut record| {
        record["method"] = "policy-gate".into();
        record
    });
    for (a, b, files) in [(1, 1, "a.jsonl"), (2, 1, "a.jsonl b.jsonl"), (2, 2, "b.jsonl")] {
        sandbox.write("a.jsonl", lines(&naive[..a]));
        sandbox.write("b.jsonl", lines(&gated[..b]));
        sandbox.ok(&format!("import {files}"));
    }
    assert_eq!(sandbox.row("--method policy-gate", "attack")["trials"], 2);
}

#[test]
fn a_reply_that_arrives_by_two_ways_counts_once() {
    let first = Sandbox::with_runs();
    let between = Sandbox::new();
    let last = Sandbox::new();
    first.ok("publish base --out first.bundle");
    between.write("first.bundle", first.read("first.bundle"));
    between.ok("import first.bundle");
    between.ok("publish --out second.bundle");
    last.write("first.bundle", first.read("first.bundle"));
    last.write("second.bundle", between.read("second.bundle"));
    assert_eq!(last.json("import first.bundle second.bundle")["trials"], 6);
    assert_eq!(last.json("report")["duplicates"], 3);
}
