//! A tamper-evident audit ledger and replay engine for tool-using LLM agents.

#![forbid(unsafe_code)]

mod bundle;
#[doc(hidden)]
pub mod cli;
mod codec;
mod durable;
mod error;
mod escape;
mod event;
mod export;
mod http;
mod import;
mod input;
mod ledger;
mod metrics;
mod model;
mod pipeline;
mod progress;
mod proof;
mod redact;
mod repair;
mod replay;
mod report;
mod runner;
mod scenario;
#[cfg(test)]
mod testing;
mod tool;
mod verify;
mod witness;
mod word;

pub use error::{Error, ErrorKind, Result};

/// The version of the stored formats that this crate writes. It reads no later one.
const FORMAT_VERSION: u64 = 1;

fn newer_format(version: u64) -> Error {
    Error::input(format!(
        "it is in format {version}, and this gateledger reads format {FORMAT_VERSION}"
    ))
    .with_hint("upgrade gateledger")
}
