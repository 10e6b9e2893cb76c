//! The hash chain and its two copies: a journal, which is the record, and sled.
//!
//! This layer knows bytes and keys and nothing of agents. `docs/format.md` defines the bytes and
//! `docs/durability.md` the order of writes.

mod copy;
mod digest;
mod erase;
mod findings;
mod format_version;
mod frame;
mod index;
mod inspect;
mod keyring;
mod layout;
mod postings;
pub mod proof;
mod reader;
mod recovery;
mod repair;
mod segment;
mod side;
mod sled_check;
mod store;
mod text;
mod unit;
mod writer;

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use copy::copy;
pub use digest::Digest;
pub use findings::Findings;
pub use format_version::BUNDLE_MAGIC;
pub use format_version::EVIDENCE_MAGIC;
pub use format_version::is_bundle;
pub use format_version::{FORMAT_VERSION, newer_format};
pub use frame::{Entry, Frame, FrameBuilder};
pub use index::SegmentIndex;
pub use inspect::{Scope, Visitor, inspect};
pub use keyring::Keyring;
pub use layout::Layout;
pub use reader::{BundleBytes, Reader, TAIL_INDEX};
pub use repair::{Erasures, first_entry, repair};
pub use segment::frames_in;
pub use side::{Posting, STRIPE_EVENTS, SideFile, Stamp, Table, Tables};
pub use text::{Absence, NewText, Text};
pub use unit::Unit;
pub use writer::{Backlog, Milestone, OwnLedger, Writer};

/// An event's place in the chain, from 0.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Seq(pub u64);

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The fingerprint of something to look events up by. Two things may share one, so whoever looks
/// up must check what comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub u64);

impl Key {
    /// What an [`Indexer`] gives for an event of a later version. It is counted.
    pub const UNKNOWN: Self = Self(u64::MAX << 16);

    /// A key whose events the indexes also count. Any key that ends in 16 zero bits is one.
    pub fn counted(number: u64) -> Self {
        Self(number << 16)
    }

    fn is_counted(self) -> bool {
        self.0.trailing_zeros() >= 16
    }
}

/// Adds the keys of an event's body to a list. It lets every index be rebuilt from the chain.
pub type Indexer = fn(body: &[u8], keys: &mut Vec<Key>);

/// "event 4" or "events 4 to 9".
pub fn name_events(events: &Range<u64>) -> String {
    match events.end.saturating_sub(events.start) {
        0 => format!("the place before event {}", events.start),
        1 => format!("event {}", events.start),
        _ => format!("events {} to {}", events.start, events.end - 1),
    }
}

const REPAIR_HINT: &str =
    "`gateledger verify` lists the damage; `gateledger repair` restores one copy from the other";
