//! `redact`: erasing texts for good, with the intent on record first.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use crate::ledger::{Layout, Reader, Seq, frames_in};
use crate::policy::Version;
use crate::store::{
    Archive, Body, Erasure, Inputs, Recorder, Redacted, Run, Stored, TextFilter, keys, slot,
};
use crate::support::input;
use crate::{Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Redaction {
    pub texts: u64,
    /// The event that records it.
    pub seq: Option<Seq>,
    /// Events that hold the string outside their texts, where it cannot be erased.
    pub still_in_events: Vec<Seq>,
    /// Set-aside copies that hold an erased text, or may.
    pub set_aside: Vec<PathBuf>,
    /// Versions of the approvals file that are not erased, but are recorded as changes from one that is.
    pub unreadable_versions: u64,
    /// Events with the string in a text, which a gate recorded while the others were being erased.
    pub recorded_meanwhile: Vec<Seq>,
    #[serde(skip)]
    targets: Vec<Erasure>,
}

/// Finds what a redaction would erase.
pub fn plan(archive: &Archive<'_>, filter: &TextFilter) -> Result<Redaction> {
    let mut plan = Redaction::default();
    let mut extends = false;
    let mut lost_documents = HashSet::new();
    for stored in archive.all() {
        let stored = stored?;
        let seq = stored.seq().0;
        let texts = stored.entry.texts()?;
        let texts_before = plan.texts;
        if filter.is_in_body(&stored.entry) {
            plan.still_in_events.push(stored.seq());
        }
        let present =
            (0..).zip(&texts).filter_map(|(slot, text)| Some((slot, text.content().ok()?)));
        if filter.takes_all(&stored.event) {
            let count = present.count() as u64;
            plan.texts += count;
            match plan.targets.last_mut().filter(|_| extends) {
                Some(last) => last.events.end = seq + 1,
                None if count > 0 => {
                    plan.targets.push(Erasure { events: seq..seq + 1, slot: None })
                }
                None => {}
            }
            extends |= count > 0;
        } else {
            extends = false;
            for (slot, _) in present.filter(|(_, text)| filter.is_in(text)) {
                plan.texts += 1;
                plan.targets.push(Erasure { events: seq..seq + 1, slot: Some(slot) });
            }
        }

        if plan.texts > texts_before && stored.event.body.document().is_some() {
            lost_documents.insert(stored.seq());
        } else if let Body::DocumentChanges { base, .. } = stored.event.body
            && lost_documents.contains(&base)
        {
            lost_documents.insert(stored.seq());
            plan.unreadable_versions += 1;
        }
    }
    Ok(plan)
}

pub fn redact(recorder: &mut Recorder, filter: &TextFilter, reason: &str) -> Result<Redaction> {
    if filter.is_in(reason) {
        return Err(Error::input(
            "the reason holds the text to be erased, and would record it anew",
        ));
    }
    // Even if no text holds them now: an earlier release may have erased them, and kept no trace.
    // It comes first, so that a gate warns of every such text that it records too late for the plan.
    recorder.watch_for(&filter.strings)?;
    recorder.writer.commit()?;
    let planned_events = recorder.writer.reader().end();
    let mut plan = plan(&recorder.archive()?, filter)?;
    if plan.texts > 0 {
        for (request, summary) in summaries_to_keep(&recorder.archive()?, &plan.targets, filter)? {
            recorder.record_alone(Body::KeptSummary { request }, &[&summary])?;
        }
        plan.seq = Some(recorder.redact(std::mem::take(&mut plan.targets), reason)?);
    }
    recorder.writer.commit()?;
    plan.recorded_meanwhile = events_with_string(recorder.writer.reader(), planned_events, filter)?;
    let erased = Redacted::read(recorder.near(keys::REDACTIONS))?;
    plan.set_aside = copies_with_text(recorder.writer.layout(), filter, &erased)?;
    Ok(plan)
}

fn events_with_string(reader: &Reader, first: u64, filter: &TextFilter) -> Result<Vec<Seq>> {
    let mut found = Vec::new();
    for entry in reader.entries(first..reader.end()) {
        let entry = entry?;
        if entry.texts()?.iter().any(|text| text.content().is_ok_and(|text| filter.is_in(text))) {
            found.push(entry.seq());
        }
    }
    Ok(found)
}

/// The summaries of the live steps that have none on record and are about to lose their call or
/// their rows, each with its request. An audit could not find those steps otherwise.
fn summaries_to_keep(
    archive: &Archive<'_>,
    targets: &[Erasure],
    filter: &TextFilter,
) -> Result<BTreeMap<Seq, String>> {
    let inputs = Inputs::new(archive);
    let mut summaries = BTreeMap::new();
    for target in targets.iter().filter(|target| target.slot == Some(slot::CONTENT as u8)) {
        let Stored { entry, event } = archive.get(Seq(target.events.start))?;
        let is_live = event.run().and_then(|run| archive.runs.get(&run)).is_some_and(Run::is_live);
        let request = match event.body {
            Body::Request(_) => entry.seq(),
            Body::Proposal { .. } if is_live => Seq(entry.seq().0 - 1),
            _ => continue,
        };
        let step = archive.live_step(request)?;
        let Some(live) = &step.live else { continue };
        if inputs.recorded_summary(live)?.is_some() {
            continue;
        }
        let details = inputs.details(live.request.tools, &step, step.call()?.ok().as_ref())?;
        let summary = serde_json::to_string(&details.summary).map_err(Error::io)?;
        let is_version_1 = live.request.pipeline == Version::V1.number();
        if is_version_1 && !details.is_partial && !filter.is_in(&summary) {
            summaries.insert(request, summary);
        }
    }
    Ok(summaries)
}

fn copies_with_text(
    layout: &Layout,
    filter: &TextFilter,
    erased: &Redacted,
) -> Result<Vec<PathBuf>> {
    let mut copies = Vec::new();
    for name in layout.set_aside_names()? {
        let path = layout.set_aside().join(&name);
        let has_frames = name.starts_with("torn-tail") || name.contains(".seg");
        // What sled's pages hold cannot be told without opening it, which would change it.
        if path.is_dir() || (has_frames && may_hold(&path, filter, erased)?) {
            copies.push(path);
        }
    }
    Ok(copies)
}

/// Bytes that are no whole frame may hold anything.
fn may_hold(path: &Path, filter: &TextFilter, erased: &Redacted) -> Result<bool> {
    let bytes = input::read_bytes(path)?;
    let mut readable = 0;
    for frame in frames_in(&bytes).map(Arc::new) {
        readable += frame.bytes().len();
        for entry in frame.entries() {
            let Ok(texts) = entry.texts() else { return Ok(true) };
            let wanted = |(slot, text): (usize, &crate::ledger::Text<'_>)| {
                text.content().is_ok_and(|text| {
                    filter.before.is_some()
                        || filter.is_in(text)
                        || erased.covers(entry.seq(), slot)
                })
            };
            if texts.iter().enumerate().any(wanted) {
                return Ok(true);
            }
        }
    }
    Ok(readable < bytes.len())
}
