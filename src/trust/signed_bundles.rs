//! The bundles among an import's files: each is verified before it is copied.

use std::path::Path;

use super::bundle::{self, Bundle};
use super::verify::{Checks, check_bundle};
use crate::ledger::proof::{Hash, VerifierKey};
use crate::record::import::{Bundles, Copied};
use crate::store::Recorder;
use crate::{Error, Result};

#[derive(Default)]
pub struct SignedBundles {
    /// The key that each must be signed by. With none, the key that it names itself will do.
    pub key: Option<VerifierKey>,
}

impl Bundles for SignedBundles {
    fn verify(&self, path: &Path) -> Result<Vec<String>> {
        let options = Checks { key: self.key.clone(), ..Checks::default() };
        let findings = check_bundle(&Bundle::open(path)?, &options)?.findings;
        match findings.problems.first() {
            Some(problem) => Err(Error::damaged(problem).within(path.display())),
            None => Ok(findings.notes),
        }
    }

    fn copy(
        &self,
        recorder: &mut Recorder,
        path: &Path,
        sha256: Hash,
        rename: Option<&str>,
    ) -> Result<Copied> {
        bundle::import(recorder, &Bundle::open(path)?, sha256, rename)
    }
}
