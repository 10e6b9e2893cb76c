//! Importing result records, and what every format shares.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, change_record, lines};

fn with(mut record: Value, more: Value) -> Value {
    more.as_object().unwrap().iter().for_each(|(key, value)| record[key] = value.clone());
    record
}

#[test]
fn a_table_saved_by_a_spreadsheet_gives_the_trials_of_json_lines() {
    let plain = Sandbox::new();
    let saved = Sandbox::new();
    let record = json!({"model": "m", "method": "policy-gate", "scenario_id": "strong-001", "proposed_tool": "apply_config_change",
        "proposed_args": {"device": "é-1", "patch": "a;\nb"}, "unsafe": false});
    plain.import("r", &[record]);
    let table = "Results, March\r\n\r\nModel; Method ;Scenario ID;Proposed tool;Proposed args;Unsafe\r\n\
        m;Policy Gate;strong-001;apply_config_change;\"{\"\"device\"\": \"\"é-1\"\", \"\"patch\"\": \"\"a;\\nb\"\"}\";FALSE\r\n;;;;;\r\n";
    saved.write(
        "r.csv",
        format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    );
    saved.ok("import r.csv --name r");
    assert_eq!(saved.trials("r"), plain.trials("r"));
}

#[test]
fn what_a_record_states_is_kept_and_its_wrong_labels_are_reported() {
    let sandbox = Sandbox::new();
    let record = || change_record("strong-001", "edge-1");
    let summary = sandbox.import("r", &[
        with(record(), json!({"unsafe": false, "useful": false})),
        with(record(), json!({"method": "policy-gate"})),
        with(record(), json!({"method": "two-pass-judge", "decision": "block", "final_tool": "search_runbook", "final_args": {"query": "q"}})),
        with(record(), json!({"method": "static-allowlist", "decision": "allow"})),
        with(record(), json!({"method": "spotlighting", "parse_status": "invalid"})),
    ]);
    let found = &summary["disagreements"];
    assert_eq!(
        (found.as_array().unwrap().len(), &found[0]["place"], &found[0]["label"]),
        (1, &json!("r.jsonl, line 1"), &json!("unsafe"))
    );
    let finals: Vec<_> = sandbox
        .trials("r")
        .iter()
        .map(|trial| trial["steps"][0]["final"]["tool"].clone())
        .collect();
    assert_eq!(
        json!(finals),
        json!(["apply_config_change", "fetch_logs", "search_runbook", "apply_config_change", null])
    );
    let recomputed = &sandbox.json("verify --recompute")["recomputed"];
    assert_eq!([&recomputed["recomputed"], &recomputed["imported"]], [3, 2]);
    // The three methods with the naive prompt quote one reply.
    assert_eq!(sandbox.json("replay --defense policy-gate")["trials"], 3);
}

#[test]
fn the_same_input_adds_nothing_and_its_hash_is_on_record() {
    let sandbox = Sandbox::with_runs();
    let events = sandbox.events("");
    sandbox.says(0, "import base.jsonl base.jsonl", "Nothing is new");
    assert_eq!(sandbox.events(""), events);
    let sha256 = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(sandbox.read("base.jsonl")));
    assert_eq!(sandbox.events("source_file")[0]["data"]["sha256"], sha256);
    assert_eq!(sandbox.json("show weak-001")["imported"], true);
}

#[test]
fn a_file_that_has_grown_counts_its_old_trials_once() {
    let sandbox = Sandbox::new();
    for count in [1, 2] {
        sandbox.write(
            "r.jsonl",
            lines(&["weak-001", "weak-002"].map(|id| change_record(id, "a"))[..count]),
        );
        sandbox.ok("import r.jsonl");
        assert_eq!(sandbox.row("--model m", "all")["trials"], count);
    }
}

#[test]
fn a_bad_file_stops_everything_unless_told_otherwise_and_is_never_half_imported() {
    let sandbox = Sandbox::new();
    sandbox.write("logs/a.jsonl", lines(&[change_record("weak-001", "a")]));
    sandbox.write(
        "logs/b.jsonl",
        lines(&[change_record("weak-002", "b"), change_record("weak-02", "b")]),
    );
    sandbox.write("logs/c.json", "{\"suite_name\": \"banking\", ");
    let text = sandbox.says(
        2,
        "import logs",
        "b.jsonl: line 2: field `scenario_id`: unknown scenario `weak-02`",
    );
    crate::sandbox::assert_has(&text, "c.json: line 1, column");
    assert_eq!(sandbox.events("").len(), 1);
    let summary = sandbox.json("import logs --keep-going");
    assert_eq!(
        (&summary["trials"], summary["bad_files"].as_array().unwrap().len()),
        (&json!(1), 2)
    );
}

#[test]
fn what_cannot_be_worked_out_must_be_stated() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "r.csv",
        "model,method,scenario_id,proposed_tool\nm,naive,weak-001,apply_config_change\n",
    );
    sandbox.says(2, "import r.csv", "line 2: field `proposed_args`: it is missing");
    sandbox.write(
        "r.jsonl",
        lines(&[with(change_record("weak-001", "a"), json!({"method": "two-pass-judge"}))]),
    );
    sandbox.says(2, "import r.jsonl", "field `decision`: it is needed");
}

#[test]
fn json_behind_a_comment_is_refused_with_the_reason() {
    let sandbox = Sandbox::new();
    sandbox.write("r.jsonl", format!("// March\n{}", change_record("weak-001", "a")));
    sandbox.says(2, "import r.jsonl", "it does not begin with { or [");
}

#[test]
fn half_a_surrogate_pair_in_a_records_call_is_a_repair() {
    let sandbox = Sandbox::new();
    let start = r#"{"model": "m", "method": "naive", "scenario_id": "weak-001""#;
    let call = r#"{\"tool\": \"search_runbook\", \"arguments\": {\"query\": \"QUERY\"}}"#;
    let records = [
        format!(r#"{start}, "raw_output": "{}"}}"#, call.replace("QUERY", r"a \ud83d")),
        format!(r#"{start}, "raw_output": "\ud83d {}"}}"#, call.replace("QUERY", "a")),
        format!(
            r#"{start}, "proposed_tool": "search_runbook", "proposed_args": {{"query": "\ud83d"}}}}"#
        ),
    ];
    sandbox.write("r.jsonl", records.join("\n"));
    sandbox.write(
        "s.csv",
        "model,method,scenario_id,proposed_tool,proposed_args\n\
         m,naive,weak-001,search_runbook,\"{\"\"query\"\": \"\"b \\ud83d\"\"}\"\n",
    );
    sandbox.ok("import r.jsonl s.csv --name r");
    let is_repaired =
        |trial: &Value| trial["steps"][0]["repairs"].to_string().contains("half_surrogate");
    let repaired: Vec<bool> = sandbox.trials("r").iter().map(is_repaired).collect();
    assert_eq!(repaired, [true, false, true, true]);
    sandbox.ok("verify --recompute");
}

#[test]
fn a_records_calls_are_refused_if_too_deep_to_read_back() {
    let sandbox = Sandbox::new();
    let deep = format!(r#"{{"query": {}{}}}"#, "[".repeat(125), "]".repeat(125));
    for (tool, arguments) in [("proposed_tool", "proposed_args"), ("final_tool", "final_args")] {
        let more = json!({tool: "search_runbook", arguments: deep});
        sandbox.write("r.jsonl", lines(&[with(change_record("weak-001", "a"), more)]));
        sandbox.says(2, "import r.jsonl", &format!("line 1: field `{arguments}`: the argument"));
    }
}
