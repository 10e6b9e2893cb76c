//! Holding sled's copy against the journal.

use std::ops::Range;
use std::path::PathBuf;

use super::store::Store;
use super::{Findings, Frame, Layout, SegmentIndex, name_events};
use crate::Result;

pub(super) struct SledCheck {
    store: Store,
    dir: PathBuf,
    /// The number of events that it was closed with.
    pub size: u64,
    lacks: Vec<Range<u64>>,
}

impl SledCheck {
    /// Opens a scratch copy, if sled was closed cleanly and stays so meanwhile.
    pub fn open(layout: &Layout, findings: &mut Findings) -> Result<Option<Self>> {
        let unchecked = "sled's copy was not checked: a writer has the ledger open, or the last one did not close it";
        let Some(closed) = findings.attempt(layout.read_clean_close())?.flatten() else {
            findings.note(unchecked);
            return Ok(None);
        };
        let dir = layout.sled();
        let size = closed.size;
        let copy = Store::open_copy(&dir);
        if layout.read_clean_close().ok().flatten().as_ref() != Some(&closed) {
            findings.note(unchecked);
            return Ok(None);
        }
        let copy = copy.map_err(|error| {
            error.and(format_args!("so its copy of {} is lost", name_events(&(0..size))))
        });
        Ok(findings.attempt(copy)?.map(|store| Self { store, dir, size, lacks: Vec::new() }))
    }

    pub fn frame(&mut self, frame: &Frame, findings: &mut Findings) -> Result<()> {
        let events = frame.events();
        if events.start >= self.size {
            return Ok(());
        }
        let stored = self.store.readable(self.store.frame_from(events.start))?.flatten();
        let bytes = stored.filter(|(first, _)| *first == events.start).map(|(_, bytes)| bytes);
        if bytes.as_deref() == Some(frame.bytes()) {
            return Ok(());
        }
        if let Some(other) = bytes.and_then(|bytes| Frame::decode(&bytes).ok()) {
            let differing = frame.hashes().iter().zip(other.hashes()).position(|(a, b)| a != b);
            let from = events.start + differing.unwrap_or(0) as u64;
            let events = name_events(&(from..events.end));
            findings.problem(format!("the journal and sled differ on {events}"));
        } else if let Some(last) = self.lacks.last_mut().filter(|last| last.end == events.start) {
            last.end = events.end;
        } else {
            self.lacks.push(events);
        }
        Ok(())
    }

    pub fn report_lacking(&mut self, findings: &mut Findings) {
        for events in self.lacks.drain(..) {
            let dir = self.dir.display();
            let events = name_events(&events);
            findings.problem(format!("{dir}: {events}: missing or unreadable"));
        }
    }

    pub fn postings(&self, index: &SegmentIndex, findings: &mut Findings) -> Result<()> {
        let events = index.summary.first..index.summary.end;
        if events.end <= self.size
            && self.store.readable(self.store.has_postings(index))? != Some(true)
        {
            let dir = self.dir.display();
            let events = name_events(&events);
            findings.problem(format!("{dir}: its index of {events} is not the journal's"));
        }
        Ok(())
    }

    pub fn end(&self, findings: &mut Findings) {
        if let Ok(Some(end)) = self.store.end()
            && end > self.size
        {
            let dir = self.dir.display();
            let size = self.size;
            findings.problem(format!("{dir}: it has {end} events, but was closed with {size}"));
        }
    }
}
