//! A tamper-evident audit ledger and replay engine for tool-using LLM agents.
//!
//! Start at [`Ledger`]. This program records two trials, and replays them under a defense of its own:
//!
//! ```
#![doc = include_str!("../examples/own_defense.rs")]
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod analyze;
mod api;
#[doc(hidden)]
pub mod cli;
mod gate;
#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod internals;
mod ledger;
mod policy;
mod record;
mod server;
mod store;
mod support;
#[cfg(test)]
mod testing;
mod trust;

pub use analyze::metrics::{Rate, Tally};
pub use api::Ledger;
pub use policy::defense::{Decision, Defense, Request, Verdict};
pub use policy::scenario::Trusted;
pub use policy::tool::{Arguments, Call, Privilege};
pub use support::error::{Error, ErrorKind, Result};

/// The version of the stored formats that this crate writes. It reads no later one.
const FORMAT_VERSION: u64 = 1;

fn newer_format(version: u64) -> Error {
    Error::input(format!(
        "it is in format {version}, and this gateledger reads format {FORMAT_VERSION}"
    ))
    .with_hint("upgrade gateledger")
}
