//! Traces from files. A trace may span lines and files, so all are read before any trial is made.

use std::collections::{BTreeMap, HashMap};

use super::assembly::Conversation;
use super::excerpt::Excerpt;
use super::span::Span;
use super::spool::{BUCKETS, Chunk, Scratch, Spool};
use super::trace::Trace;
use super::{conventions, decode};
use crate::record::import::Settings;
use crate::record::import::item::Prepared;
use crate::record::import::notes::Notes;
use crate::support::input::Piece;
use crate::support::observer::Meter;
use crate::support::parallel;
use crate::{Error, Result};

/// A span's arrival is its file's number above so many bits, and its place in the file below them.
const PLACE_BITS: u32 = 40;
/// A worker takes conversations until they have so many bytes, packed.
const GROUP_BYTES: usize = 64 << 10;
/// A smaller conversation cannot be too large to record.
const LARGE_BYTES: usize = 1 << 20;

/// The spans of an import's files, by their traces. Threads can share it.
#[derive(Default)]
pub struct SpanCollector(Spool);

/// Those of an import, in the order of their times.
#[derive(Default)]
pub struct Conversations {
    scratch: Scratch,
    listed: Vec<Listed>,
    pub calls: usize,
}

struct Listed {
    start: i64,
    arrival: u64,
    chunk: Chunk,
}

/// A conversation that is ready to be recorded.
pub struct TracedTrial {
    pub prepared: Prepared,
    pub traces: Vec<String>,
    /// The number of the file that has its first span.
    pub file: usize,
}

impl SpanCollector {
    /// Takes the spans of one piece of the file with the number `file`.
    pub fn add(&self, piece: Piece, file: usize, settings: &Settings) -> Result<Notes> {
        let mut notes = Notes::default();
        let mut arrival = (file as u64) << PLACE_BITS | piece.offset;
        decode::piece(piece, settings.encoding, &mut |record, twin| {
            let span =
                conventions::span(&record, twin.as_ref(), settings.calls_in_text, &mut notes);
            let span = span.map_err(|error| Error::input(error).within(record.place()))?;
            if notes.has_unplaced() {
                notes.locate(&record.place());
            }
            arrival += 1;
            span.map_or(Ok(()), |span| self.0.add(&span.outline.trace, &(arrival, &span)))
        })?;
        Ok(notes)
    }

    /// Puts together the spans of the files that `is_good`, and checks each conversation.
    pub fn assemble(
        self,
        is_good: impl Fn(usize) -> bool + Sync,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Conversations> {
        let progress = Meter::new("parts of the traces sorted", Some(2 * BUCKETS as u64));
        let by_conversation = Spool::default();
        let split = |bucket| {
            let mut traces = HashMap::<String, Trace>::new();
            self.0.drain(bucket, |(arrival, span): (u64, Span)| {
                if is_good((arrival >> PLACE_BITS) as usize) {
                    traces.entry(span.outline.trace.clone()).or_default().add(span, arrival);
                }
            })?;
            let mut excerpts = traces.into_values().flat_map(Trace::into_excerpts);
            excerpts.try_for_each(|excerpt| by_conversation.add(&excerpt.conversation, &excerpt))
        };
        parallel::in_order(0..BUCKETS, split, |()| {
            progress.advance(1);
            Ok(())
        })?;
        drop(self);

        let scratch = Scratch::default();
        let mut listed = Vec::new();
        let mut calls = 0;
        let join = |bucket| join(&by_conversation, bucket, &scratch, settings);
        parallel::in_order(0..BUCKETS, join, |(more, its_calls, its_notes)| {
            listed.extend(more);
            calls += its_calls;
            notes.append(its_notes);
            progress.advance(1);
            Ok(())
        })?;
        listed.sort_unstable_by_key(|listed: &Listed| (listed.start, listed.arrival));
        Ok(Conversations { scratch, listed, calls })
    }
}

/// Writes out the conversations of one bucket, and gives the number of their calls too.
fn join(
    spool: &Spool,
    bucket: usize,
    scratch: &Scratch,
    settings: &Settings,
) -> Result<(Vec<Listed>, usize, Notes)> {
    let mut by_name = BTreeMap::<String, Vec<Excerpt>>::new();
    spool.drain(bucket, |excerpt: Excerpt| {
        by_name.entry(excerpt.conversation.clone()).or_default().push(excerpt)
    })?;
    let mut listed = Vec::new();
    let mut calls = 0;
    let mut notes = Notes::default();
    for excerpts in by_name.into_values() {
        let firsts = excerpts.iter().map(|excerpt| (excerpt.start, excerpt.arrival));
        let (start, arrival) = firsts.min().unwrap_or_default();
        let conversation = Conversation::of(excerpts, settings);
        conversation.remark(&mut notes);
        let json = serde_json::to_vec(&conversation).map_err(Error::io)?;
        let item = conversation.into_item(settings);
        if json.len() > LARGE_BYTES {
            item.check_size()?;
        }
        calls += item.calls();
        listed.push(Listed { start, arrival, chunk: scratch.write(&json)? });
    }
    Ok((listed, calls, notes))
}

impl Conversations {
    pub fn each(
        &self,
        settings: &Settings,
        mut take: impl FnMut(TracedTrial) -> Result<()>,
    ) -> Result<()> {
        let prepare = |listed: &Listed| {
            let json = self.scratch.read(listed.chunk)?;
            let mut conversation: Conversation =
                serde_json::from_slice(&json).map_err(Error::io)?;
            Ok(TracedTrial {
                traces: std::mem::take(&mut conversation.traces),
                prepared: conversation.into_item(settings).prepare(settings),
                file: (listed.arrival >> PLACE_BITS) as usize,
            })
        };
        let mut bytes = 0;
        let groups = self.listed.split_inclusive(|listed| {
            bytes += listed.chunk.length as usize;
            let is_full = bytes >= GROUP_BYTES;
            if is_full {
                bytes = 0;
            }
            is_full
        });
        parallel::in_order(
            groups,
            |group| group.iter().map(prepare).collect::<Result<Vec<_>>>(),
            |trials| trials.into_iter().try_for_each(&mut take),
        )
    }
}
