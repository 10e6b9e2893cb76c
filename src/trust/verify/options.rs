//! What a verification is asked to check.

use crate::analyze::export::S3Variables;
use crate::ledger::proof::{Hash, SignedCheckpoint, VerifierKey};
use crate::support::error::{Error, Result};
use crate::support::ssh::AllowedSigners;
use crate::support::word::words;

words! {
    /// A reason why a trial cannot be recomputed, which a verifier may choose to accept.
    pub enum SkipCause {
        Withheld = "withheld",
        OtherVersion = "other-version",
        CustomDefense = "custom-defense",
    }
}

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
    pub allowed_signers: Option<AllowedSigners>,
    /// It must be evidence that has every call of a period.
    pub complete: bool,
    pub accept: Vec<SkipCause>,
    /// The chain hash that a proof is to be for.
    pub entry: Option<Hash>,
    /// For an export in a bucket.
    pub s3: S3Variables,
}

impl Checks {
    pub(super) fn refuse_recompute(&self, what: &str) -> Result<()> {
        match self.recompute || self.allowed_signers.is_some() {
            true => Err(Error::input(format!(
                "{what} holds no replies to recompute from, and no approvals"
            ))
            .with_hint("verify the ledger or a bundle")),
            false => Ok(()),
        }
    }
}
