//! A lookup table: for one stretch of events, which of them have each key, sorted by key.
//!
//! A segment's index answers for that segment alone, so asking them all takes longer as the ledger
//! grows. Tables are merged as they pile up, and a ledger of any size has only a few.

use std::io::Write;
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::SideFile;
use crate::ledger::frame::checksum;
use crate::ledger::{Key, Seq};
use crate::support::{codec, observer};
use crate::{Error, Result};

/// A key has at most one posting for so many events. Tables begin and end between such stripes, so
/// their postings are the same however they were merged.
pub const STRIPE_EVENTS: u64 = 256;
const POSTING_BYTES: usize = 16;
const PAGE_BYTES: usize = 4096;
const NAME_PREFIX: &str = "keys-";

/// The first and the last event of one stripe that have a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Posting {
    key: Key,
    first: u64,
    /// How far the last event is from the first.
    span: u8,
}

impl Posting {
    /// The postings of these keys of events, in order.
    pub fn of_events(mut keys: Vec<(Key, Seq)>) -> Vec<Self> {
        keys.sort_unstable();
        let stripe = |(key, seq): &(Key, Seq)| (*key, seq.0 / STRIPE_EVENTS);
        let mut postings = Vec::new();
        for same in keys.chunk_by(|a, b| stripe(a) == stripe(b)) {
            let (key, Seq(first)) = same[0];
            let (_, Seq(last)) = same[same.len() - 1];
            postings.push(Self { key, first, span: (last - first) as u8 });
        }
        postings
    }

    pub fn events(self) -> Range<u64> {
        self.first..self.first + u64::from(self.span) + 1
    }

    fn to_bytes(self) -> [u8; POSTING_BYTES] {
        let place = self.first << 8 | u64::from(self.span);
        (u128::from(self.key.0) << 64 | u128::from(place)).to_be_bytes()
    }

    fn from_bytes(bytes: [u8; POSTING_BYTES]) -> Self {
        let number = u128::from_be_bytes(bytes);
        Self { key: Key((number >> 64) as u64), first: number as u64 >> 8, span: number as u8 }
    }
}

/// What is kept in memory of a page.
#[derive(Serialize, Deserialize)]
struct Fence {
    first_key: Key,
    checksum: [u8; 16],
}

/// An open lookup table. Its pages stay on disk, and each is checked as it is read.
pub struct Table {
    pub file: SideFile,
    pub events: Range<u64>,
    fences: Vec<Fence>,
}

impl Table {
    pub fn name_of(events: &Range<u64>) -> String {
        format!("{NAME_PREFIX}{:020}-{:020}", events.start, events.end)
    }

    /// The events that a side file's name gives, if it is a table's.
    pub fn events_named(name: &str) -> Option<Range<u64>> {
        let (start, end) = name.strip_prefix(NAME_PREFIX)?.split_once('-')?;
        let events = start.parse().ok()?..end.parse().ok()?;
        (!events.is_empty() && Self::name_of(&events) == name).then_some(events)
    }

    pub fn of(mut file: SideFile) -> Result<Self> {
        let events = Self::events_named(&file.stamp.name).filter(|e| e.end == file.stamp.size);
        let fences = codec::decode::<Vec<Fence>>(&std::mem::take(&mut file.content));
        match events.zip(fences) {
            Some((events, fences))
                if file.page_bytes.div_ceil(PAGE_BYTES as u64) == fences.len() as u64 =>
            {
                Ok(Self { file, events, fences })
            }
            _ => Err(file.damaged("it is no whole lookup table")),
        }
    }

    /// Writes sorted postings as pages, and gives the content of their side file.
    pub fn write(
        out: &mut dyn Write,
        postings: impl Iterator<Item = Result<Posting>>,
    ) -> Result<Vec<u8>> {
        let mut postings = postings.peekable();
        let mut fences = Vec::new();
        while let Some(first) = postings.peek() {
            observer::check_cancelled()?;
            let first_key = first.clone()?.key;
            let mut page = Vec::with_capacity(PAGE_BYTES);
            for posting in postings.by_ref().take(PAGE_BYTES / POSTING_BYTES) {
                page.extend_from_slice(&posting?.to_bytes());
            }
            out.write_all(&page).map_err(Error::io)?;
            fences.push(Fence { first_key, checksum: checksum(&page) });
        }
        Ok(codec::encode(&fences))
    }

    /// The postings of every key in `keys`.
    pub fn find(&self, keys: &RangeInclusive<Key>) -> Result<Vec<Posting>> {
        // A key's postings may begin on the page before the first that it heads.
        let start = self.fences.partition_point(|fence| fence.first_key < *keys.start());
        let end = self.fences.partition_point(|fence| fence.first_key <= *keys.end());
        let mut found = Vec::new();
        for number in start.saturating_sub(1)..end {
            let page = self.page(number)?;
            found.extend(page.into_iter().filter(|posting| keys.contains(&posting.key)));
        }
        Ok(found)
    }

    /// The postings of all of `tables`, in order.
    pub fn merged(tables: &[Self]) -> impl Iterator<Item = Result<Posting>> {
        let mut sources = Vec::from_iter(tables.iter().map(|table| table.postings().peekable()));
        std::iter::from_fn(move || {
            // An error is `None` here, and so comes first.
            let heads = sources.iter_mut().enumerate().filter_map(|(number, source)| {
                Some((source.peek()?.as_ref().ok().copied(), number))
            });
            let (_, least) = heads.min()?;
            sources[least].next()
        })
    }

    /// Every posting, as it is stored.
    pub fn postings(&self) -> impl Iterator<Item = Result<Posting>> {
        (0..self.fences.len()).flat_map(|number| match self.page(number) {
            Ok(page) => page.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    fn page(&self, number: usize) -> Result<Vec<Posting>> {
        let start = (number * PAGE_BYTES) as u64;
        let end = self.file.page_bytes.min(start + PAGE_BYTES as u64);
        let bytes = self.file.read_pages(start..end)?;
        let page = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(Posting::from_bytes));
        let fence = &self.fences[number];
        if checksum(&bytes) != fence.checksum
            || page.first().map(|posting| posting.key) != Some(fence.first_key)
        {
            return Err(self.file.damaged(&format!("the page at byte {start} is damaged")));
        }
        Ok(page)
    }
}

/// Lookup tables that cover the ledger from its first event on, with no gap.
#[derive(Default)]
pub struct Tables(pub Vec<Table>);

impl Tables {
    /// The first event that they do not cover.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| last.events.end)
    }
}
