//! Making a ledger, which may take over the gate of an older one.

use std::path::{Path, PathBuf};

use super::Ledger;
use crate::Result;
use crate::gate::{Handover, Predecessor};
use crate::ledger::Layout;
use crate::ledger::proof::{SignedCheckpoint, VerifierKey, random};
use crate::store::OwnRecorder;
use crate::support::observer::warn;

pub struct Created {
    pub key: VerifierKey,
    pub key_file: PathBuf,
    pub handover: Option<Handover>,
}

impl Ledger {
    /// With no `origin`, it takes that of the ledger `after`, or else a random one.
    pub(crate) fn init(&self, origin: Option<&str>, after: Option<&Path>) -> Result<Created> {
        let _observed = self.observed();
        let (key, handover) = match after {
            Some(old) => {
                let (key, handover) = self.take_over(origin, &Layout::new(old))?;
                (key, Some(handover))
            }
            None => {
                let random_origin = format!("gateledger.invalid/{}", hex::encode(random::<6>()?));
                let origin = origin.unwrap_or(&random_origin);
                (OwnRecorder::create(&self.layout, &self.keyring, origin, None)?, None)
            }
        };
        Ok(Created { key_file: self.keyring.path_of(&key)?, key, handover })
    }

    fn take_over(&self, origin: Option<&str>, old: &Layout) -> Result<(VerifierKey, Handover)> {
        let (old_key, checkpoint) = last_word(old)?;
        let predecessor = Predecessor::read(old, &self.keyring)?;
        if predecessor.has_lost_events() {
            warn(
                "not carried: any uses and idempotency keys in the events that the old ledger has lost",
            );
        }
        let origin = origin.unwrap_or(&old_key.name).to_owned();
        let key =
            OwnRecorder::create(&self.layout, &self.keyring, &origin, Some((old_key, checkpoint)))?;
        let handover = self.write_alone(|recorder| predecessor.hand_over(recorder))?;
        Ok((key, handover))
    }
}

fn last_word(old: &Layout) -> Result<(VerifierKey, SignedCheckpoint)> {
    let key = old.read_identity()?;
    let checkpoint = old.read_checkpoint()?;
    checkpoint.verify(&key).map_err(|error| error.within(old.checkpoint().display()))?;
    Ok((key, checkpoint))
}
