//! `verify`: checking a ledger, a bundle, an export or a proof, and saying what that proves.

mod bundle;
mod copies;
mod corrections;
mod export;
mod ledger;
mod live;
mod recompute;
mod structure;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::Path;

use serde::Serialize;

use super::bundle::{Bundle, Claim, is_bundle};
use crate::ledger::proof::{Checkpoint, Hash, InclusionProof, SignedCheckpoint, VerifierKey};
use crate::ledger::{Findings, Layout};
use crate::store::Time;
use crate::support::error::{AtPath, Error, Result};

pub use self::bundle::check as check_bundle;
pub use self::recompute::{Excuse, Recomputed};

#[derive(Clone, Debug, Default)]
pub struct Demands {
    pub key: Option<VerifierKey>,
    /// For an export that several ledgers have written to.
    pub more_keys: Vec<VerifierKey>,
    /// Checkpoints that were kept elsewhere, each with the name of its file.
    pub checkpoints: Vec<(String, SignedCheckpoint)>,
    pub witnesses: Vec<VerifierKey>,
    pub recompute: bool,
    pub journal_only: bool,
    pub accept: Vec<Excuse>,
    /// The chain hash that a proof is to be for.
    pub entry: Option<Hash>,
}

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
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Debug, Serialize)]
pub struct Cosignature {
    pub witness: String,
    pub time: String,
    pub events: u64,
}

/// Checks whatever is at `path`. Damage is a finding; an error means that nothing could be checked.
pub fn verify(path: &Path, demands: &Demands) -> Result<Verification> {
    let layout = Layout::new(path);
    let mut result = Verification { kind: "ledger", ..Verification::default() };
    if !demands.more_keys.is_empty() && !crate::analyze::export::is_export(path) {
        return Err(Error::input("only an export can have more than one --key"));
    }
    let checked = if layout.exists() {
        ledger::check(&layout, demands).map(|found| result = found)
    } else if path.is_file() {
        check_file(path, demands, &mut result)
    } else if crate::analyze::export::is_export(path) {
        export::check(path, demands, &mut result)
    } else {
        Err(Error::damaged(format!(
            "there is no ledger, bundle, export or proof at {}",
            path.display()
        )))
    };
    result.findings.attempt(checked)?;
    (result.ok, result.key_given) = (result.findings.problems.is_empty(), demands.key.is_some());
    Ok(result)
}

fn check_file(path: &Path, demands: &Demands, result: &mut Verification) -> Result<()> {
    let mut start = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).at(path)?;
    if start.starts_with(InclusionProof::FIRST_LINE.as_bytes()) {
        return check_proof(
            &InclusionProof::parse(&crate::support::input::read_bytes(path)?)?,
            demands,
            result,
        );
    }
    result.kind = "bundle";
    if !is_bundle(&start) {
        return Err(
            Error::damaged("it does not begin as a bundle or a proof does").within(path.display())
        );
    }
    bundle::check(&Bundle::open(path)?, demands).map(|found| *result = found)
}

fn check_proof(proof: &InclusionProof, demands: &Demands, result: &mut Verification) -> Result<()> {
    (result.kind, result.events) = ("proof", 1);
    demands.refuse_recompute("a proof")?;
    let key = demands.key.as_ref().ok_or_else(|| {
        Error::input("a proof does not hold its ledger's key").with_hint("give it with --key")
    })?;
    let entry = demands.entry.or_else(|| Hash::from_slice(proof.extra.as_deref()?));
    let entry = entry.ok_or_else(|| {
        Error::input("the proof does not say which entry it is for")
            .with_hint("give its hash with --entry")
    })?;
    result.check_signatures(key, &proof.checkpoint, demands, |size| {
        Ok((size == proof.checkpoint.head.size).then_some(proof.checkpoint.head.root))
    })?;
    if proof.proves(entry) {
        result.findings.note(format!("event {} has the chain hash {entry}", proof.index));
    } else {
        result
            .findings
            .problem(format!("the proof does not lead from {entry} to its checkpoint's root"));
    }
    Ok(())
}

impl Demands {
    fn refuse_recompute(&self, what: &str) -> Result<()> {
        match self.recompute {
            true => Err(Error::input(format!("{what} holds no replies to recompute from"))
                .with_hint("verify the ledger or a bundle")),
            false => Ok(()),
        }
    }
}

impl Verification {
    /// Checks a checkpoint against the demanded key, or else `own_key`, against the witnesses, and
    /// against checkpoints kept elsewhere. `root_at` gives the root at a size, if it can be known.
    fn check_signatures(
        &mut self,
        own_key: &VerifierKey,
        checkpoint: &SignedCheckpoint,
        demands: &Demands,
        root_at: impl Fn(u64) -> Result<Option<Hash>>,
    ) -> Result<()> {
        let key = demands.key.as_ref().unwrap_or(own_key);
        (self.key, self.checkpoint) = (Some(key.to_string()), Some(checkpoint.head.clone()));
        self.findings
            .attempt(checkpoint.verify(key).map_err(|error| error.within("the checkpoint")))?;
        if demands.key.is_none() {
            self.findings.note(format!(
                "no --key was given, so the key that the {} names itself was trusted: {key}. Anyone could have rewritten it whole under a key of their own",
                self.kind
            ));
        }
        let mut extended = vec![checkpoint];
        for (name, kept) in &demands.checkpoints {
            let Some(()) =
                self.findings.attempt(kept.verify(key).map_err(|error| error.within(name)))?
            else {
                continue;
            };
            let (size, kind) = (kept.head.size, self.kind);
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
        for witness in &demands.witnesses {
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
