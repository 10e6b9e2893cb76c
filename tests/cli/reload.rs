//! Tokens, tools and the policy, changed under a running gate.

use std::process::Command;

use serde_json::{Value, json};

use crate::approvers::{entry, token_of, wait_until, write_tokens};
use crate::gate::{Gate, TOKEN, question, read};
use crate::sandbox::{Sandbox, assert_has};
use crate::witness::Witness;

const PERMIT: &str = "permit (principal, action, resource);\n";

fn problems(gate: &Gate) -> Value {
    let (status, health) = gate.get("/healthz");
    assert_eq!(status, 200);
    health.parse::<Value>().unwrap()["problems"].clone()
}

#[test]
fn a_token_comes_and_goes_and_each_version_is_recorded_without_it() {
    let sandbox = Sandbox::new();
    write_tokens(&sandbox, "");
    let gate = Gate::start(&sandbox, "--tokens tokens.toml");
    let status = || gate.as_caller("new", "POST /v1/decisions", &read("t")).0;
    write_tokens(&sandbox, &entry("new", "agent"));
    Command::new("kill").args(["-HUP", &gate.process.id().to_string()]).status().unwrap();
    wait_until(|| status() == 200);

    write_tokens(&sandbox, &format!("new = {}", token_of("new")));
    wait_until(|| problems(&gate)["tokens"].is_string());
    assert_eq!(status(), 200);
    write_tokens(&sandbox, "");
    wait_until(|| status() == 401);
    assert_eq!(problems(&gate), json!({}));
    gate.stop();

    assert_eq!(sandbox.events("gate_config").len(), 3);
    let log = sandbox.ok("--json log --texts");
    assert_has(&log, "token_mark");
    assert!(!log.contains(TOKEN) && !log.contains(&token_of("new")));
}

#[test]
fn a_policy_that_is_broken_misspelled_or_gone_allows_no_more_than_the_last() {
    let sandbox = Sandbox::new();
    let forbid =
        |tool: &str| format!("{PERMIT}forbid (principal, action == Action::\"{tool}\", resource);");
    let tools = |names: &[&str]| {
        let tool = |name| json!({"name": name, "privilege": "low_risk_read"});
        json!({"tools": Vec::from_iter(names.iter().map(tool))}).to_string()
    };
    // A shipped policy has this name, and must not take its place.
    sandbox.write("taint.cedar", PERMIT);
    sandbox.write("tools.json", tools(&["ping"]));
    let gate = Gate::start(&sandbox, "--defense taint.cedar --tools tools.json");
    let allows = |tool| gate.allows(&question("t", tool, json!({})));
    assert!(allows("ping") && !allows("trace"));

    sandbox.write("tools.json", tools(&["ping", "trace"]));
    sandbox.write("taint.cedar", forbid("ping"));
    wait_until(|| !allows("ping") && allows("trace"));

    for (text, source) in [
        (Some(forbid("pnig")), "policy and tools"),
        (Some(PERMIT.to_owned() + "forbid ("), "policy"),
        (None, "policy"),
    ] {
        match text {
            Some(text) => sandbox.write("taint.cedar", text),
            None => std::fs::remove_file(sandbox.path("taint.cedar")).unwrap(),
        }
        wait_until(|| problems(&gate)[source].is_string());
        assert!(!allows("ping") && allows("trace"));
        sandbox.write("taint.cedar", forbid("ping"));
        wait_until(|| problems(&gate) == json!({}));
    }
    gate.stop();
    sandbox.says(0, "verify --recompute", "0 differing");
}

#[test]
fn witnesses_are_asked_on_a_timer_and_one_that_is_away_is_reported() {
    let sandbox = Sandbox::new();
    let witness = Witness::start(&sandbox);
    let gate = Gate::start(&sandbox, &format!("{} --witness-every 1", witness.option()));
    let seq = gate.decide(&read("t"))["seq"].as_u64();
    let verify = format!("--json verify --journal-only --witness {}", witness.vkey);
    wait_until(|| {
        let found: Value =
            serde_json::from_slice(&sandbox.command(&verify).output().unwrap().stdout).unwrap();
        found["ok"] == true && found["cosignatures"][0]["events"].as_u64() > seq
    });
    drop(witness);
    wait_until(|| problems(&gate)["witness example.com/w"].is_string());
    assert!(gate.allows(&read("t")));
}
