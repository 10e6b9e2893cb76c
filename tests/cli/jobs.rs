//! Commands that write while a gate holds the ledger.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Barrier, Mutex, mpsc};

use serde_json::{Value, json};

use crate::gate::{Gate, OPEN, change, question, read, row};
use crate::mock::{self, Mock};
use crate::redact::files_with_secret;
use crate::sandbox::{Sandbox, assert_has, change_record, lines, printed};
use crate::witness::Witness;

/// Enough for several frames, so that the gate's own events come in between.
fn many_records() -> Vec<Value> {
    let record = |repeat: usize| {
        let mut record = change_record("weak-001", &format!("edge-{repeat}"));
        record["repeat"] = repeat.into();
        record
    };
    (0..600).map(record).collect()
}

fn assert_on_record(sandbox: &Sandbox, answers: &[Value]) {
    let events = sandbox.events("");
    for answer in answers {
        let event = &events[answer["seq"].as_u64().unwrap() as usize];
        assert_eq!((&event["kind"], &event["run"]), (&json!("decision"), &json!("live")));
    }
}

#[test]
fn an_import_and_a_replay_give_what_they_give_alone_and_decisions_go_on() {
    let record = |sandbox: &Sandbox| {
        sandbox.import("base", &many_records());
        sandbox.ok("replay base --defense policy-gate --name gated");
    };
    let alone = Sandbox::new();
    record(&alone);

    let sandbox = Sandbox::new();
    let gate = Gate::with_rows(&sandbox, &[row("CHG1", "edge-1", OPEN, "1")], "");
    assert_eq!(gate.verdict(&change("before", "edge-1")), "allow approved");
    let answers = gate.decide_during(|| record(&sandbox));
    assert_eq!(gate.verdict(&change("after", "edge-1")), "block approval_used_up");
    for run in ["base", "gated"] {
        assert_eq!(sandbox.row(run, "all"), alone.row(run, "all"));
    }
    assert_eq!(sandbox.json("import base.jsonl")["trials"], 0);

    drop(gate);
    let gate = Gate::start(&sandbox, "--approvals approvals.csv");
    assert_eq!(gate.verdict(&change("restarted", "edge-1")), "block approval_used_up");
    assert_eq!(gate.stop(), Some(0));
    assert_on_record(&sandbox, &answers);
    assert_eq!(sandbox.json("verify --recompute")["sled_checked"], true);

    let events = sandbox.events("");
    let first = events.iter().position(|event| event["run"] == "base").unwrap();
    let last = events.iter().rposition(|event| event["run"] == "base").unwrap();
    assert!(events[first..last].iter().any(|event| event["run"] == "live"));
}

#[test]
fn a_bundle_of_the_live_run_is_witnessed_and_goes_into_another_gates_ledger() {
    let sandbox = Sandbox::with_runs();
    let witness = Witness::start(&sandbox);
    let gate = Gate::with_rows(&sandbox, &[row("CHG1", "edge-1", OPEN, "1")], "");
    assert_eq!(gate.verdict(&change("t", "edge-1")), "allow approved");
    gate.decide_during(|| drop(sandbox.ok(&format!("publish --out b {}", witness.option()))));
    sandbox.ok(&format!("verify b --recompute --key {} --witness {}", sandbox.vkey, witness.vkey));
    assert_eq!(gate.stop(), Some(0));
    sandbox.ok("verify --recompute");

    // The copied use is the other gate's, and spends nothing here.
    let other = Sandbox::new();
    other.write("b", sandbox.read("b"));
    let gate = Gate::with_rows(&other, &[row("CHG1", "edge-1", OPEN, "1")], "");
    gate.decide_during(|| drop(other.ok(&format!("import b --key {}", sandbox.vkey))));
    assert_eq!(other.row("gated", "all"), sandbox.row("gated", "all"));
    assert_eq!(gate.verdict(&change("t", "edge-1")), "allow approved");
    assert_eq!(gate.verdict(&change("t", "edge-1")), "block approval_used_up");
    assert_eq!(gate.stop(), Some(0));
    other.ok("verify --recompute");
}

#[test]
fn a_redaction_leaves_the_files_and_the_gate_decides_as_after_a_restart() {
    let sandbox = Sandbox::new();
    let policy = r#"permit (principal, action, resource);
        forbid (principal, action, resource) when { context.tainted.contains("query") };"#;
    sandbox.write("taint.cedar", policy);
    let search = |query: &str| question("t", "search_runbook", json!({"query": query}));
    let gate = Gate::start(&sandbox, "--defense taint.cedar");
    assert_eq!(gate.report(&gate.decide(&read("t")), "The password is hunter2"), 200);
    assert_eq!(gate.decide(&search("flapping"))["decision"], "allow");

    let answers = gate.decide_during(|| {
        assert_eq!(sandbox.json("redact --text hunter2 --reason leaked")["texts"], 1);
    });
    assert_eq!(files_with_secret(&sandbox), [""; 0]);
    // With the result gone, it can no longer tell that a value was not in it.
    let verdict = gate.verdict(&search("duplex"));
    assert_has(&verdict, "block");
    assert_eq!(gate.stop(), Some(0));

    let gate = Gate::start(&sandbox, "--defense taint.cedar");
    assert_eq!(gate.verdict(&search("duplex")), verdict);
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(files_with_secret(&sandbox), [""; 0]);
    assert_on_record(&sandbox, &answers);
    sandbox.says(0, "verify --recompute --accept withheld", "1 redacted");
}

#[test]
fn one_job_writes_at_a_time_and_one_that_loses_its_gate_can_go_on() {
    static SECOND_REQUEST: Barrier = Barrier::new(2);
    let (go_on, may_go_on) = mpsc::channel::<()>();
    let may_go_on = Mutex::new(may_go_on);
    let mock = Mock::chat(move |request| {
        if request.number == 1 {
            SECOND_REQUEST.wait();
            let _ = may_go_on.lock().unwrap().recv();
        }
        mock::gullible(request)
    });
    let (sandbox, run) = crate::run::set_up(&mock);
    let run = format!("{run} --method naive --concurrency 1 --name base");
    let gate = Gate::start(&sandbox, "");

    std::thread::scope(|scope| {
        let job = scope.spawn(|| sandbox.command(&run).output().unwrap());
        SECOND_REQUEST.wait();
        assert_eq!(gate.verdict(&read("t")), "allow low_risk");
        sandbox.says(2, "stress", "one command writes beside the gate at a time");
        drop(gate);
        drop(go_on);
        let ended = job.join().unwrap();
        assert_eq!(ended.status.code(), Some(2));
        assert_has(&printed(&ended), "if the gate has stopped");
    });

    let gate = Gate::start(&sandbox, "");
    assert_eq!(sandbox.json(&run)["trials"], 4);
    // Only the reply that came while no gate was there is asked for twice.
    assert_eq!(mock.chats().len(), 5);
    assert_eq!(gate.stop(), Some(0));
    sandbox.ok("verify --recompute");
}

#[test]
fn without_the_signing_key_nothing_is_taken() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    let events = sandbox.events("");
    sandbox.write("r.jsonl", lines(&[change_record("weak-001", "edge-1")]));
    let mut import = sandbox.command("import r.jsonl");
    let refused = import.env("GATELEDGER_KEYS", "no-keys").output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert_has(&printed(&refused), "signing key");

    // A nonce, and a message under a wrong MAC: all that comes back is the gate's own nonce.
    let connect = || UnixStream::connect(sandbox.path("ledger/gate.sock")).unwrap();
    let mut stranger = connect();
    let mut answer = Vec::new();
    stranger.write_all(&[&[7; 32][..], &2_u32.to_le_bytes(), &[0; 2 + 32]].concat()).unwrap();
    stranger.read_to_end(&mut answer).unwrap();
    assert_eq!((answer.len(), sandbox.events("")), (32, events));

    // Nor do silent connections keep out one who has the key.
    let _silent = Vec::from_iter((0..10).map(|_| connect()));
    assert_eq!(sandbox.json("import r.jsonl")["trials"], 1);
    assert_eq!(gate.stop(), Some(0));
    assert!(!sandbox.path("ledger/gate.sock").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn the_ledgers_path_may_be_longer_than_a_sockets() {
    let sandbox = Sandbox::empty();
    let ledger = format!("--ledger {}", "folder/".repeat(20));
    sandbox.ok(&format!("{ledger} init"));
    let _gate = Gate::start(&sandbox, &ledger);
    sandbox.write("r.jsonl", lines(&[change_record("weak-001", "edge-1")]));
    assert_eq!(sandbox.json(&format!("{ledger} import r.jsonl"))["trials"], 1);
}
