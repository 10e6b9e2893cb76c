//! Evidence: some live trials, each whole, with nothing of any other.
//!
//! It has no claim of its own, so writing it needs no key and works beside a running gate.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use super::add_to_ranges;
use super::write::{header, write};
use crate::ledger::{Absence, EVIDENCE_MAGIC, Seq};
use crate::store::{Archive, DocumentKind, Stored};
use crate::support::durable;
use crate::support::error::{AtPath, Result};

/// Writes these trials with all that their events name, and gives the number of events.
pub fn write_evidence(archive: &Archive<'_>, trials: &BTreeSet<Seq>, path: &Path) -> Result<usize> {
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
    let reader = archive.reader;
    let mut shown = Vec::<Range<u64>>::new();
    events.iter().for_each(|seq| add_to_ranges(&mut shown, *seq));
    durable::replace_with(path, |file| {
        let mut out = BufWriter::new(file);
        let entries = events.iter().map(|seq| reader.entry(*seq));
        write(&mut out, EVIDENCE_MAGIC, &header(reader, &shown)?, entries, |entry, _| {
            // Each step holds the rows that it cites. The file has everyone's.
            let body = Stored::decode(entry.clone())?.event.body;
            let is_file = body.document().is_some_and(|d| d.kind == DocumentKind::Approvals);
            Ok(is_file.then_some(Absence::Withheld))
        })?;
        out.flush().at(path).map(|()| events.len())
    })
}
