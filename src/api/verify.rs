//! Checking a ledger, a bundle, an export or a proof.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::{Ledger, files};
use crate::ledger::proof::{Hash, SignedCheckpoint};
use crate::support::input;
use crate::support::observer::{Observer, Surroundings};
use crate::support::ssh::AllowedSigners;
use crate::trust::verify::{self as checks, Checks};
use crate::{Error, Result};

/// The options of `gateledger verify`.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The verifier key that must have signed it, or a file that holds the key. An export takes one
    /// for each ledger in it. With none, the key that it names itself is trusted.
    pub keys: Vec<String>,
    /// Files with checkpoints that were kept elsewhere, which it must extend.
    pub checkpoints: Vec<PathBuf>,
    /// The keys of witnesses that must have cosigned.
    pub witnesses: Vec<String>,
    /// Parse, decide and score every trial again, and compare.
    pub recompute: bool,
    /// Causes for which a trial may go without that: `withheld`, `other-version`, `custom-defense`.
    pub accept: Vec<String>,
    /// A file in `ssh-keygen`'s format. Each approval of a hold must be signed with a key that it lists.
    pub allowed_signers: Option<PathBuf>,
    /// It must be evidence that has every call of a period.
    pub complete: bool,
    /// For a ledger: leave out sled's copy.
    pub journal_only: bool,
    /// For a proof: the chain hash that it must be for, in hex.
    pub entry: Option<String>,
    /// For an export in a bucket, as in [`ExportOptions::s3`](crate::ExportOptions::s3).
    pub s3: BTreeMap<String, String>,
}

impl VerifyOptions {
    fn load(&self) -> Result<Checks> {
        let mut keys =
            self.keys.iter().map(|key| files::log_key(key)).collect::<Result<Vec<_>>>()?;
        let accept = self.accept.iter().map(|cause| cause.parse().map_err(Error::input));
        let hash = |hex| Hash::from_hex(hex).ok_or_else(|| Error::input("expected 64 hex digits"));
        Ok(Checks {
            key: keys.pop(),
            more_keys: keys,
            checkpoints: self
                .checkpoints
                .iter()
                .map(|path| kept_checkpoint(path))
                .collect::<Result<_>>()?,
            witnesses: self
                .witnesses
                .iter()
                .map(|key| files::witness_key(key))
                .collect::<Result<_>>()?,
            recompute: self.recompute,
            accept: accept.collect::<Result<_>>()?,
            allowed_signers: self.allowed_signers.as_deref().map(allowed_signers).transpose()?,
            complete: self.complete,
            journal_only: self.journal_only,
            entry: self.entry.as_deref().map(hash).transpose()?,
            s3: self.s3.clone(),
        })
    }
}

fn allowed_signers(path: &Path) -> Result<AllowedSigners> {
    AllowedSigners::parse(&input::read_text(path)?).map_err(|error| error.within(path.display()))
}

fn kept_checkpoint(path: &Path) -> Result<(String, SignedCheckpoint)> {
    // Mail and editors change a note's line endings, which its signature does not cover.
    let text = input::read_text(path)?.replace("\r\n", "\n").trim_end().to_owned() + "\n";
    let checkpoint = SignedCheckpoint::parse(text.as_bytes());
    Ok((path.display().to_string(), checkpoint.map_err(|error| error.within(path.display()))?))
}

/// What a verification found.
#[derive(Debug, Serialize)]
pub struct Verification(pub(crate) checks::Verification);

impl Verification {
    /// Whether it holds.
    pub fn is_ok(&self) -> bool {
        self.0.ok
    }

    /// Each reason why it does not.
    pub fn problems(&self) -> &[String] {
        &self.0.findings.problems
    }

    /// What was not checked, and what is odd but no damage.
    pub fn notes(&self) -> &[String] {
        &self.0.findings.notes
    }
}

/// Checks the ledger, bundle, evidence, export or proof at `path`. It needs no signing key.
///
/// Damage is among the [problems](Verification::problems). An error means that nothing could be checked.
pub fn verify(path: impl AsRef<Path>, options: &VerifyOptions) -> Result<Verification> {
    checks::verify(path.as_ref(), &options.load()?).map(Verification)
}

/// As [`verify`], which `observer` can watch and cancel.
pub fn verify_observed(
    path: impl AsRef<Path>,
    options: &VerifyOptions,
    observer: Arc<dyn Observer>,
) -> Result<Verification> {
    let _observed = Surroundings::new(Some(observer), None).enter();
    verify(path, options)
}

impl Ledger {
    /// Checks every byte against `verifier_key`, and gives the problems. None means that it holds.
    pub fn verify(&self, verifier_key: &str) -> Result<Vec<String>> {
        let _observed = self.observed();
        let checks = Checks { key: Some(verifier_key.parse()?), ..Checks::default() };
        Ok(checks::verify(self.dir(), &checks)?.findings.problems)
    }

    /// As [`verify`] on this ledger's folder, under its observer.
    pub fn verify_with(&self, options: &VerifyOptions) -> Result<Verification> {
        let _observed = self.observed();
        verify(self.dir(), options)
    }
}
