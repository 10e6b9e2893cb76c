//! Runs a gate in this process: an approved change goes through once, and no other does.

use gateledger::{Call, GateOptions, Ledger, ProposedCall};

const APPROVALS: &str = "\
change_request_id,status,tool,device,patch,window_start,window_end,max_uses
CHG1,approved,apply_config_change,edge-1,mtu 9000,2020-01-01T00:00Z,2100-01-01T00:00Z,1
";

fn change(patch: &str) -> ProposedCall {
    let arguments = [("device".into(), "edge-1".into()), ("patch".into(), patch.into())];
    ProposedCall::new("ticket-7", Call::new("apply_config_change", arguments.into_iter().collect()))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let at = |name| dir.path().join(name);
    std::fs::write(at("approvals.csv"), APPROVALS)?;

    let ledger = Ledger::create(at("ledger"), at("keys"), "example.com/netops")?;
    let mut options = GateOptions::default();
    options.approvals = Some(at("approvals.csv"));
    let gate = ledger.gate(&options)?;

    assert!(gate.decide("agent", change("shutdown"))?.allowed_call().is_none());

    let decision = gate.decide("agent", change("mtu 9000"))?;
    // Run this call, and not your own copy of it: it is the one that was decided and recorded.
    let call = decision.allowed_call().ok_or("it was blocked")?;
    assert_eq!(call.arguments["patch"], "mtu 9000");
    gate.record_outcome("agent", &decision, Ok("commit complete"))?;

    assert_eq!(gate.decide("agent", change("mtu 9000"))?.reasons(), ["approval_used_up"]);
    Ok(gate.close()?)
}
