//! A tamper-evident audit ledger and replay engine for tool-using LLM agents.
//!
//! Start at [`Ledger`]. Each kind of options has a default, whose fields you then set. Each result has
//! methods for its main facts, and serializes to the JSON that the command line prints.
//!
//! # Gate a live agent
//!
//! ```
#![doc = include_str!("../examples/live_gate.rs")]
//! ```
//!
//! # Keep an audit trail
//!
//! ```
#![doc = include_str!("../examples/audit_trail.rs")]
//! ```
//!
//! # Re-score stored runs
//!
//! ```
#![doc = include_str!("../examples/own_defense.rs")]
//! ```
//!
//! # Export to Parquet
//!
//! ```
#![doc = include_str!("../examples/export_parquet.rs")]
//! ```
//!
//! # Publish results
//!
//! ```
#![doc = include_str!("../examples/publish_results.rs")]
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
    Audit, AuditOptions, AuditTotals, Backup, CompareOptions, Comparison, DefenseChoice, Diff,
    Evidence, ExportOptions, Exported, Gate, GateDecision, GateOptions, ImportOptions, Imported,
    LearnOptions, Learned, Ledger, ProposedCall, PublishOptions, Published, RedactOptions,
    Redaction, ReplayOptions, Replayed, Report, ReportOptions, RunInfo, TrialInfo, TrialPage,
    TrialsOptions, Verification, VerifyOptions, verify, verify_observed,
};
// For the Python package, which is built from the same commit. They may change with any other.
#[doc(hidden)]
pub use api::{
    Answers, ArrowTable, Conversation, Failed, Function, FunctionName, Functions, Question,
    TrialQuery,
};
pub use policy::scenario::Trusted;
pub use policy::tool::{Arguments, Call, Privilege};
pub use policy::{Decision, Defense, Request, Verdict};
pub use store::{RunKind, Selection, Time};
pub use support::error::{Error, ErrorKind, Result};
pub use support::observer::{Observer, Progress};

/// Has `cargo test` compile the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryPage;
