//! Any bytes as a file to import, and as a request with spans or logs.
//!
//! What is imported must recompute, and must add nothing when it is imported again.

use std::path::Path;

use crate::record::import::otel::{Receipt, Signal, WireFormat};
use crate::{ErrorKind, Ledger, VerifyOptions};

pub fn seeds() -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conversations");
    let entries = std::fs::read_dir(folder).expect("the samples are in the source tree");
    let mut paths = Vec::from_iter(entries.map(|entry| entry.expect("it can be listed").path()));
    paths.retain(|path| path.extension().is_some_and(|ending| ending != "md"));
    paths.sort();
    paths.iter().map(|path| std::fs::read(path).expect("it can be read")).collect()
}

pub fn run(bytes: &[u8]) {
    for format in [WireFormat::Json, WireFormat::Protobuf] {
        for signal in [Signal::Traces, Signal::Logs] {
            let _ = Receipt::of_request(signal, format, bytes);
        }
    }

    let dir = tempfile::tempdir().expect("there is a temporary folder");
    let file = dir.path().join("input.json");
    std::fs::write(&file, bytes).expect("it can be written");
    let ledger =
        Ledger::create(dir.path().join("ledger"), dir.path().join("keys"), "example.com/fuzz")
            .expect("it can be written");
    if let Err(refusal) = ledger.import(&file, "first") {
        assert_eq!(refusal.kind(), ErrorKind::Input, "{refusal}");
        return;
    }
    assert_eq!(ledger.import(&file, "second").expect("it was taken before"), 0);
    let options = VerifyOptions { recompute: true, ..VerifyOptions::default() };
    let verified = ledger.verify_with(&options).expect("the ledger can be read");
    assert_eq!(verified.problems(), [""; 0]);
}
