//! Restoring either copy from the other. Nothing is taken from a copy unless the signing key
//! vouches for it, and nothing damaged is deleted.

use std::fs;
use std::ops::Range;
use std::sync::Arc;

use super::erase::without_texts;
use super::proof::{SignedCheckpoint, SigningKey};
use super::reader::mac_key;
use super::recovery::rebuild_store;
use super::segment::frames_in;
use super::store::Store;
use super::{
    Entry, Findings, Frame, Indexer, Layout, Reader, Scope, Seq, Visitor, Writer, inspect,
    name_events,
};
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};
use crate::support::task::Pace;

pub struct Repaired {
    pub actions: Vec<String>,
    /// The events that neither copy has. If there are any, the ledger can only be read.
    pub lost: Vec<Range<u64>>,
    pub writer: Option<Writer>,
}

/// Tells a repair which texts must stay erased, from the events that it can find.
pub trait Erasures {
    /// Fails on an event of a later version, which may erase texts in a way of its own.
    fn note(&mut self, entry: Entry) -> Result<()>;
    fn covers(&self, seq: Seq, slot: usize) -> bool;
}

/// The first whole frame in either copy, which names the key if the identity file cannot.
pub fn first_entry(layout: &Layout) -> Option<Entry> {
    let in_sled = || Some(Store::open_copy(&layout.sled()).ok()?.frame_from(0).ok()??.1);
    let first = |bytes: Vec<u8>| Arc::new(Frame::decode(&bytes).ok()?).entry(Seq(0));
    fs::read(layout.segment(0)).ok().and_then(first).or_else(|| in_sled().and_then(first))
}

pub fn repair(
    layout: &Layout,
    key: SigningKey,
    indexer: Indexer,
    vocabulary: u64,
    erasures: &mut dyn Erasures,
) -> Result<Repaired> {
    let lock = layout.lock()?;
    let sled = match Store::open_copy(&layout.sled()) {
        // A copy that could not be made says nothing of what sled has.
        Err(error) if error.kind() == crate::ErrorKind::Io => return Err(error),
        opened => opened.ok(),
    };
    let mut repairer = Repairer { layout, mac_key: mac_key(&key), sled, actions: Vec::new() };
    let firsts = repairer.segment_starts()?;
    let bounds = || {
        firsts
            .iter()
            .zip(firsts.iter().skip(1).chain([&u64::MAX]))
            .map(|(first, next)| *first..*next)
    };
    // Before anything is changed, so that a ledger of a later version is left as it is.
    for events in bounds() {
        repairer
            .best_frames(&events, &|_, _| true)?
            .iter()
            .flat_map(Frame::entries)
            .try_for_each(|entry| erasures.note(entry))?;
    }

    repairer.identity(&key)?;
    let checkpoint_is_current =
        layout.read_checkpoint().is_ok_and(|found| found.verify(key.public()).is_ok());
    let checkpoint = repairer.checkpoint(&key)?;
    let closed_with = layout.read_clean_close().ok().flatten().map_or(0, |closed| closed.size);
    layout.create_dir(&layout.journal())?;
    let mut lost = Vec::new();
    let mut end = 0;
    let promised = checkpoint.head.size.max(closed_with);
    for events in bounds() {
        // Only the last segment can have frames that were never synced, and so a hole that is no loss.
        let unsynced_from =
            if events.end == u64::MAX && checkpoint_is_current { promised } else { u64::MAX };
        end = repairer.segment(&events, end, unsynced_from, &mut lost, erasures)?;
    }
    if end < promised {
        lost.push(end..promised);
    }
    repairer.sled = None;
    if !lost.is_empty() {
        layout.write_lost(&lost)?;
        return Ok(Repaired { actions: repairer.actions, lost, writer: None });
    }
    durable::remove(&layout.lost())?;
    let reader = repairer.indexes_and_checkpoint(&key, indexer)?;
    // An unfinished redaction is about to build sled anew, and the old one must not be kept.
    if !layout.erasing().exists() {
        repairer.sled_copy(&reader, indexer)?;
    }
    let actions = repairer.actions;
    Ok(Repaired {
        actions,
        lost,
        writer: Some(Writer::open_locked(
            layout.clone(),
            lock,
            key,
            indexer,
            vocabulary,
            Pace::Foreground,
        )?),
    })
}

struct Repairer<'a> {
    layout: &'a Layout,
    mac_key: [u8; 32],
    sled: Option<Store>,
    actions: Vec<String>,
}

impl Repairer<'_> {
    fn keep_aside(&self, path: &std::path::Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        durable::read_if_present(path)?
            .map_or(Ok(()), |bytes| self.layout.keep_aside(&name, &bytes))
    }

    fn identity(&mut self, key: &SigningKey) -> Result<()> {
        if self.layout.read_identity().ok().as_ref() != Some(key.public()) {
            self.keep_aside(&self.layout.identity())?;
            self.layout.write_identity(key.public())?;
            self.actions.push("restored the identity file from the first event".into());
        }
        Ok(())
    }

    /// The longest checkpoint that the key has signed, of those in the file and in sled.
    fn checkpoint(&mut self, key: &SigningKey) -> Result<SignedCheckpoint> {
        let holds = |checkpoint: &SignedCheckpoint| checkpoint.verify(key.public()).is_ok();
        let in_file = self.layout.read_checkpoint().ok().filter(holds);
        let in_sled = self
            .sled
            .as_ref()
            .and_then(|sled| SignedCheckpoint::parse(&sled.checkpoint().ok()??).ok());
        let (checkpoint, action) = match (in_file, in_sled.filter(holds)) {
            (Some(file), sled)
                if sled.as_ref().is_none_or(|sled| sled.head.size <= file.head.size) =>
            {
                return Ok(file);
            }
            (_, Some(sled)) => (sled, "restored the checkpoint from sled"),
            (_, None) => (
                SignedCheckpoint::sign(
                    0,
                    crate::ledger::proof::tree::Frontier::default().root(),
                    key,
                ),
                "found no checkpoint, so only one kept elsewhere can show that no event was cut off",
            ),
        };
        self.keep_aside(&self.layout.checkpoint())?;
        self.layout.write_checkpoint(&checkpoint)?;
        self.actions.push(action.into());
        Ok(checkpoint)
    }

    /// A deleted segment's index may still say where it began.
    fn segment_starts(&self) -> Result<Vec<u64>> {
        let names = durable::names_in(&self.layout.journal())?;
        let indexed = names.iter().filter_map(|name| name.strip_suffix(".idx")?.parse().ok());
        let mut firsts: Vec<u64> = indexed.chain([0]).chain(self.layout.segments()?).collect();
        firsts.sort_unstable();
        firsts.dedup();
        Ok(firsts)
    }

    /// The frames that begin within `events`, each from the copy that has it whole, the journal's
    /// first. A frame that lacks a text for which `may_lack` has no excuse is a last resort.
    fn best_frames(
        &self,
        events: &Range<u64>,
        may_lack: &dyn Fn(Seq, usize) -> bool,
    ) -> Result<Vec<Arc<Frame>>> {
        let bytes =
            durable::read_if_present(&self.layout.segment(events.start))?.unwrap_or_default();
        let mut frames: Vec<Frame> = frames_in(&bytes).collect();
        if let Some(sled) = &self.sled {
            let mut from = events.start;
            let mut known = frames.iter().map(|f| f.events().end).collect::<Vec<_>>().into_iter();
            while from < events.end {
                match sled.readable(sled.frame_from(from))? {
                    Some(Some((first, bytes))) => {
                        frames.extend(Frame::decode(&bytes));
                        from = first.saturating_add(1);
                    }
                    Some(None) => break,
                    // Past a page that sled cannot read, try again where a journal's frame ends.
                    None => from = known.find(|end| *end > from).unwrap_or(u64::MAX),
                }
            }
        }
        let rank = |frame: Frame| {
            let texts = frame.check_texts().into_iter().collect::<Result<Vec<_>>>().ok()?;
            let lacking = texts.iter().filter(|(seq, slot, _)| !may_lack(*seq, *slot)).count();
            Some((frame.events().start, lacking, Arc::new(frame)))
        };
        let genuine = |frame: &Frame| {
            events.contains(&frame.events().start) && frame.is_vouched_for(&self.mac_key)
        };
        let mut ranked: Vec<_> = frames.into_iter().filter(genuine).filter_map(rank).collect();
        ranked.sort_by_key(|(first, lacking, _)| (*first, *lacking));
        ranked.dedup_by_key(|(first, ..)| *first);
        Ok(ranked.into_iter().map(|(.., frame)| frame).collect())
    }

    /// Rewrites one segment if it is not as it should be, and gives the end of its last frame.
    fn segment(
        &mut self,
        events: &Range<u64>,
        mut end: u64,
        unsynced_from: u64,
        lost: &mut Vec<Range<u64>>,
        erasures: &dyn Erasures,
    ) -> Result<u64> {
        let erased = |seq, slot| erasures.covers(seq, slot);
        let mut whole = Vec::new();
        let mut new = Vec::new();
        for frame in self.best_frames(events, &erased)? {
            if frame.events().start > end && end >= unsynced_from {
                break;
            } else if frame.events().start >= end {
                whole.extend_from_slice(frame.bytes());
                if frame.events().start > end {
                    lost.push(end..frame.events().start);
                }
                end = frame.events().end;
                new.extend_from_slice(
                    without_texts(&frame, &erased)?.as_deref().unwrap_or(frame.bytes()),
                );
            }
        }
        let path = self.layout.segment(events.start);
        let old = durable::read_if_present(&path)?.unwrap_or_default();
        if old != new {
            // A segment that only awaited a redaction is no evidence, and must not be kept.
            if old != whole {
                self.keep_aside(&path)?;
            }
            durable::remove(&self.layout.index(events.start))?;
            self.layout.write(&path, &new)?;
            self.actions.push(format!(
                "rewrote the journal's segment of {}",
                name_events(&(events.start..end))
            ));
        }
        if new.is_empty() && events.start > end {
            durable::remove(&path)?;
        }
        Ok(end)
    }

    /// Rebuilds the indexes in order, since each starts from the one before, and signs what the
    /// key has vouched for.
    fn indexes_and_checkpoint(&mut self, key: &SigningKey, indexer: Indexer) -> Result<Reader> {
        let firsts = self.layout.segments()?;
        let mut index = super::SegmentIndex::default();
        for first in &firsts {
            let path = self.layout.segment(*first);
            index = super::SegmentIndex::after(&index.summary, *first);
            for frame in frames_in(&fs::read(&path).at(&path)?) {
                index.add_frame(&frame, index.summary.bytes, indexer);
            }
            let path = self.layout.index(*first);
            let bytes = index.to_bytes();
            if Some(first) != firsts.last()
                && durable::read_if_present(&path)?.as_ref() != Some(&bytes)
            {
                self.keep_aside(&path)?;
                self.layout.write(&path, &bytes)?;
                self.actions.push(format!(
                    "rebuilt the index of {}",
                    name_events(&(*first..index.summary.end))
                ));
            }
        }
        let forked = |e: Error| {
            e.with_hint("the two copies are of different histories under one key; restore a backup")
        };
        let reader = Reader::open(self.layout, indexer, Some(key)).map_err(forked)?;
        if reader.unsigned_events() > 0 {
            let frontier = &index.summary.frontier;
            self.layout.write_checkpoint(&SignedCheckpoint::sign(
                frontier.size(),
                frontier.root(),
                key,
            ))?;
        }
        Reader::open(self.layout, indexer, Some(key))
    }

    /// With the journal whole, whatever an inspection still finds is sled's.
    fn sled_copy(&mut self, reader: &Reader, indexer: Indexer) -> Result<()> {
        struct Blind;
        impl Visitor<()> for Blind {
            fn entry(&mut self, _: Seq, (): (), _: &mut Findings) {}
            fn absent(&mut self, _: Seq, _: usize, _: super::Absence) {}
        }
        let mut findings = Findings::default();
        let scope = Scope { layout: self.layout, sizes: &[], with_sled: true };
        inspect(scope, |entry, keys| indexer(entry.body(), keys), &mut Blind, &mut findings)?;
        if !findings.problems.is_empty() {
            durable::remove(&self.layout.clean_close())?;
            rebuild_store(self.layout, reader, true)?;
            self.actions.push("rebuilt sled from the journal".into());
        }
        Ok(())
    }
}
