//! Verifying a ledger's folder, beside whoever may be writing to it.

use super::structure::Structure;
use super::{Checks, Verification, holds, recompute};
use crate::ledger::proof::SignedCheckpoint;
use crate::ledger::{Entry, Key, Layout, Reader, Scope, inspect, name_events};
use crate::store::{Archive, Stored, has_texts_as_of, keys, side_files};
use crate::support::durable;
use crate::{Error, ErrorKind, Result};

/// A repair replaces files under a reader, and a writer begins to change sled. Damage outlasts both.
const TRIES_BESIDE_A_WRITER: usize = 3;
const TRIES_BESIDE_REDACTIONS: usize = 30;

pub fn check(layout: &Layout, options: &Checks) -> Result<Verification> {
    let options = &with_cosigned_checkpoints(layout, options)?;
    let signed = || layout.read_checkpoint().ok().map(|checkpoint| checkpoint.head.size);
    let mut tries_beside_a_writer = 1;
    for _ in 0..TRIES_BESIDE_REDACTIONS {
        let signed_before = signed();
        let was_erasing = layout.erasing().exists();
        let result = check_once(layout, options);
        if result.as_ref().is_ok_and(|result| result.findings.problems.is_empty()) {
            return result;
        }
        // Its texts may be gone from the journal, with no word of it under the older checkpoint.
        if signed_before.is_some_and(|size| has_redaction_from(layout, size).unwrap_or(false)) {
            continue;
        }
        let is_at_rest = signed() == signed_before && !was_erasing && !layout.erasing().exists();
        if is_at_rest || tries_beside_a_writer == TRIES_BESIDE_A_WRITER {
            return result;
        }
        tries_beside_a_writer += 1;
    }
    Err(Error::io("one redaction after another changed the ledger while it was being checked")
        .with_hint("verify it again when they are done"))
}

/// A gate keeps the last checkpoint that each witness has cosigned, since its own moves on.
fn with_cosigned_checkpoints(layout: &Layout, options: &Checks) -> Result<Checks> {
    let mut all = options.clone();
    for path in options.witnesses.iter().map(|witness| layout.cosigned_by(witness)) {
        if let Some(bytes) = durable::read_if_present(&path)? {
            let kept =
                SignedCheckpoint::parse(&bytes).map_err(|error| error.within(path.display()))?;
            all.checkpoints.push((path.display().to_string(), kept));
        }
    }
    Ok(all)
}

/// Whether the checkpoint now signs a redaction among the events from `first` on.
fn has_redaction_from(layout: &Layout, first: u64) -> Result<bool> {
    let reader = Reader::open_without_side_files(layout, keys::of_body)?;
    Ok(!has_texts_as_of(&reader, first)?)
}

fn check_once(layout: &Layout, options: &Checks) -> Result<Verification> {
    let mut result = Verification { kind: "ledger", ..Verification::default() };
    let identity = result.findings.attempt(layout.read_identity())?;
    let sizes: Vec<u64> = options.checkpoints.iter().map(|(_, kept)| kept.head.size).collect();
    let mut structure = Structure::of_ledger();
    let scope = Scope { layout, sizes: &sizes, with_sled: !options.journal_only };
    let found = inspect(scope, decode_with_keys, &mut structure, &mut result.findings)?;
    if options.journal_only {
        result.findings.note("sled's copy was not checked, as asked");
    }
    result.events = found.end;
    result.sled_checked = found.sled_checked;
    let genesis_key = structure.finish(
        found.checkpoint.as_ref().map_or(found.end, |signed| signed.head.size),
        &mut result,
    );
    if identity.is_some() && genesis_key.is_some() && identity != genesis_key {
        result.findings.problem(
            Error::damaged("it names another key than the first event does")
                .within(layout.identity().display()),
        );
    }
    for events in result.findings.attempt(layout.read_lost())?.into_iter().flatten() {
        result.findings.problem(format!("a repair found {} in neither copy", name_events(&events)));
    }
    if layout.erasing().exists() {
        result.findings.note("a redaction is not finished, so its texts may still be in the files; the next writing command finishes it");
    }

    let Some((checkpoint, key)) = found.checkpoint.zip(genesis_key.or(identity)) else {
        return Ok(result);
    };
    let signed = &checkpoint.head;
    result.unsigned_events = found.end.saturating_sub(signed.size);
    if found.roots.get(&signed.size).is_some_and(|root| *root != signed.root) {
        result.findings.problem(format!(
            "{}: {} are not those that it signs",
            layout.checkpoint().display(),
            name_events(&(0..signed.size))
        ));
    }
    if result.unsigned_events > 0 {
        result.findings.note(format!(
            "no checkpoint covers {} yet, so nothing is proven of them",
            name_events(&(signed.size..found.end))
        ));
    }
    result
        .check_signatures(&key, &checkpoint, options, |size| Ok(found.roots.get(&size).copied()))?;
    result.findings.require_known()?;
    check_what_follows_from_journal(layout, options, &mut result)?;
    Ok(result)
}

fn decode_with_keys(entry: Entry, found: &mut Vec<Key>) -> Result<Stored> {
    let stored = Stored::decode(entry);
    match &stored {
        Ok(stored) => keys::of_event(&stored.event, found),
        Err(error) if error.kind() == ErrorKind::Damaged => {}
        Err(_) => found.push(Key::UNKNOWN),
    }
    stored
}

/// The side files and, if that is asked for, the decisions and scores.
fn check_what_follows_from_journal(
    layout: &Layout,
    options: &Checks,
    result: &mut Verification,
) -> Result<()> {
    // They are held against the journal, so it must be sound. A redaction is about to remove them.
    if result.findings.problems.is_empty() && !layout.erasing().exists() {
        side_files::check(layout, &mut result.findings)?;
    }

    if !options.recompute && options.allowed_signers.is_none() {
        return Ok(());
    } else if !result.findings.problems.is_empty() {
        result.findings.note("nothing was recomputed, since the record itself does not hold");
        return Ok(());
    }
    let reader = Reader::open_without_side_files(layout, keys::of_body)?;
    let archive = Archive::new(&reader)?;
    let Verification { findings, recomputed, signatures, .. } = result;
    if options.recompute {
        *recomputed = Some(recompute::check(&archive, true, None, &options.accept, findings)?);
    }
    if let Some(signers) = &options.allowed_signers {
        let checked =
            holds::check_signatures(&archive, &|_| true, signers, &options.accept, findings);
        *signatures = Some(checked?);
    }
    Ok(())
}
