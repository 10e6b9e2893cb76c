//! Received traces. Their hashes are keyed, so that they can be compared and not guessed.

use serde::{Deserialize, Serialize};

use crate::ledger::Seq;
use crate::ledger::proof::Hash;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReceivedSpan {
    pub caller: String,
    /// Of its caller and its trace's id. One caller's spans never join another's.
    pub trace: Hash,
    /// Of all that it says, by which it is known if it is sent again.
    pub digest: Hash,
    /// The first of the earlier spans that no trial had yet taken in. A restart begins there.
    pub waiting_since: Option<Seq>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracedConversation {
    pub trial: Seq,
    /// Of its caller and its name.
    pub name: Hash,
    pub traces: Vec<Hash>,
    /// Conversations that have turned out to be part of this one, each with its trial. Those trials
    /// are superseded, as is the one that `trial` itself names.
    pub merged: Vec<(Hash, Seq)>,
    /// How many of the run's trials count from here on.
    pub trials: u64,
}
