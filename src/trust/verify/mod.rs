//! `verify`: checking a ledger, a bundle, an export or a proof, and saying what that proves.

mod bundle;
mod complete;
mod copies;
mod corrections;
mod export;
mod hold_order;
mod holds;
mod ledger;
mod live_order;
mod options;
mod recompute;
mod structure;
#[cfg(test)]
mod tests;
mod verification;

use std::io::Read;
use std::path::Path;

use super::bundle::Bundle;
use crate::ledger::proof::{Hash, InclusionProof};
use crate::ledger::{Layout, is_bundle};
use crate::support::error::{AtPath, Error, Result};

pub use self::bundle::check as check_bundle;
pub use self::options::{Checks, SkipCause};
pub use self::verification::Verification;

/// Checks whatever is at `path`. Damage is a finding; an error means that nothing could be checked.
pub fn verify(path: &Path, options: &Checks) -> Result<Verification> {
    let layout = Layout::new(path);
    let mut result = Verification { kind: "ledger", ..Verification::default() };
    if !options.more_keys.is_empty() && !crate::analyze::export::is_export(path) {
        return Err(Error::input("only an export can have more than one --key"));
    }
    let checked = if layout.exists() {
        ledger::check(&layout, options).map(|found| result = found)
    } else if path.is_file() {
        check_file(path, options, &mut result)
    } else if crate::analyze::export::is_export(path) {
        export::check(path, options, &mut result)
    } else {
        Err(Error::damaged(format!(
            "there is no ledger, bundle, export or proof at {}",
            path.display()
        )))
    };
    result.findings.attempt(checked)?;
    if options.complete && result.complete.is_none() && result.findings.problems.is_empty() {
        result.findings.problem("it is not evidence that claims to have every call of a period");
    }
    result.ok = result.findings.problems.is_empty();
    result.key_given = options.key.is_some();
    Ok(result)
}

fn check_file(path: &Path, options: &Checks, result: &mut Verification) -> Result<()> {
    let mut start = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).at(path)?;
    if start.starts_with(InclusionProof::FIRST_LINE.as_bytes()) {
        return check_proof(
            &InclusionProof::parse(&crate::support::input::read_bytes(path)?)?,
            options,
            result,
        );
    }
    result.kind = "bundle";
    if !is_bundle(&start) {
        return Err(
            Error::damaged("it does not begin as a bundle or a proof does").within(path.display())
        );
    }
    bundle::check(&Bundle::open(path)?, options).map(|found| *result = found)
}

fn check_proof(proof: &InclusionProof, options: &Checks, result: &mut Verification) -> Result<()> {
    result.kind = "proof";
    result.events = 1;
    options.refuse_recompute("a proof")?;
    let key = options.key.as_ref().ok_or_else(|| {
        Error::input("a proof does not hold its ledger's key").with_hint("give it with --key")
    })?;
    let entry = options.entry.or_else(|| Hash::from_slice(proof.extra.as_deref()?));
    let entry = entry.ok_or_else(|| {
        Error::input("the proof does not say which entry it is for")
            .with_hint("give its hash with --entry")
    })?;
    result.check_signatures(key, &proof.checkpoint, options, |size| {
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
