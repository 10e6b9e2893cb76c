//! What no request from outside can bring about.

use std::path::Path;
use std::sync::Arc;

use super::{GateThread, Policy};
use crate::ledger::{Keyring, Layout};
use crate::policy::defense::NamedDefense;
use crate::policy::tool::ToolConfig;
use crate::store::OwnRecorder;

fn start_gate(dir: &Path) -> (GateThread, Layout, Keyring) {
    let layout = Layout::new(dir.join("ledger"));
    let keyring = Keyring::at(dir.join("keys"));
    OwnRecorder::create(&layout, &keyring, "example.com/test", None).unwrap();
    let policy = Policy {
        run: "live".into(),
        defense: NamedDefense::built_in("none").unwrap(),
        tools: Arc::new(ToolConfig::benchmark()),
        approvals: None,
        enforced: true,
        tokens: Arc::default(),
        holds: None,
    };
    (GateThread::start(layout.clone(), keyring.clone(), policy).unwrap(), layout, keyring)
}

#[test]
fn a_panic_ends_the_writer_and_refuses_every_job() {
    let dir = tempfile::tempdir().unwrap();
    let (mut gate, ..) = start_gate(dir.path());

    assert!(gate.handle.ask_and_wait(|_| Ok(())).is_ok());
    let panicked = gate.handle.ask_and_wait::<()>(|_| panic!("a bug in the gate"));
    assert_eq!(panicked.unwrap_err().status, 503);
    assert_eq!(gate.stop().unwrap_err().to_string(), "the writer panicked");
    let later = gate.handle.ask_and_wait(|_| Ok(())).unwrap_err();
    assert_eq!(later.status, 503);
    assert!(later.cause.contains("the writer panicked"), "{}", later.cause);
    assert!(gate.handle.health().ledger.is_some());
}

#[cfg(unix)]
#[test]
fn a_job_with_the_key_cannot_record_what_the_gate_decides_by() {
    use crate::Result;
    use crate::ledger::Seq;
    use crate::ledger::proof::Hash;
    use crate::store::{Body, Document, DocumentKind, OpenRun, Recorder, RunKind};

    let dir = tempfile::tempdir().unwrap();
    let (mut gate, layout, keyring) = start_gate(dir.path());
    let events = layout.read_checkpoint().unwrap().head.size;

    let assert_refused = |cause: &str, job: &dyn Fn(&mut Recorder) -> Result<()>| {
        let error = Recorder::for_job(&layout, &keyring, job).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    };
    let hash = Hash::default();
    let approvals = Document { kind: DocumentKind::Approvals, name: "a.csv".into(), hash };
    for body in [Body::CarriedUses { approval: hash, uses: 0 }, Body::Document(approvals)] {
        assert_refused("only the gate itself", &|job| {
            job.record_alone(body.clone(), &[""]).map(drop)
        });
    }
    assert_refused("only the gate itself", &|job| {
        job.start_run("mine", RunKind::Serve, hash, Vec::new(), &"".into()).map(drop)
    });
    assert_refused("cannot add to its run", &|job| {
        let archive = job.archive()?;
        let mut live = OpenRun::resume_live(&archive, archive.run_named("live").unwrap())?;
        job.end_run(&mut live)
    });
    assert_refused("an event that is not there", &|job| {
        let runs = vec![Seq(events + 5)];
        job.record_alone(Body::Publication { runs, claim: "{}".into() }, &[]).map(drop)
    });

    gate.stop().unwrap();
    assert_eq!(layout.read_checkpoint().unwrap().head.size, events);
}
