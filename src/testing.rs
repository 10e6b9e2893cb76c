//! Helpers for unit tests.

use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};

/// A path in the folder of third-party test data.
pub fn shared(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("GATELEDGER_SHARED").expect("GATELEDGER_SHARED is set"))
        .join(path)
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
