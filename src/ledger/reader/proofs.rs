//! The ledger as a Merkle tree.

use super::{Reader, missing, with_repair_hint};
use crate::ledger::Seq;
use crate::ledger::digest::LOWEST_STORED_LEVEL;
use crate::ledger::proof::tree::{Subtree, Tree, leaf_hash, node_hash};
use crate::ledger::proof::{Hash, InclusionProof};
use crate::{Error, Result};

impl Reader {
    /// A proof that an event is under the checkpoint, with its chain hash.
    pub fn prove(&self, seq: Seq) -> Result<InclusionProof> {
        let hash = self.entry(seq)?.hash();
        let checkpoint = self.checkpoint.clone();
        let path = self.prove_inclusion(seq.0, checkpoint.head.size)?;
        let proof = InclusionProof { extra: Some(hash.0.into()), index: seq.0, path, checkpoint };
        let cause = || format!("event {seq} is not the one that the checkpoint signs");
        if proof.proves(hash) { Ok(proof) } else { Err(with_repair_hint(Error::damaged(cause()))) }
    }
}

impl Tree for Reader {
    fn subtree(&self, subtree: Subtree) -> Result<Hash> {
        if !self.lost.is_empty() {
            return Err(Error::damaged("a ledger that has lost events can prove nothing"));
        }
        let last = subtree.leaves().end - 1;
        match subtree.level {
            0 => Ok(leaf_hash(self.entry(Seq(last))?.hash())),
            level @ 1..LOWEST_STORED_LEVEL => {
                let child = |index| self.subtree(Subtree { level: level - 1, index });
                Ok(node_hash(child(2 * subtree.index)?, child(2 * subtree.index + 1)?))
            }
            _ => {
                let number = self.segment_of(last);
                let stored = match self.index(number)?.subtrees() {
                    None => self.rescanned(number).map_err(with_repair_hint)?.subtrees(),
                    stored => stored,
                };
                let hash = stored.and_then(|stored| stored.get(&subtree));
                hash.copied().ok_or_else(|| missing(&subtree.leaves()))
            }
        }
    }
}
