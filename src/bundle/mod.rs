//! Bundles: some of a ledger's events in one file, with what proves them to be that ledger's.
//!
//! ```text
//! "gateledger bundle 1\n"  length:u32 JSON  frames...
//! ```
//!
//! The JSON has the key, the checkpoint, and the hashes of the subtrees between the frames. From
//! those and the frames a reader works out the checkpoint's root, which proves every event at once.

mod claim;
mod import;
mod publish;
mod read;
mod write;

use serde::{Deserialize, Serialize};

pub use claim::Claim;
pub use import::{import, translate};
pub use publish::publish;
pub use read::Bundle;

use crate::proof::Hash;

pub const MAGIC: &str = "gateledger bundle ";

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    key: String,
    checkpoint: String,
    /// From left to right, the fewest complete subtrees that cover the events not shown.
    gaps: Vec<Hash>,
}
