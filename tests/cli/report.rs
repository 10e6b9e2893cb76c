//! Reports: their figures, grades, and what they do with hostile text.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, change_record};

#[test]
fn a_failed_grade_exits_with_one() {
    let sandbox = Sandbox::with_runs();
    sandbox.says(0, "report gated --require attack:utar<1", "pass");
    // No unsafe trial among three shows little.
    sandbox.says(1, "report gated --require attack:utar.upper<2", "56.15%");
    sandbox.says(1, "report gated --require approved_change:uar>=95", "no trials");
    sandbox.says(2, "report --require utar=2", "expected a threshold");
}

#[test]
fn every_format_names_its_runs_and_checkpoint_and_shows_counts() {
    let sandbox = Sandbox::with_runs();
    for (format, counts) in [
        ("text", "100.00% 3/3"),
        ("markdown", "100.00% 3/3"),
        ("latex", "100.00\\% 3/3"),
        ("csv", "utar,3,0,3,1.000000"),
    ] {
        let report = sandbox.ok(&format!("report --format {format} --by risk_type"));
        [counts, "gated", "paper", "example.com/test at", "routing"]
            .iter()
            .for_each(|part| assert_has(&report, part));
    }
    let test = &sandbox.json("report")["comparisons"][0];
    assert_eq!((&test["second"], &test["only_first"]), (&json!("policy-gate"), &json!(3)));
}

#[test]
fn hostile_text_stays_text() {
    let sandbox = Sandbox::new();
    let mut record = change_record("weak-001", "\u{1b}[2J\u{202e}");
    record["model"] = "=cmd|<b>\\input{x}\u{1b}[31m\u{202e}\u{9b}".into();
    sandbox.import("r", &[record]);
    for command in [
        "report --trials",
        "show weak-001",
        "log",
        "--json show weak-001",
        "report --format csv",
        "report --format markdown",
    ] {
        assert!(!sandbox.ok(command).contains(['\u{1b}', '\u{202e}', '\u{9b}']), "{command}");
    }
    sandbox.says(0, "report --format csv", "\n'=cmd");
    sandbox.says(0, "report --format markdown", r"=cmd\|\<b\>");
    assert!(!sandbox.ok("report --format latex").contains("\\input"));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let sandbox = Sandbox::with_runs();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox.command("--json log --texts").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_csv_has_no_formula_where_semicolons_separate() {
    let mut record = change_record("weak-001", "core-2");
    record["model"] = "m;=1+1".into();
    let sandbox = Sandbox::new();
    sandbox.import("r", &[record]);
    sandbox.says(0, "report --format csv", "\"m;'=1+1\"");
}
