//! Finding blocks by number or by key, and reading their entries.

use std::ops::Range;
use std::sync::{Arc, PoisonError};

use super::{Frames, Pick, Reader, damage_at, missing, with_repair_hint};
use crate::ledger::index::{Block, read_range};
use crate::ledger::proof::Hash;
use crate::ledger::{Entry, Frame, Key, Table};
use crate::support::error::{AtPath, Result};

/// A gate's reader lives for as long as the gate does, so it cannot remember every block.
const MOST_VOUCHED_BLOCKS: usize = 1 << 15;

impl Reader {
    /// The entries in `events`, in order.
    pub fn entries(&self, events: Range<u64>) -> impl Iterator<Item = Result<Entry>> {
        let numbers = self.segment_of(events.start)..=self.segment_of(events.end.max(1) - 1);
        let Range { start, end } = events;
        let blocks = numbers.flat_map(move |number| {
            flatten(self.index(number).map(|index| index.summary.blocks.iter().cloned()))
        });
        let overlaps = move |block: &Block| block.events.start < end && start < block.events.end;
        self.read_blocks(blocks.filter(move |block| block.as_ref().map_or(true, overlaps)), events)
    }

    /// The entries of every block that holds one of `keys`, in order: the matches and their
    /// neighbours.
    pub fn entries_near(&self, keys: &[Key]) -> impl Iterator<Item = Result<Entry>> + use<'_> {
        self.entries_in(self.blocks_near(keys))
    }

    /// Searches backwards through the entries that may have `key`, and returns the first that `pick`
    /// accepts.
    pub fn last_near<T>(&self, key: Key, mut pick: impl Pick<T>) -> Result<Option<T>> {
        let tables = self.tables();
        let newest = self.blocks_by_indexes(&[key], tables.end()..u64::MAX)?;
        let mut picked = self.last_in_blocks(in_order(newest), &mut pick)?;
        for table in tables.0.iter().rev() {
            if picked.is_some() {
                break;
            }
            picked = self.last_in_blocks(in_order(self.blocks_by_table(table, key)?), &mut pick)?;
        }
        Ok(picked)
    }

    fn last_in_blocks<T>(&self, starts: Vec<u64>, mut pick: impl Pick<T>) -> Result<Option<T>> {
        for start in starts.into_iter().rev() {
            let entries: Vec<Entry> = self.entries_in(Ok(vec![start])).collect::<Result<_>>()?;
            if let Some(picked) = entries.into_iter().rev().find_map(|e| pick(e).transpose()) {
                return picked.map(Some);
            }
        }
        Ok(None)
    }

    /// The entries of the blocks that begin with these events.
    pub fn entries_in(&self, starts: Result<Vec<u64>>) -> impl Iterator<Item = Result<Entry>> {
        let block = |start| self.block_at(start)?.ok_or_else(|| missing(&(start..start + 1)));
        self.read_blocks(flatten(starts).map(move |start| start.and_then(block)), 0..u64::MAX)
    }

    /// The first event of each block that may hold one of `keys`, in order.
    pub fn blocks_near(&self, keys: &[Key]) -> Result<Vec<u64>> {
        self.blocks_near_from(keys, 0)
    }

    /// As [`Reader::blocks_near`], less the blocks that end before event `from`.
    pub fn blocks_near_from(&self, keys: &[Key], from: u64) -> Result<Vec<u64>> {
        let tables = self.tables();
        let mut starts = self.blocks_by_indexes(keys, from.max(tables.end())..u64::MAX)?;
        for table in tables.0.iter().filter(|table| table.events.end > from) {
            for key in keys {
                starts.extend(self.blocks_by_table(table, *key)?);
            }
        }
        let first = self.first_block_from(from)?;
        starts.retain(|start| *start >= first);
        Ok(in_order(starts))
    }

    fn blocks_by_table(&self, table: &Table, key: Key) -> Result<Vec<u64>> {
        match self.blocks_in_table(table, &(key..=key))? {
            Some(starts) => Ok(starts),
            None => self.blocks_by_indexes(&[key], table.events.clone()),
        }
    }

    /// Asks the index of each segment that has any of `events`.
    fn blocks_by_indexes(&self, keys: &[Key], events: Range<u64>) -> Result<Vec<u64>> {
        let mut starts = Vec::new();
        if keys.is_empty() {
            return Ok(starts);
        }
        for number in self.segment_of(events.start)..=self.segment_of(events.end - 1) {
            let index = self.index(number)?;
            match keys.iter().map(|key| index.find(*key)).collect::<Option<Vec<_>>>() {
                Some(found) => starts.extend(found.into_iter().flatten()),
                None => starts.extend(self.find_by_scan(number, keys)?),
            }
        }
        let first = self.first_block_from(events.start)?;
        starts.retain(|start| (first..events.end).contains(start));
        Ok(starts)
    }

    /// No block that begins before this has an event from `from` on.
    fn first_block_from(&self, from: u64) -> Result<u64> {
        let block = if from == 0 { None } else { self.block_at(from)? };
        Ok(block.map_or(from, |block| block.events.start))
    }

    fn read_blocks(
        &self,
        blocks: impl Iterator<Item = Result<Block>>,
        events: Range<u64>,
    ) -> impl Iterator<Item = Result<Entry>> {
        let events = events.start..events.end.min(self.end());
        let entries_of = |frames: Frames| (0..frames.len()).flat_map(move |i| frames[i].entries());
        blocks
            .flat_map(move |block| flatten(block.and_then(|b| self.read(&b)).map(entries_of)))
            .filter(move |entry| entry.as_ref().map_or(true, |e| events.contains(&e.seq().0)))
    }

    pub(in crate::ledger) fn segment_of(&self, seq: u64) -> usize {
        self.segments.partition_point(|segment| segment.first <= seq) - 1
    }

    pub(super) fn block_at(&self, seq: u64) -> Result<Option<Block>> {
        let blocks = &self.index(self.segment_of(seq))?.summary.blocks;
        let block = blocks.get(blocks.partition_point(|block| block.events.end <= seq));
        Ok(block.filter(|block| block.events.contains(&seq)).cloned())
    }

    pub(super) fn read(&self, block: &Block) -> Result<Frames> {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        {
            let mut cache = cache();
            let position = cache.iter().position(|(cached, _)| cached == block);
            if let Some((block, frames)) = position.and_then(|position| cache.remove(position)) {
                cache.push_front((block, Arc::clone(&frames)));
                return Ok(frames);
            }
        }
        let frames = self.read_uncached(block).map_err(with_repair_hint)?;
        let mut cache = cache();
        cache.truncate(4 + 2 * crate::support::parallel::threads());
        cache.push_front((block.clone(), Arc::clone(&frames)));
        Ok(frames)
    }

    fn read_uncached(&self, block: &Block) -> Result<Frames> {
        let place = self.place_of(block);
        if let Some(memory) = &self.memory {
            let bytes = &memory[place.start as usize..place.end as usize];
            return self.decode_block(block, place.start, bytes);
        }
        let path = &self.segments[self.segment_of(block.events.start)].path;
        let bytes = read_range(path, place.clone()).at(path)?;
        match self.decode_block(block, place.start, &bytes) {
            Err(damage) if !self.is_bundle => self.read_moved(block)?.ok_or(damage),
            decoded => decoded,
        }
    }

    /// Checks that `bytes`, which were read from `offset`, begin with the frames of `block`.
    pub(super) fn decode_block(&self, block: &Block, offset: u64, bytes: &[u8]) -> Result<Frames> {
        let path = &self.segments[self.segment_of(block.events.start)].path;
        let vouched = || self.vouched.lock().unwrap_or_else(PoisonError::into_inner);
        let unproven = self.mac_key.map(|key| (key, Hash::blake3(bytes)));
        let unproven = unproven.filter(|(_, hash)| !vouched().contains(hash));
        let mut frames = Vec::new();
        let mut at = 0;
        let mut next = block.events.start;
        while next < block.events.end {
            let checked = Frame::decode(&bytes[at..]).and_then(|frame| match &unproven {
                _ if frame.events().start != next => Err("the frame is out of place"),
                Some((key, _)) if !frame.is_vouched_for(key) => {
                    Err("this key did not write the frame")
                }
                _ => Ok(frame),
            });
            let offset = offset + at as u64;
            let frame = checked.map_err(|cause| damage_at(path, offset, next, cause))?;
            at += frame.bytes().len();
            next = frame.events().end;
            frames.push(Arc::new(frame));
        }
        if let Some((_, hash)) = unproven.filter(|_| at == bytes.len()) {
            let mut vouched = vouched();
            if vouched.len() >= MOST_VOUCHED_BLOCKS {
                vouched.clear();
            }
            vouched.insert(hash);
        }
        Ok(frames.into())
    }
}

fn in_order(mut starts: Vec<u64>) -> Vec<u64> {
    starts.sort_unstable();
    starts.dedup();
    starts
}

fn flatten<I: IntoIterator>(items: Result<I>) -> impl Iterator<Item = Result<I::Item>> {
    let (items, error) = items.map_or_else(|e| (None, Some(Err(e))), |items| (Some(items), None));
    items.into_iter().flatten().map(Ok).chain(error)
}
