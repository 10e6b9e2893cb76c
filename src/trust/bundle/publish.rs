//! Choosing what goes into a bundle.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use super::write::{header, write};
use super::{Claim, add_to_ranges};
use crate::ledger::proof::Checkpoint;
use crate::ledger::{Absence, BUNDLE_MAGIC, Seq, Text};
use crate::store::{Archive, Body, Recorder, Stored, Superseded, TextFilter};
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};

#[derive(Debug, Serialize)]
pub struct Published {
    pub runs: Vec<String>,
    pub events: u64,
    pub withheld_texts: u64,
    pub checkpoint: Checkpoint,
    /// Events that hold a string to be withheld outside their texts, where it has to stay.
    pub still_in_events: Vec<Seq>,
}

/// Records a claim about the runs, and writes them with all that they depend on.
/// `cosign` gets the chance to add witnesses to the checkpoint.
pub fn publish(
    recorder: &mut Recorder,
    names: &[String],
    withhold: &TextFilter,
    path: &Path,
    cosign: impl FnOnce(&mut Recorder) -> Result<()>,
) -> Result<Published> {
    durable::replace_with(path, |file| {
        let archive = recorder.archive()?;
        let (runs, mut shown) =
            closure(&archive, archive.chosen_runs(names)?.iter().map(|run| run.id).collect())?;
        let mut withheld_texts = 0;
        let mut still_in_events = Vec::new();
        for entry in shown.iter().flat_map(|events| archive.reader.entries(events.clone())) {
            let Stored { entry, event } = Stored::decode(entry?)?;
            let is_kept =
                |text: &Text<'_>| text.content().is_ok_and(|text| !withhold.matches(&event, text));
            withheld_texts += entry.texts()?.iter().filter(|text| !is_kept(text)).count() as u64;
            if withhold.is_in_body(&entry) {
                still_in_events.push(entry.seq());
            }
        }
        let claim = serde_json::to_string(&Claim::about(&archive, &runs, withheld_texts)?)
            .map_err(Error::io)?;
        let names = runs.iter().map(|run| archive.run_name(*run)).collect();
        // The claim is the checkpoint's last event, so no run before it can have gone unmentioned.
        let seq = recorder.record_alone(Body::Publication { runs, claim }, &[])?;
        recorder.writer.sign()?;
        cosign(recorder)?;
        let seq = recorder.writer.final_number(seq)?;
        shown.push(seq.0..seq.0 + 1);

        let reader = recorder.writer.reader();
        let checkpoint = reader.checkpoint();
        let entries = shown.iter().flat_map(|events| reader.entries(events.clone()));
        let mut out = BufWriter::new(file);
        write(&mut out, BUNDLE_MAGIC, &header(reader, &shown)?, entries, |entry, text| {
            let withheld = !withhold.is_empty()
                && withhold.matches(&Stored::decode(entry.clone())?.event, text);
            Ok(withheld.then_some(Absence::Withheld))
        })?;
        out.flush().at(path)?;
        let events = shown.iter().map(|events| events.end - events.start).sum();
        Ok(Published {
            runs: names,
            events,
            withheld_texts,
            checkpoint: checkpoint.head.clone(),
            still_in_events,
        })
    })
}

/// The runs that `wanted` depend on, themselves included, and the ranges of all their events.
fn closure(archive: &Archive<'_>, mut wanted: Vec<Seq>) -> Result<(Vec<Seq>, Vec<Range<u64>>)> {
    if wanted.is_empty() {
        return Err(Error::input("the ledger has no run to publish"));
    }
    // The first event names the key, and any ledger before this one.
    let mut runs = BTreeSet::new();
    let mut shown = Vec::<Range<u64>>::new();
    let mut outside = BTreeSet::from([Seq(0)]);
    let superseded = Superseded::read(archive)?;
    while let Some(run) = wanted.pop() {
        if !runs.insert(run) {
            continue;
        }
        // Without its corrections, a run would count other trials in the bundle than here.
        wanted.extend(superseded.with_correcting_runs(archive, &[run])?);
        let mut own = Vec::<Range<u64>>::new();
        for stored in archive.events_of(&[run]) {
            let Stored { entry, event } = stored?;
            add_to_ranges(&mut own, entry.seq());
            let mut needed = event.into_needed();
            while let Some(named) = needed.pop() {
                let is_own = own
                    .get(own.partition_point(|events| events.end <= named.0))
                    .is_some_and(|e| e.contains(&named.0));
                if is_own || outside.contains(&named) {
                    continue;
                }
                let event = archive.get(named)?.event;
                match event.run() {
                    Some(other) if runs.contains(&other) || wanted.contains(&other) => {}
                    Some(other) => wanted.push(other),
                    None => {
                        outside.insert(named);
                        needed.extend(event.into_needed());
                    }
                }
            }
        }
        shown.extend(own);
    }
    shown.extend(outside.into_iter().map(|seq| seq.0..seq.0 + 1));
    shown.sort_by_key(|events| events.start);
    shown.dedup_by(|later, earlier| {
        let touches = later.start == earlier.end;
        earlier.end = if touches { later.end } else { earlier.end };
        touches
    });
    Ok((runs.into_iter().collect(), shown))
}
