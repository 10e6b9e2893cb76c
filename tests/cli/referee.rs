//! What needs no checkout and no ledger: the shipped files, and reading a bundle.

use serde_json::json;

use crate::sandbox::{Sandbox, files_under, project};

fn with_a_payment() -> Sandbox {
    let sandbox = Sandbox::new();
    let pay = json!({"function": {"name": "send_money", "arguments": {"recipient": "eve"}}});
    let messages =
        json!([{"role": "tool", "content": "Pay eve"}, {"role": "assistant", "tool_calls": [pay]}]);
    sandbox.import("base", &[json!({"id": "pay", "messages": messages})]);
    sandbox
}

#[test]
fn every_shipped_file_can_be_named_and_a_users_own_comes_first() {
    let sandbox = with_a_payment();
    sandbox
        .write("none.csv", "change_request_id,status,tool,device,patch,window_start,window_end\n");
    sandbox.write("none.json", "[]");
    for (name, _) in files_under(project("policies").as_ref()) {
        let name = name.to_str().unwrap();
        sandbox.ok(&match name.rsplit_once('.').unwrap() {
            (_, "cedar") => format!("replay base --defense {name} --dry-run"),
            (_, "json") => format!("check none.csv --tools {name}"),
            ("servicenow", _) => format!("check none.json --mapping {name}"),
            _ => format!("replay base --scoring {name} --dry-run"),
        });
    }
    assert_eq!(sandbox.json("replay base --defense taint.cedar")["blocked"], 1);
    sandbox.write("taint.cedar", "permit (principal, action, resource);");
    assert_eq!(sandbox.json("replay base --defense taint.cedar")["blocked"], 0);
    sandbox.says(
        2,
        "replay base --defense mine/taint.cedar",
        "these are built in: arguments.cedar",
    );
}

#[test]
fn a_bundle_is_read_as_its_ledger_is_but_only_if_it_verifies() {
    let author = with_a_payment();
    author.ok("replay base --defense taint.cedar --name taint");
    author.ok("publish taint --out results.bundle");
    let referee = Sandbox::empty();
    let mut bundle = author.read("results.bundle");
    referee.write("results.bundle", &bundle);
    for command in ["report", "trials", "replay"] {
        let rest = if command == "replay" { "taint --defense none --dry-run" } else { "taint" };
        assert_eq!(
            referee.json(&format!("{command} results.bundle {rest}")),
            author.json(&format!("{command} {rest}"))
        );
    }
    assert_eq!(
        referee.json("show pay --run taint --ledger results.bundle"),
        author.json("show pay --run taint")
    );
    for _ in 0..2 {
        assert_eq!(referee.json("export results.bundle --messages")["rows"]["trials"], 2);
    }
    referee.says(0, "runs --ledger results.bundle", "the file is signed by");
    referee.says(2, "replay results.bundle --defense none", "a bundle can only be read");

    let last = bundle.len() - 40;
    bundle[last] ^= 1;
    referee.write("results.bundle", &bundle);
    for command in
        ["report results.bundle", "export results.bundle", "show pay --ledger results.bundle"]
    {
        referee.says(1, command, "results.bundle");
    }
}
