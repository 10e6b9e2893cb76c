//! Bundles: some of a ledger's events in one file, with what proves them to be that ledger's.
//!
//! ```text
//! "gateledger bundle 1\n"  length:u32 JSON  frames...
//! ```
//!
//! The JSON has the key, the checkpoint, and the hashes of the subtrees between the frames. From
//! those and the frames a reader works out the checkpoint's root, which proves every event at once.

mod claim;
mod evidence;
mod import;
mod period;
mod publish;
mod read;
mod write;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::ledger::Seq;
use crate::ledger::proof::Hash;

pub use self::evidence::{events_needed, write_evidence};
pub use self::period::Period;
pub use claim::Claim;
pub use import::import;
pub use publish::{Published, publish};
pub use read::Bundle;

/// Adds an event that comes after all of `ranges`.
pub fn add_to_ranges(ranges: &mut Vec<Range<u64>>, Seq(seq): Seq) {
    match ranges.last_mut().filter(|last| last.end == seq) {
        Some(last) => last.end += 1,
        None => ranges.push(seq..seq + 1),
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    key: String,
    checkpoint: String,
    /// From left to right, the fewest complete subtrees that cover the events not shown.
    gaps: Vec<Hash>,
    /// For evidence that has every call of a period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    complete: Option<Period>,
}
