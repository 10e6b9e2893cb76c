//! Finds the calls to one device, and gives an auditor evidence of them to check offline.

use gateledger::{AuditOptions, Call, GateOptions, Ledger, ProposedCall, VerifyOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let at = |name| dir.path().join(name);
    let ledger = Ledger::create(at("ledger"), at("keys"), "example.com/netops")?;

    let gate = ledger.gate(&GateOptions::default())?;
    for device in ["edge-1", "edge-2"] {
        let arguments = [("device".into(), device.into()), ("patch".into(), "shutdown".into())];
        let call = Call::new("apply_config_change", arguments.into_iter().collect());
        gate.decide("agent", ProposedCall::new(format!("ticket for {device}"), call))?;
    }
    gate.close()?;

    let mut query = AuditOptions::default();
    query.device = Some("edge-1".into());
    assert_eq!(ledger.audit(&query)?.write_csv(&mut std::io::stdout())?.calls, 1);
    ledger.write_evidence(at("edge-1.evidence"), &query)?;
    std::fs::write(at("kept.checkpoint"), ledger.checkpoint()?)?;

    // The auditor needs only the file, the verifier key and any checkpoint that they have kept.
    let mut options = VerifyOptions::default();
    options.keys = vec![ledger.verifier_key()?];
    options.checkpoints = vec![at("kept.checkpoint")];
    assert!(gateledger::verify(at("edge-1.evidence"), &options)?.is_ok());
    Ok(())
}
