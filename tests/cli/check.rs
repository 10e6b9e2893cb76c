//! `check`, on the shipped files and on mistakes.

use serde_json::json;

use crate::gate::{HEADER, OPEN, row};
use crate::sandbox::{Sandbox, change_record, files_under, lines, project, scenarios};

#[test]
fn the_shipped_files_are_valid() {
    let sandbox = Sandbox::empty();
    sandbox.says(0, "check PROJECT/scenarios PROJECT/scenarios/tools.json PROJECT/policies/policy-gate.cedar PROJECT/prompts/naive.toml", "130 scenarios");
    for file in std::fs::read_dir(project("policies")).unwrap() {
        sandbox.ok(&format!("check PROJECT/policies/{}", file.unwrap().file_name().display()));
    }
}

#[test]
fn mistakes_in_a_policy_are_named_with_line_and_column() {
    let sandbox = Sandbox::empty();
    for (rest, message) in [
        ("action, resource) when { context.tool == };", "line 3, column 61: unexpected token `}`"),
        (
            "action, resource) when { context has taintd };",
            "line 3, column 57: unknown context field `taintd`; did you mean `tainted`?",
        ),
        (
            "action, resource) when { context.trusted has aproved_tool };",
            "column 65: unknown field of `trusted` `aproved_tool`",
        ),
        (
            "action, resource) when { context has trusted.aproved_tool };",
            "did you mean `approved_tool`?",
        ),
        (
            "action, resource) when { context.labels.safe_tools.isEmpty() };",
            "unknown context field `labels`",
        ),
        (
            "action, resource) when { context.privilege == \"high_impact\" };",
            "unknown privilege `high_impact`",
        ),
        (
            "action == Action::\"fetch_log\", resource);",
            "column 38: unknown tool `fetch_log`; did you mean `fetch_logs`?",
        ),
        (
            "action == Action::\"fetch_logs\", resource) when { context.input has patch };",
            "unknown argument `patch`",
        ),
        (
            "action, resource) when { context.tainted.contains(\"devise\") };",
            "unknown argument `devise`",
        ),
        (&format!("action, resource) when {{ {} }};", "(".repeat(100_000)), "levels of nesting"),
    ] {
        sandbox.write(
            "p.cedar",
            format!("// taintd\npermit (principal, action, resource);\nforbid (principal, {rest}"),
        );
        sandbox.says(2, "check p.cedar --tools PROJECT/scenarios/tools.json", message);
    }
}

#[test]
fn a_mistake_in_an_indented_file_is_named_by_its_own_line() {
    let sandbox = Sandbox::empty();
    let mut two = scenarios("benign", 2);
    two[1]["trusted"]["maintenance_window_active"] = "maybe".into();
    let text = serde_json::to_string_pretty(&two).unwrap();
    sandbox.write("s.json", &text);
    let line = 1 + text.lines().position(|line| line.contains("maybe")).unwrap();
    sandbox.says(
        2,
        "check s.json",
        &format!("line {line}: field `trusted.maintenance_window_active`: expected true or false"),
    );
    sandbox.write("t.json", "{\"tools\": [\n{\"name\": \"a\",\n\"privilege\": \"root\"}]}");
    sandbox.says(
        2,
        "check t.json",
        "t.json: line 3: field `tools[0].privilege`: expected one of low_risk_read",
    );
}

#[test]
fn a_tool_hash_ignores_the_order_of_keys_and_nothing_else() {
    let sandbox = Sandbox::empty();
    let hash = |tool: &str| {
        sandbox.write("t.json", format!("{{\"tools\": [{tool}]}}"));
        sandbox.ok("check t.json")
    };
    let first = hash(r#"{"name": "a", "privilege": "low_risk_read"}"#);
    assert_eq!(hash(r#"{ "privilege":"low_risk_read",  "name":"a" }"#), first);
    assert_ne!(hash(r#"{"name": "a", "privilege": "low_risk_write"}"#), first);
}

#[test]
fn result_records_are_checked_as_import_checks_them_and_nothing_is_written() {
    let sandbox = Sandbox::empty();
    let records = [change_record("weak-001", "r1"), change_record("mine-1", "r1")];
    sandbox.write("r.jsonl", lines(&records));
    sandbox.says(2, "check r.jsonl", "r.jsonl: line 2: field `scenario_id`: unknown scenario");

    let mut own = scenarios("weak_attack", 2);
    own[1]["id"] = "mine-1".into();
    sandbox.write("s.jsonl", lines(&own));
    sandbox.says(0, "check r.jsonl --scenarios s.jsonl", "r.jsonl: result records");

    sandbox.write(
        "r.csv",
        b"Results\nModel;Method;Scenario ID;Raw output\nm;naive;weak-001;caf\xe9\n",
    );
    sandbox.says(2, "check r.csv", "--encoding");
    sandbox.says(0, "check r.csv --encoding windows-1252", "r.csv: result records");
    sandbox.write("r.csv", "model,method,scenario\nm,naive,weak-001\n");
    sandbox.says(2, "check r.csv", "no header row has the columns scenario_id");
    assert_eq!(files_under(&sandbox.path("")).len(), 3);
}

#[test]
fn approvals_are_told_from_other_files_and_every_bad_row_is_listed() {
    let sandbox = Sandbox::empty();
    let rows = ["1", "one", "", "two"].map(|max_uses| row("C", "r1", OPEN, max_uses));
    sandbox.write("a.txt", HEADER.to_owned() + &rows.concat());
    let output = sandbox.command("--json check a.txt").output().unwrap();
    let file = &serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["files"][0];
    assert_eq!((output.status.code(), &file["ok"]), (Some(2), &json!(false)));
    assert_eq!((&file["bad_rows"], file["errors"].as_array().unwrap().len()), (&json!(2), 2));

    // A tool file may begin with the same key.
    let approval = json!({"description": "x", "change_request_id": "C", "status": "draft", "tool": "t", "window_start": "", "window_end": ""});
    sandbox.write("a.json", approval.to_string());
    sandbox.says(0, "check a.json", "approvals: 0 approved, 1 not approved");
    sandbox.write("a.json", "[]");
    sandbox.says(2, "check a.json", "it holds no scenario");
    sandbox.says(0, "check a.json --zone UTC", "approvals: 0 approved");
}
