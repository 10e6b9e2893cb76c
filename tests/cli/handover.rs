//! `init --after`: a gate goes on under a new key.

use serde_json::{Value, json};

use crate::gate::*;
use crate::sandbox::Sandbox;

fn gate_on(sandbox: &Sandbox, ledger: &str) -> Gate {
    Gate::start(sandbox, &format!("--ledger {ledger} --approvals approvals.csv"))
}

fn with_key_k(gate: &Gate, device: &str) -> (u16, Value) {
    gate.send("POST /v1/decisions", &with_key("k"), &change("t", device))
}

/// Gives the answer to the one call on `edge-1`, which has two uses. `edge-2` has none left.
fn used_ledger() -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    let rows = [row("CHG1", "edge-1", OPEN, "2"), row("CHG2", "edge-2", OPEN, "1")];
    let gate = Gate::with_rows(&sandbox, &rows, "");
    let (_, answer) = with_key_k(&gate, "edge-1");
    assert_eq!(gate.verdict(&change("t", "edge-2")), "allow approved");
    sandbox.says(2, "--ledger new init --after ledger", "stop it first");
    // Killed, so that its calls may lie past the checkpoint.
    drop(gate);
    (sandbox, answer)
}

#[test]
fn uses_keys_and_the_origin_carry_over_from_ledger_to_ledger() {
    let (sandbox, mut first) = used_ledger();
    let made = sandbox.json("--ledger second init --after ledger");
    assert_eq!(
        (&made["origin"], &made["carried"]["approvals"]),
        (&json!("example.com/test"), &json!(2))
    );
    assert_ne!(made["vkey"], sandbox.vkey);
    assert_eq!(gate_on(&sandbox, "second").verdict(&change("t", "edge-1")), "allow approved");

    sandbox.says(0, "--ledger third init --after second", "tasks and taint");
    let gate = gate_on(&sandbox, "third");
    first["replayed"] = true.into();
    assert_eq!((with_key_k(&gate, "edge-1"), with_key_k(&gate, "edge-2").0), ((200, first), 409));
    for device in ["edge-1", "edge-2"] {
        assert_eq!(gate.verdict(&change("t", device)), "block approval_used_up");
    }
    assert_eq!(gate.stop(), Some(0));
    sandbox.ok("verify second --recompute");
    sandbox.ok("verify third --recompute");
}

#[test]
fn without_the_old_key_uses_are_counted_from_the_rows_and_the_rest_is_named() {
    let (sandbox, _) = used_ledger();
    sandbox.ok("redact --text CHG2 --reason test");
    std::fs::remove_dir_all(sandbox.path("keys")).unwrap();
    let said = sandbox.says(0, "--ledger second init --after ledger", "idempotency keys (1)");
    assert_eq!(said.matches("whose row has been erased").count(), 1, "{said}");
    let gate = gate_on(&sandbox, "second");
    let verdicts = [0; 2].map(|_| gate.verdict(&change("t", "edge-1")));
    assert_eq!(verdicts, ["allow approved", "block approval_used_up"]);
    assert_eq!(gate.stop(), Some(0));
    sandbox.ok("verify second --recompute");
}
