//! Ledgers that the first release's gate wrote, under version 1 of the pipeline, go on under this one.
//! `tests/python/make_gate_fixtures.py` made them.

use serde_json::json;

use crate::gate::*;
use crate::sandbox::{Sandbox, assert_has, files_under, project};

fn stored(ledger: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    for (name, bytes) in files_under(project("tests/upgrade/gate").as_ref()) {
        sandbox.write(name.to_str().unwrap(), bytes);
    }
    sandbox.copy(ledger, "ledger");
    sandbox
}

#[test]
fn a_gate_goes_on_with_its_uses_its_keys_and_its_taint() {
    let sandbox = stored("in-use");
    sandbox.ok("verify --recompute");
    let gate = Gate::start(&sandbox, "--approvals approvals.csv --defense gate.cedar");
    let (status, answer) = gate.send("POST /v1/decisions", &with_key("k"), &change("t", "edge-1"));
    assert_eq!((status, &answer["replayed"]), (200, &json!(true)));
    let decision = |asked| gate.decide(&asked)["decision"].clone();
    assert_eq!([0; 2].map(|_| decision(change("t", "edge-1"))), ["allow", "block"]);
    // The old version allowed the second of these, in this very trial.
    let logs = |device| decision(question("t", "fetch_logs", json!({"device": device})));
    assert_eq!(["core-8", "core-9", "core-7"].map(logs), ["block", "block", "allow"]);
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(sandbox.json("verify --recompute")["recomputed"]["differing"], 0);
}

#[test]
fn a_new_replay_decides_under_the_new_version_and_a_new_scoring_keeps_the_old_decisions() {
    let sandbox = stored("in-use");
    assert_eq!(sandbox.json("replay chat --defense gate.cedar")["blocked"], 1);
    let rescore = "--scoring PROJECT/policies/strict.toml";
    assert_eq!(sandbox.json(&format!("replay gated {rescore} --name scored"))["blocked"], 0);
    assert_eq!(sandbox.json("replay scored --name again")["blocked"], 0);
    sandbox.ok("replay live --defense gate.cedar");
    sandbox.ok(&format!("replay live {rescore}"));
    sandbox.ok("verify --recompute");
}

#[test]
fn an_old_bundle_is_judged_by_its_own_ledgers_history() {
    let old = stored("in-use");
    let new = Sandbox::with_runs();
    new.write("old.bundle", old.read("in-use.bundle"));
    new.ok("import old.bundle");
    new.ok("verify --recompute");
    new.ok("publish --out all.bundle");

    let third = Sandbox::with_runs();
    third.write("all.bundle", new.read("all.bundle"));
    third.ok("import all.bundle");
    third.ok("verify --recompute");
}

#[test]
fn device_and_change_outlive_a_secret_in_an_old_calls_patch() {
    let sandbox = stored("in-use");
    sandbox.write("secret", "mtu 9000\n");
    sandbox.ok("redact --text-file secret --reason password");
    sandbox.ok("audit --change-request CHG1 --format evidence --out e");
    for source in ["audit", "audit --from e"] {
        let calls = sandbox.json(&format!("{source} --change-request CHG1"))["calls"].take();
        assert_eq!(
            (&calls[0]["arguments"], &calls[0]["devices"]),
            (&json!(null), &json!(["edge-1"]))
        );
    }
    sandbox.ok("verify e --recompute --accept withheld");
    sandbox.ok("redact --text edge-1 --reason name");
    assert!(!sandbox.ok("--json log --texts").contains("edge-1"));
    sandbox.ok("verify --recompute --accept withheld");
}

#[test]
fn readers_name_a_call_that_cannot_be_read_and_go_on() {
    let sandbox = stored("too-deep");
    for command in ["audit", "show t", "export --out out", "replay live --defense none"] {
        sandbox.says(0, command, "event 7: its call is nested too deep");
    }
    let calls = sandbox.json("audit")["calls"].take();
    assert_eq!(
        [&calls[0]["arguments"], &calls[1]["arguments"]],
        [&json!(null), &json!({"device": "b"})]
    );
    assert_has(&sandbox.ok("audit"), "[unreadable]");
    sandbox.says(1, "verify --recompute", "is unreadable");
    assert_eq!(Gate::start(&sandbox, "").verdict(&read("t")), "allow low_risk");
}
