//! Checking every byte of both copies, without changing one.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::index::Summary;
use super::segment::{Piece, pieces};
use super::store::Store;
use super::{Absence, Entry, Frame, Indexer, Layout, SegmentIndex, Seq, name_events};
use crate::error::{AtPath, Result};
use crate::proof::tree::Frontier;
use crate::proof::{Hash, SignedCheckpoint};
use crate::{ErrorKind, durable};

const MAX_PROBLEMS: usize = 100_000;

/// Problems fail a check. Notes say what was not checked, or what is odd but no damage.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Findings {
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

impl Findings {
    pub fn problem(&mut self, problem: impl ToString) {
        match self.problems.len().cmp(&MAX_PROBLEMS) {
            Ordering::Less => self.problems.push(problem.to_string()),
            Ordering::Equal => {
                self.problems.push("there are more problems, which are not listed".into())
            }
            Ordering::Greater => {}
        }
    }

    pub fn note(&mut self, note: impl ToString) {
        self.notes.push(note.to_string());
    }

    /// Turns damage into a problem, and lets any other failure through.
    pub fn attempt<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                self.problem(error);
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// Sees what the checks of the layer above need.
pub trait Visitor {
    /// Each entry that can be read, in order.
    fn entry(&mut self, entry: Entry, findings: &mut Findings);

    /// Each text that is not there.
    fn absent(&mut self, seq: Seq, slot: usize, absence: Absence);
}

#[derive(Debug, Default)]
pub struct Inspection {
    /// The number after that of the journal's last event.
    pub end: u64,
    pub checkpoint: Option<SignedCheckpoint>,
    /// The tree's root at each size asked for, where the journal reaches it without a gap.
    pub roots: BTreeMap<u64, Hash>,
    pub sled_checked: bool,
}

/// Checks each text of a frame against its commitment, and gives those that are absent. It works on
/// a copy, so that the unpacked texts are not held for as long as the frame is.
pub fn check_texts(frame: &Frame) -> Vec<Result<(Seq, usize, Absence)>> {
    let frame = Arc::new(frame.without_unpacked_texts());
    if let Err(error) = frame.texts() {
        return vec![Err(error)];
    }
    let slots = |entry: Entry| {
        let count = entry.commitments().len();
        std::iter::repeat_n(entry, count).zip(0..)
    };
    let absence = |(entry, slot): (Entry, usize)| {
        entry.text(slot).map(|text| Some((entry.seq(), slot, text?.content().err()?))).transpose()
    };
    frame.entries().flat_map(slots).filter_map(absence).collect()
}

/// Walks the journal, compares sled's copy with it, and gives the roots at `sizes` and at the
/// ledger's own checkpoint. Signatures are the caller's to check.
pub fn inspect(
    layout: &Layout,
    indexer: Indexer,
    sizes: &[u64],
    visitor: &mut dyn Visitor,
    findings: &mut Findings,
) -> Result<Inspection> {
    // In this order, a writer at work can only make the journal longer than the others say.
    let sled = copy_of_sled(layout, findings)?;
    let checkpoint = findings.attempt(layout.read_checkpoint())?;
    let signed = checkpoint.as_ref().map(|checkpoint| checkpoint.head.size);
    let mut walk = Walk {
        layout,
        indexer,
        visitor,
        findings,
        sled,
        signed: signed.unwrap_or(u64::MAX),
        sizes: sizes.iter().copied().chain(signed).collect(),
        roots: BTreeMap::from([(0, Frontier::default().root())]),
        index: SegmentIndex::default(),
        end: 0,
        unbroken: true,
    };
    let firsts = layout.segments()?;
    for (number, first) in firsts.iter().enumerate() {
        walk.segment(*first, firsts.get(number + 1).copied())?;
    }
    walk.finish(signed.unwrap_or(0));
    Ok(Inspection {
        end: walk.end,
        checkpoint,
        roots: walk.roots,
        sled_checked: walk.sled.is_some(),
    })
}

struct SledCopy {
    store: Store,
    size: u64,
}

fn copy_of_sled(layout: &Layout, findings: &mut Findings) -> Result<Option<SledCopy>> {
    let unchecked = "sled's copy was not checked: a writer has the ledger open, or the last one did not close it";
    let Some(closed) = findings.attempt(layout.read_clean_close())?.flatten() else {
        findings.note(unchecked);
        return Ok(None);
    };
    let copy = Store::open_copy(&layout.sled());
    if layout.read_clean_close().ok().flatten().as_ref() != Some(&closed) {
        findings.note(unchecked);
        return Ok(None);
    }
    let copy = copy.map_err(|error| {
        error.and(format_args!("so its copy of {} is lost", name_events(&(0..closed.size))))
    });
    Ok(findings.attempt(copy)?.map(|store| SledCopy { store, size: closed.size }))
}

struct Walk<'a> {
    layout: &'a Layout,
    indexer: Indexer,
    visitor: &'a mut dyn Visitor,
    findings: &'a mut Findings,
    sled: Option<SledCopy>,
    signed: u64,
    sizes: Vec<u64>,
    roots: BTreeMap<u64, Hash>,
    index: SegmentIndex,
    end: u64,
    /// No event has been missed so far, so the tree and the indexes can be checked.
    unbroken: bool,
}

impl Walk<'_> {
    fn segment(&mut self, first: u64, next: Option<u64>) -> Result<()> {
        let path = self.layout.segment(first);
        let bytes = fs::read(&path).at(&path)?;
        let found: Vec<Piece> = pieces(&bytes).collect();
        let check = |piece: &Piece| match piece {
            Piece::Frame(frame) => {
                // Worked out here, on every core, and kept in the frame.
                frame.hashes();
                check_texts(frame)
            }
            Piece::Junk { .. } => Vec::new(),
        };
        let texts: Vec<_> = found.par_iter().map(check).collect();
        self.index = SegmentIndex::after(&self.index.summary, first);
        let (mut offset, mut sled_lacks) = (0, Vec::new());
        for (piece, texts) in found.into_iter().zip(texts) {
            let place = format!("{}, byte {offset}", path.display());
            let fault = match &piece {
                Piece::Junk { cause, .. } => Some((*cause).to_owned()),
                Piece::Frame(frame) => self.broken_link(frame, (offset == 0).then_some(first)),
            };
            let closed_at = self.sled.as_ref().map_or(0, |sled| sled.size);
            if fault.is_some() && next.is_none() && self.end >= self.signed.max(closed_at) {
                let torn = bytes.len() - offset;
                self.findings.note(format!("{place}: {torn} bytes past the checkpoint are no whole commit: a write under way, or a crash"));
                break;
            }
            self.findings
                .problems
                .extend(fault.map(|fault| format!("{place}, from event {}: {fault}", self.end)));
            match piece {
                Piece::Junk { bytes, .. } => offset = bytes.end,
                Piece::Frame(frame) => {
                    let at = offset;
                    offset += frame.bytes().len();
                    self.compare_with_sled(&frame, &mut sled_lacks);
                    self.frame(frame, at as u64, texts, &place);
                }
            }
        }
        for events in sled_lacks {
            self.findings.problem(format!(
                "{}: {}: missing or unreadable",
                self.layout.sled().display(),
                name_events(&events)
            ));
        }
        self.check_indexes(&path, next.is_some())
    }

    fn broken_link(&self, frame: &Frame, file_begins: Option<u64>) -> Option<String> {
        let Summary { head, .. } = self.index.summary;
        match frame.events().start {
            start if start > self.end => {
                Some(format!("{}: missing", name_events(&(self.end..start))))
            }
            start if start < self.end => {
                Some(format!("{}: recorded twice, or out of order", name_events(&frame.events())))
            }
            _ if frame.previous() != head => {
                Some("the chain breaks here: this frame or the one before was changed".into())
            }
            start if file_begins.is_some_and(|first| first != start) => {
                Some("the file has another segment's name".into())
            }
            _ => None,
        }
    }

    fn frame(
        &mut self,
        frame: Frame,
        offset: u64,
        texts: Vec<Result<(Seq, usize, Absence)>>,
        place: &str,
    ) {
        let events = frame.events();
        if events.start < self.end {
            return;
        }
        self.unbroken &= events.start == self.end;
        for size in self
            .sizes
            .iter()
            .filter(|size| self.unbroken && (events.start + 1..=events.end).contains(size))
        {
            let mut frontier = self.index.summary.frontier.clone();
            frame.hashes()[..(size - events.start) as usize]
                .iter()
                .for_each(|hash| frontier.push_entry(*hash));
            self.roots.insert(*size, frontier.root());
        }
        self.index.add_frame(&frame, offset, self.indexer);
        self.end = events.end;
        for text in texts {
            match text {
                Ok((seq, slot, absence)) => self.visitor.absent(seq, slot, absence),
                Err(error) => self.findings.problem(error.within(place)),
            }
        }
        Arc::new(frame).entries().for_each(|entry| self.visitor.entry(entry, self.findings));
    }

    fn compare_with_sled(&mut self, frame: &Frame, lacks: &mut Vec<Range<u64>>) {
        let events = frame.events();
        let Some(sled) = self.sled.as_ref().filter(|sled| events.start < sled.size) else { return };
        let stored = sled
            .store
            .frame_from(events.start)
            .ok()
            .flatten()
            .filter(|(first, _)| *first == events.start);
        match stored.map(|(_, bytes)| {
            if bytes == frame.bytes() { Ok(None) } else { Frame::decode(&bytes).map(Some) }
        }) {
            Some(Ok(None)) => {}
            Some(Ok(Some(other))) => {
                let same =
                    frame.hashes().iter().zip(other.hashes()).take_while(|(a, b)| a == b).count();
                let from = if same < frame.hashes().len() {
                    events.start + same as u64
                } else {
                    events.start
                };
                self.findings.problem(format!(
                    "the journal and sled differ on {}",
                    name_events(&(from..events.end))
                ));
            }
            _ => match lacks.last_mut().filter(|last| last.end == events.start) {
                Some(last) => last.end = events.end,
                None => lacks.push(events),
            },
        }
    }

    fn check_indexes(&mut self, segment: &Path, sealed: bool) -> Result<()> {
        if !self.unbroken
            || !self.findings.problems.is_empty()
                && self.index.summary.bytes != segment.metadata().at(segment)?.len()
        {
            return Ok(());
        }
        let (path, events) =
            (segment.with_extension("idx"), name_events(&(self.index.summary.first..self.end)));
        match durable::read_if_present(&path)? {
            _ if !sealed => {}
            None => self.findings.note(format!(
                "{} is missing, which only slows reading; `repair` rebuilds it",
                path.display()
            )),
            Some(stored) if stored == self.index.to_bytes() => {}
            Some(_) => self
                .findings
                .problem(format!("{}: it is not the index of {events}", path.display())),
        }
        if let Some(sled) = self.sled.as_ref().filter(|sled| self.end <= sled.size)
            && !sled.store.has_postings(&self.index).unwrap_or(false)
        {
            self.findings.problem(format!(
                "{}: its index of {events} is not the journal's",
                self.layout.sled().display()
            ));
        }
        Ok(())
    }

    fn finish(&mut self, signed: u64) {
        let journal = self.layout.journal();
        let (promised, by) = match &self.sled {
            Some(sled) if sled.size > signed => (sled.size, "sled"),
            _ => (signed, "the checkpoint"),
        };
        if self.end < promised {
            self.findings.problem(format!(
                "{}: {}: missing, though {by} has them",
                journal.display(),
                name_events(&(self.end..promised))
            ));
        }
        if let Some(sled) = &self.sled
            && let Ok(Some(end)) = sled.store.end()
            && end > sled.size
        {
            self.findings.problem(format!(
                "{}: it has {end} events, but was closed with {}",
                self.layout.sled().display(),
                sled.size
            ));
        }
    }
}
