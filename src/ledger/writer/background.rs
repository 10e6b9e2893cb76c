//! The state of the work that goes on behind the writer. Dropping any of it stops that work.

use std::sync::Arc;

use crate::ledger::Seq;
use crate::ledger::store::Store;
use crate::support::task::{Pace, Task};

pub(super) enum Sled {
    Open(Store),
    /// It is being opened or built. If that is to be rid of erased texts, it ends the erasure.
    Away {
        task: Task<ReopenedSled>,
        ends_erasure: bool,
    },
    /// It is built anew once the journal is free of the texts.
    AwaitingErasure(Erasure),
    Closed,
}

pub(super) struct ReopenedSled {
    pub store: Store,
    /// The first event that it lacks.
    pub end: u64,
}

/// Tells whether a slot of an event is to be erased.
pub(super) type Targets = Arc<dyn Fn(Seq, usize) -> bool + Send + Sync>;

/// An erasure in its first step.
pub(super) struct Erasure {
    pub sealed_segments: Task<()>,
    /// The first event of the segment that was then the last. More may have been begun since.
    pub rest: u64,
    pub targets: Targets,
    pub pace: Pace,
}

#[derive(Default)]
pub(super) struct SideFileUpkeep {
    pub update: Option<Task<()>>,
    /// The ledger's size when the last update began. With none, the files' state is not known.
    pub updated_at: Option<u64>,
    pub was_purged: bool,
    pub has_warned: bool,
}

impl SideFileUpkeep {
    pub fn note_purge(&mut self) {
        self.updated_at = None;
        self.was_purged = true;
    }
}
