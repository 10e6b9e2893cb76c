//! Evidence: some live trials, each whole, with no text of any other.
//!
//! It has no claim of its own, so writing it needs no key and works beside a running gate.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use super::write::{header, write};
use super::{Header, Period, add_to_ranges};
use crate::ledger::{Absence, EVIDENCE_MAGIC, Seq};
use crate::store::{Archive, Stored};
use crate::support::durable;
use crate::support::error::{AtPath, Result};

/// The events of these trials, and all that those name.
pub fn events_needed(archive: &Archive<'_>, trials: &BTreeSet<Seq>) -> Result<BTreeSet<Seq>> {
    let mut events = BTreeSet::new();
    let mut wanted = vec![Seq(0)];
    for id in trials {
        wanted.extend(archive.trial(*id)?.step_events().into_iter().map(Stored::seq));
    }
    let kept = archive.kept_summaries()?;
    wanted.extend(Vec::from_iter(wanted.iter().filter_map(|seq| kept.get(seq).copied())));
    while let Some(seq) = wanted.pop() {
        if events.insert(seq) {
            wanted.extend(archive.get(seq)?.event.into_needed());
        }
    }
    Ok(events)
}

/// Writes these trials, and gives the number of events. Evidence that is `complete` for a period has
/// every other entry too, without its texts.
pub fn write_evidence(
    archive: &Archive<'_>,
    trials: &BTreeSet<Seq>,
    complete: Option<Period>,
    path: &Path,
) -> Result<usize> {
    let events = events_needed(archive, trials)?;
    let reader = archive.reader;
    let mut shown = Vec::<Range<u64>>::new();
    match complete {
        Some(_) => shown.push(0..reader.end()),
        None => events.iter().for_each(|seq| add_to_ranges(&mut shown, *seq)),
    }
    let header = Header { complete, ..header(reader, &shown)? };
    durable::replace_with(path, |file| {
        let mut out = BufWriter::new(file);
        let entries = shown.iter().flat_map(|events| reader.entries(events.clone()));
        write(&mut out, EVIDENCE_MAGIC, &header, entries, |entry, _| {
            // Each step holds the rows that it cites. The file has everyone's.
            let is_shown = events.contains(&entry.seq())
                && !Stored::decode(entry.clone())?.is_approvals_file();
            Ok((!is_shown).then_some(Absence::Withheld))
        })?;
        out.flush().at(path)
    })?;
    Ok(shown.iter().map(|events| events.end - events.start).sum::<u64>() as usize)
}
