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
pub use api::{
    Audit, AuditOptions, DefenseChoice, Diff, Evidence, ExportOptions, Exported, Gate,
    GateDecision, GateOptions, ImportOptions, Imported, Ledger, ProposedCall, PublishOptions,
    Published, RedactOptions, Redaction, ReplayOptions, Replayed, Report, ReportOptions, RunInfo,
    Verification, VerifyOptions, verify,
};
pub use policy::scenario::Trusted;
pub use policy::tool::{Arguments, Call, Privilege};
pub use policy::{Decision, Defense, Request, Verdict};
pub use store::{RunKind, Selection, Time};
pub use support::error::{Error, ErrorKind, Result};
pub use support::observer::{Observer, Progress};
