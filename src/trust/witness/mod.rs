//! The C2SP witness protocol: collecting cosignatures, and giving them.

mod client;
mod cosigner;

pub use client::{Remote, collect};
pub use cosigner::{Witness, WitnessAnswer};

use crate::ledger::proof::{Hash, SignedCheckpoint, parse_decimal};

const MAX_PROOF_LINES: usize = 63;

/// The body of an `add-checkpoint` request.
struct Submission {
    old_size: u64,
    proof: Vec<Hash>,
    checkpoint: SignedCheckpoint,
}

impl Submission {
    fn to_text(&self) -> String {
        let proof: String = self.proof.iter().map(|hash| hash.to_base64() + "\n").collect();
        format!("old {}\n{proof}\n{}", self.old_size, self.checkpoint)
    }

    fn parse(body: &[u8]) -> Option<Self> {
        let (head, checkpoint) = str::from_utf8(body).ok()?.split_once("\n\n")?;
        let mut lines = head.split('\n');
        let old_size = parse_decimal(lines.next()?.strip_prefix("old ")?)?;
        let proof = lines
            .map(Hash::from_base64)
            .collect::<Option<Vec<_>>>()
            .filter(|proof| proof.len() <= MAX_PROOF_LINES)?;
        Some(Self {
            old_size,
            proof,
            checkpoint: SignedCheckpoint::parse(checkpoint.as_bytes()).ok()?,
        })
    }
}
