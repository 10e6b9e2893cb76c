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

pub use crate::policy::{Decision, Defense, Request, Verdict};
pub use analyze::metrics::{Rate, Tally};
pub use api::Ledger;
pub use policy::scenario::Trusted;
pub use policy::tool::{Arguments, Call, Privilege};
pub use support::error::{Error, ErrorKind, Result};
