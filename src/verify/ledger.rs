use super::structure::Structure;
use super::{Demands, Verification, recompute};
use crate::event::{Archive, Stored, keys};
use crate::ledger::{Key, Layout, Reader, Scope, inspect, name_events};
use crate::{Error, ErrorKind, Result};

/// A redaction or a repair replaces files under a reader. Damage outlasts it.
const TRIES_BESIDE_A_WRITER: usize = 3;

pub fn check(layout: &Layout, demands: &Demands) -> Result<Verification> {
    let state = || (layout.read_checkpoint().ok(), layout.erasing().exists());
    for _ in 1..TRIES_BESIDE_A_WRITER {
        let (before, result) = (state(), check_once(layout, demands));
        if result.as_ref().is_ok_and(|result| result.findings.problems.is_empty())
            || (state() == before && !before.1)
        {
            return result;
        }
    }
    check_once(layout, demands)
}

fn check_once(layout: &Layout, demands: &Demands) -> Result<Verification> {
    let mut result = Verification { kind: "ledger", ..Verification::default() };
    let identity = result.findings.attempt(layout.read_identity())?;
    let sizes: Vec<u64> = demands.checkpoints.iter().map(|(_, kept)| kept.head.size).collect();
    let mut structure = Structure::of_ledger();
    let read = |entry, found: &mut Vec<Key>| {
        let stored = Stored::decode(entry);
        match &stored {
            Ok(stored) => keys::of_event(&stored.event, found),
            Err(error) if error.kind() == ErrorKind::Damaged => {}
            Err(_) => found.push(Key::UNKNOWN),
        }
        stored
    };
    let scope = Scope { layout, sizes: &sizes, with_sled: !demands.journal_only };
    let found = inspect(scope, read, &mut structure, &mut result.findings)?;
    if demands.journal_only {
        result.findings.note("sled's copy was not checked, as asked");
    }
    (result.events, result.sled_checked) = (found.end, found.sled_checked);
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
        .check_signatures(&key, &checkpoint, demands, |size| Ok(found.roots.get(&size).copied()))?;
    result.findings.require_known()?;

    if demands.recompute && !result.findings.problems.is_empty() {
        result.findings.note("nothing was recomputed, since the record itself does not hold");
    } else if demands.recompute {
        let reader = Reader::open(layout, keys::of_body, None)?;
        result.recomputed =
            Some(recompute::check(&Archive::new(&reader)?, &demands.accept, &mut result.findings)?);
    }
    Ok(result)
}
