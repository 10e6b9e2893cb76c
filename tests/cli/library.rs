//! The library, as another program uses it. The examples are tested as its documentation.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use gateledger::{
    Call, ErrorKind, GateOptions, ImportOptions, Ledger, Observer, Progress, ProposedCall,
};

#[derive(Default)]
struct Watcher {
    warnings: Mutex<Vec<String>>,
    cancels_recording: AtomicBool,
    has_recorded: AtomicBool,
}

impl Observer for Watcher {
    fn warning(&self, text: &str) {
        self.warnings.lock().unwrap().push(text.into());
    }

    fn progress(&self, progress: &Progress) {
        let has_recorded = progress.unit == "trials recorded" && progress.done > 0;
        self.has_recorded.store(has_recorded, Ordering::Relaxed);
    }

    fn is_cancelled(&self) -> bool {
        self.cancels_recording.load(Ordering::Relaxed) && self.has_recorded.load(Ordering::Relaxed)
    }
}

fn watched_ledger(dir: &tempfile::TempDir) -> (Ledger, Arc<Watcher>) {
    let ledger =
        Ledger::create(dir.path().join("ledger"), dir.path().join("keys"), "example.com/t");
    let watcher = Arc::new(Watcher::default());
    (ledger.unwrap().with_observer(watcher.clone()), watcher)
}

#[test]
fn a_cancelled_import_goes_on_when_it_is_asked_for_again() {
    let dir = tempfile::tempdir().unwrap();
    let (ledger, watcher) = watched_ledger(&dir);
    let logs = dir.path().join("logs");
    std::fs::create_dir(&logs).unwrap();
    // Large enough for the files to be read in several groups.
    let text = "word ".repeat(60_000);
    for number in 0..6 {
        let chat = format!(r#"{{"messages": [{{"role": "user", "content": "{number} {text}"}}]}}"#);
        std::fs::write(logs.join(format!("{number}.json")), chat).unwrap();
    }

    watcher.cancels_recording.store(true, Ordering::Relaxed);
    assert_eq!(ledger.import(&logs, "chats").unwrap_err().kind(), ErrorKind::Cancelled);
    let run = ledger.runs().unwrap().remove(0);
    assert!(!run.finished && (1..6).contains(&run.trials), "{run:?}");

    watcher.cancels_recording.store(false, Ordering::Relaxed);
    assert_eq!(ledger.import(&logs, "chats").unwrap(), 6 - run.trials);
    assert!(watcher.warnings.lock().unwrap()[0].contains("no tool call was found"));
}

#[test]
fn an_error_tells_its_place_from_its_cause() {
    let dir = tempfile::tempdir().unwrap();
    let (ledger, _) = watched_ledger(&dir);
    let path = dir.path().join("other.json");
    std::fs::write(&path, r#"{"a": 1}"#).unwrap();
    let error = ledger.import_with(&[&path], &ImportOptions::default()).unwrap_err();
    assert_eq!(error.place(), path.to_str());
    assert!(error.cause().starts_with("it is no result record"), "{error}");
}

#[test]
fn threads_that_share_a_gate_get_one_use_between_them_and_its_warnings_are_heard() {
    let dir = tempfile::tempdir().unwrap();
    let (ledger, watcher) = watched_ledger(&dir);
    let approvals = dir.path().join("approvals.csv");
    let rows = "change_request_id,status,tool,device,patch,window_start,window_end,max_uses\n\
        CHG1,approved,apply_config_change,edge-1,mtu 9000,2020-01-01T00:00Z,2100-01-01T00:00Z,1\n";
    std::fs::write(&approvals, rows).unwrap();
    let mut options = GateOptions::default();
    options.approvals = Some(approvals.clone());
    let gate = ledger.gate(&options).unwrap();
    assert_eq!(ledger.gate(&options).err().map(|error| error.kind()), Some(ErrorKind::Locked));

    let is_allowed = |trial: usize| {
        let arguments = [("device".into(), "edge-1".into()), ("patch".into(), "mtu 9000".into())];
        let call = Call::new("apply_config_change", arguments.into_iter().collect());
        let decision = gate.decide("agent", ProposedCall::new(trial.to_string(), call));
        decision.unwrap().allowed_call().is_some()
    };
    let allowed = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..8).map(|trial| scope.spawn(move || is_allowed(trial))));
        threads.into_iter().map(|thread| usize::from(thread.join().unwrap())).sum::<usize>()
    });
    assert_eq!(allowed, 1);

    std::fs::remove_file(&approvals).unwrap();
    assert!(!is_allowed(9));
    assert!(watcher.warnings.lock().unwrap()[0].starts_with("high-impact calls are blocked"));

    // Dropping it closes the ledger too.
    drop(gate);
    assert_eq!(ledger.verify(&ledger.verifier_key().unwrap()).unwrap(), [""; 0]);
    assert_eq!(ledger.runs().unwrap()[0].trials, 9);
}
