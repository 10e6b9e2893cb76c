//! Checkpoints to keep elsewhere, and proofs of single events.

use super::Ledger;
use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::{Hash, InclusionProof, SignedCheckpoint};

impl Ledger {
    /// The signed checkpoint, as text. Keep it where the ledger's writer cannot reach it: a later
    /// verification against it shows that nothing before it was changed or cut off.
    pub fn checkpoint(&self) -> Result<String> {
        self.signed_checkpoint().map(|checkpoint| checkpoint.to_string())
    }

    /// A `.tlog-proof` that the event with this number is in the ledger.
    pub fn prove(&self, seq: u64) -> Result<String> {
        self.proof_and_hash(Seq(seq)).map(|(proof, _)| proof.to_string())
    }

    pub(crate) fn signed_checkpoint(&self) -> Result<SignedCheckpoint> {
        let _observed = self.observed();
        Ok(self.read_signed()?.checkpoint().clone())
    }

    /// The hash is the event's in the chain.
    pub(crate) fn proof_and_hash(&self, seq: Seq) -> Result<(InclusionProof, Hash)> {
        let _observed = self.observed();
        let reader = self.read_signed()?;
        Ok((reader.prove(seq)?, reader.entry(seq)?.hash()))
    }
}
