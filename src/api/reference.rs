//! The recording of real models that is built into the program.

use super::{Ledger, Verification};
use crate::ledger::proof::Hash;
use crate::trust::bundle::{self, Bundle};
use crate::trust::verify::{Checks, check_bundle};
use crate::{Error, Result};

const REFERENCE: &[u8] = include_bytes!("../../ledger/reference/reference.bundle");
const REFERENCE_KEY: &str = include_str!("../../ledger/reference/reference.vkey");

pub struct Reference {
    pub verification: Verification,
    /// Its runs, under the names that they have in this ledger.
    pub runs: Vec<String>,
}

impl Ledger {
    /// Verifies and recomputes the recording, and copies what the ledger lacks of it. If there is
    /// no ledger, it makes one.
    pub(crate) fn load_reference(&self) -> Result<Reference> {
        let _observed = self.observed();
        let bundle = Bundle::from_bytes(REFERENCE)?;
        let checks =
            Checks { key: Some(REFERENCE_KEY.parse()?), recompute: true, ..Checks::default() };
        let verification = Verification(check_bundle(&bundle, &checks)?);
        if let Some(problem) = verification.problems().first() {
            return Err(Error::damaged(problem).within("the embedded recording"));
        }
        if !self.layout.exists() {
            self.init(None, None)?;
        }
        let copied = self
            .write(|recorder| bundle::import(recorder, &bundle, Hash::sha256(REFERENCE), None))?;
        Ok(Reference { verification, runs: copied.runs })
    }
}
