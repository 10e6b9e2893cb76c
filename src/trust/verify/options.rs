//! What a verification is asked to check.

use super::recompute::SkipCause;
use crate::analyze::export::S3Variables;
use crate::ledger::proof::{Hash, SignedCheckpoint, VerifierKey};
use crate::support::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Checks {
    pub key: Option<VerifierKey>,
    /// For an export that several ledgers have written to.
    pub more_keys: Vec<VerifierKey>,
    /// Checkpoints that were kept elsewhere, each with the name of its file.
    pub checkpoints: Vec<(String, SignedCheckpoint)>,
    pub witnesses: Vec<VerifierKey>,
    pub recompute: bool,
    pub journal_only: bool,
    pub accept: Vec<SkipCause>,
    /// The chain hash that a proof is to be for.
    pub entry: Option<Hash>,
    /// For an export in a bucket.
    pub s3: S3Variables,
}

impl Checks {
    pub(super) fn refuse_recompute(&self, what: &str) -> Result<()> {
        match self.recompute {
            true => Err(Error::input(format!("{what} holds no replies to recompute from"))
                .with_hint("verify the ledger or a bundle")),
            false => Ok(()),
        }
    }
}
