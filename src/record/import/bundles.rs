//! What an import needs done with the bundles among its files.

use std::path::Path;

use crate::Result;
use crate::ledger::proof::Hash;
use crate::store::Recorder;

/// Verifies and copies bundles, which are the business of the layer above.
pub trait Bundles: Sync {
    /// Fails unless the bundle holds, and gives what the user should know about it.
    fn verify(&self, path: &Path) -> Result<Vec<String>>;

    /// Copies the events that the ledger does not have yet. `rename` is a name for its one run.
    fn copy(
        &self,
        recorder: &mut Recorder,
        path: &Path,
        sha256: Hash,
        rename: Option<&str>,
    ) -> Result<Copied>;
}

/// The runs that an import brought, or had brought before, and how many trials were new.
#[derive(Default)]
pub struct Copied {
    pub runs: Vec<String>,
    pub new_trials: u64,
    pub new_calls: u64,
    /// The new trials that supersede an imported one.
    pub corrections: u64,
}
