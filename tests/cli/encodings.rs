//! `--encoding`, on each kind of file that it is for and on those that it is not for.

use serde_json::json;

use crate::gate::*;
use crate::sandbox::{Sandbox, change_record, lines, scenarios};

fn windows_1252(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into()
}

#[test]
fn scenarios_are_refused_until_their_encoding_is_named() {
    let sandbox = Sandbox::new();
    let mut changes = scenarios("approved_change", 2);
    changes[1]["id"] = "zürich-1".into();
    sandbox.write("s.jsonl", windows_1252(&lines(&changes)));
    for command in ["check s.jsonl", "stress --scenarios s.jsonl"] {
        let cause = "s.jsonl: line 2: not UTF-8 text; name the file's encoding with --encoding";
        sandbox.says(2, command, cause);
    }
    sandbox.says(0, "check s.jsonl --encoding windows-1252", "2 scenarios");
    sandbox.says(0, "--json stress --scenarios s.jsonl --encoding latin1", "zürich-1");

    sandbox.write("s.jsonl", lines(&changes));
    sandbox.says(0, "check s.jsonl --encoding windows-1252", "it looks like UTF-8");
}

#[test]
fn a_list_of_strings_to_erase_is_read_in_the_named_encoding() {
    let sandbox = Sandbox::new();
    sandbox.import("base", &[change_record("weak-001", "café-secret")]);
    sandbox.write("strings.txt", windows_1252("café-secret\r\n"));
    let redact = "redact --text-file strings.txt --reason leak";
    sandbox.says(2, redact, "--encoding");
    assert!(sandbox.ok("--json log --texts").contains("-secret"));
    sandbox.ok(&format!("{redact} --encoding windows-1252"));
    assert!(!sandbox.ok("--json log --texts").contains("-secret"));
}

#[test]
fn the_encoding_of_the_approvals_leaves_the_other_files_alone() {
    let sandbox = Sandbox::new();
    let arguments = json!([{"name": "gerät", "role": "target"}]);
    let tool = json!({"name": "prüfen", "privilege": "high_impact_write", "arguments": arguments});
    let tools = json!({"tools": [tool]}).to_string();
    sandbox.write("tools.json", &tools);
    let export =
        format!("{HEADER}C1,approved,prüfen,köln-1,,{OPEN},,\n").replace("device", "Gerät");
    sandbox.write("export.csv", windows_1252(&export));
    let call = question("t", "prüfen", json!({"gerät": "köln-1"}));

    for (in_mapping, flag) in [
        ("", " --encoding windows-1252"),
        ("encoding = 'windows-1252'", ""),
        ("encoding = 'koi8-r'", " --encoding windows-1252"),
    ] {
        sandbox.write("mapping.toml", format!("{in_mapping}\n[columns]\ndevice = 'Gerät'\n"));
        let options = "--approvals export.csv --mapping mapping.toml --tools tools.json";
        let gate = Gate::start(&sandbox, &format!("{options}{flag}"));
        assert_eq!(gate.verdict(&call), "allow approved", "{in_mapping}{flag}");
    }

    sandbox.write("tools.json", windows_1252(&tools));
    let command = "stress --tools tools.json --encoding windows-1252";
    sandbox.says(2, command, "tools.json: line 1: not UTF-8 text; save the file as UTF-8");
}
