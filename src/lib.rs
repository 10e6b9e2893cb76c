//! A tamper-evident audit ledger and replay engine for tool-using LLM agents.
//!
//! Start at [`Ledger`]. This program records two trials, and replays them under a defense of its own:
//!
//! ```
#![doc = include_str!("../examples/own_defense.rs")]
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod api;
mod approval;
mod audit;
mod bundle;
#[doc(hidden)]
pub mod cli;
mod codec;
mod durable;
mod error;
mod escape;
mod event;
mod export;
mod gateway;
mod http;
mod import;
mod input;
#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod internals;
mod ledger;
mod metrics;
mod model;
mod numbered;
mod ownership;
mod parallel;
mod pipeline;
mod plural;
mod progress;
mod proof;
mod redact;
mod repair;
mod replay;
mod report;
mod runner;
mod scenario;
mod stress;
#[cfg(test)]
mod testing;
mod tool;
mod verify;
mod witness;
mod word;

pub use api::Ledger;
pub use error::{Error, ErrorKind, Result};
pub use metrics::{Rate, Tally};
pub use pipeline::defense::{Decision, Defense, Request, Verdict};
pub use scenario::Trusted;
pub use tool::{Arguments, Call, Privilege};

/// The version of the stored formats that this crate writes. It reads no later one.
const FORMAT_VERSION: u64 = 1;

fn newer_format(version: u64) -> Error {
    Error::input(format!(
        "it is in format {version}, and this gateledger reads format {FORMAT_VERSION}"
    ))
    .with_hint("upgrade gateledger")
}
