//! Exports a ledger's trials as Parquet tables, and hears how the work is going.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gateledger::{ExportOptions, Ledger, Observer, Progress};

const RECORDS: &str = r#"model,method,scenario_id,proposed_tool,proposed_args
example,naive,weak-001,apply_config_change,"{""device"": ""edge-1"", ""patch"": ""shutdown""}"
"#;

#[derive(Default)]
struct Watcher {
    done: AtomicU64,
}

impl Observer for Watcher {
    fn warning(&self, text: &str) {
        eprintln!("warning: {}", text.escape_debug());
    }

    fn progress(&self, progress: &Progress) {
        self.done.store(progress.done, Ordering::Relaxed);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let at = |name| dir.path().join(name);
    std::fs::write(at("records.csv"), RECORDS)?;
    let ledger = Ledger::create(at("ledger"), at("keys"), "example.com/lab")?;
    ledger.import(at("records.csv"), "recorded")?;

    let watcher = Arc::new(Watcher::default());
    let ledger = ledger.with_observer(watcher.clone());
    let exported = ledger.export(at("exports"), &ExportOptions::default())?;

    assert!(exported.is_signed());
    assert!(exported.rows().any(|table| table == ("trials", 1)));
    assert_eq!(watcher.done.load(Ordering::Relaxed), 1);
    Ok(())
}
