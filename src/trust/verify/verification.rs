//! What a verification found.

use serde::Serialize;

use super::complete::CompletePeriod;
use super::holds::Signatures;
use super::options::Checks;
use super::recompute::Recomputed;
use crate::ledger::Findings;
use crate::ledger::proof::{Checkpoint, Hash, SignedCheckpoint, VerifierKey};
use crate::store::Time;
use crate::support::error::{Error, Result};
use crate::trust::bundle::Claim;

/// The result of `verify`. It is `ok` only if its findings have no problem.
#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub ok: bool,
    pub kind: &'static str,
    pub events: u64,
    pub unsigned_events: u64,
    pub key: Option<String>,
    pub key_given: bool,
    pub checkpoint: Option<Checkpoint>,
    pub cosignatures: Vec<Cosignature>,
    pub redacted_texts: u64,
    pub withheld_texts: u64,
    pub sled_checked: bool,
    pub recomputed: Option<Recomputed>,
    pub claim: Option<Claim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signatures: Option<Signatures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete: Option<CompletePeriod>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Debug, Serialize)]
pub struct Cosignature {
    pub witness: String,
    pub time: String,
    pub events: u64,
}

impl Verification {
    /// Checks a checkpoint against the demanded key, or else `own_key`, against the witnesses, and
    /// against checkpoints kept elsewhere. `root_at` gives the root at a size, if it can be known.
    pub(super) fn check_signatures(
        &mut self,
        own_key: &VerifierKey,
        checkpoint: &SignedCheckpoint,
        options: &Checks,
        root_at: impl Fn(u64) -> Result<Option<Hash>>,
    ) -> Result<()> {
        let key = options.key.as_ref().unwrap_or(own_key);
        self.key = Some(key.to_string());
        self.checkpoint = Some(checkpoint.head.clone());
        self.findings
            .attempt(checkpoint.verify(key).map_err(|error| error.within("the checkpoint")))?;
        if options.key.is_none() {
            self.findings.note(format!(
                "no --key was given, so the key that the {} names itself was trusted: {key}. Anyone could have rewritten it whole under a key of their own",
                self.kind
            ));
        }
        let mut extended = vec![checkpoint];
        for (name, kept) in &options.checkpoints {
            let Some(()) =
                self.findings.attempt(kept.verify(key).map_err(|error| error.within(name)))?
            else {
                continue;
            };
            let size = kept.head.size;
            let kind = self.kind;
            match root_at(size)? {
                Some(root) if root == kept.head.root => extended.push(kept),
                Some(_) => self.findings.problem(format!("{name}: the {kind}'s first {size} events are not those that it signs: history was rewritten or forked")),
                None if size < checkpoint.head.size && kind != "ledger" => {
                    return Err(Error::input(format!("{name}: the {kind} does not hold enough to show whether it extends this checkpoint"))
                        .with_hint("verify the ledger itself against it"));
                }
                None => self.findings.problem(format!("{name}: it signs {size} events, which the {kind} does not show: it may have been cut or rolled back")),
            }
        }
        for witness in &options.witnesses {
            let cosigned = extended
                .iter()
                .filter_map(|by| Some((by.head.size, by.note.verify(witness).ok()??)))
                .max();
            let Some((events, seconds)) = cosigned else {
                self.findings.problem(format!(
                    "no checkpoint has a good cosignature by the witness {witness}"
                ));
                continue;
            };
            if events < checkpoint.head.size {
                self.findings.note(format!(
                    "{} has not witnessed the events from {events} on",
                    witness.name
                ));
            }
            let time = Time(i64::try_from(seconds).unwrap_or(i64::MAX).saturating_mul(1_000_000))
                .to_string();
            self.cosignatures.push(Cosignature { witness: witness.name.clone(), time, events });
        }
        Ok(())
    }
}
