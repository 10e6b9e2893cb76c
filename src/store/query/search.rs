//! Finding selected events through the index, and noticing when one of a run's is not there.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::ledger::{Key, Seq};
use crate::store::{Archive, Body, Selection, Stored, Trial, keys};
use crate::{Error, Result};

/// Past this many live trials, reading their runs is quicker than looking up each.
const MOST_LOOKED_UP: usize = 64;

/// Where a selection's events are.
pub(super) struct Search {
    pub runs: Vec<Seq>,
    /// The first event of each block to read, in order.
    pub blocks: Vec<u64>,
    /// The blocks hold every event of the runs.
    pub has_whole_runs: bool,
}

/// The index that each run's next event must have.
pub(super) struct RunOrder {
    due: HashMap<Seq, u64>,
    expects_gaps: bool,
}

impl RunOrder {
    pub fn new(archive: &Archive<'_>, has_whole_runs: bool) -> Self {
        let reader = archive.reader;
        let expects_gaps = !has_whole_runs || !reader.lost().is_empty() || reader.is_excerpt;
        Self { due: HashMap::new(), expects_gaps }
    }

    /// Takes events of `run` with these indexes, the first of which is `seq`.
    pub fn take(&mut self, run: Seq, seq: Seq, indexes: Range<u64>) -> Result<()> {
        let due = self.due.insert(run, indexes.end).unwrap_or(0);
        let index = indexes.start;
        if index == due || self.expects_gaps {
            return Ok(());
        }
        Err(Error::damaged(format!(
            "event {seq}: it is number {index} of its run, where {due} was due"
        )))
    }
}

fn common(mut blocks: Vec<u64>, others: &[u64]) -> Vec<u64> {
    blocks.retain(|block| others.binary_search(block).is_ok());
    blocks
}

impl<'a> Archive<'a> {
    /// Every event of these runs, in order. One that is missing is an error.
    pub fn events_of(&self, runs: &[Seq]) -> impl Iterator<Item = Result<Stored>> + use<'a> {
        let mut runs = runs.to_vec();
        let mut order = RunOrder::new(self, true);
        runs.sort_unstable();
        self.near(&keys_of(&runs, keys::run)).filter_map(move |stored| {
            let Ok(stored) = stored else { return Some(stored) };
            let place =
                stored.event.place.filter(|place| runs.binary_search(&place.run).is_ok())?;
            let indexes = place.index..place.index.saturating_add(1);
            Some(order.take(place.run, stored.seq(), indexes).map(|()| stored))
        })
    }

    /// The selected events. A choice of model, prompt or method takes the events of those trials,
    /// and the replies with those keys.
    pub fn events(
        &self,
        selection: &Selection,
    ) -> Result<impl Iterator<Item = Result<Stored>> + use<'a>> {
        let Search { runs, blocks, has_whole_runs } = self.search(selection)?;
        let events: Box<dyn Iterator<Item = Result<Stored>> + Send> = match has_whole_runs {
            false => Box::new(self.in_blocks(blocks)),
            true if selection.runs.is_empty() => Box::new(self.all()),
            true => Box::new(self.events_of(&runs)),
        };
        let selection = selection.clone();
        let reader = self.reader;
        let mut trial = None;
        let mut live = HashSet::new();
        let mut is_wanted = move |Stored { entry, event }: &Stored| -> Result<bool> {
            let admits = |start: &Trial| -> Result<bool> {
                Ok(selection.admits_trial(start) && selection.admits_source(reader, start.reply)?)
            };
            let in_trials = match &event.body {
                Body::Trial(start) => {
                    trial = admits(start)?.then(|| entry.seq());
                    trial.is_some()
                }
                Body::LiveTrial { trial, .. } => {
                    selection.narrows_trials() && admits(trial)? && live.insert(entry.seq())
                }
                Body::Reply(reply) | Body::Verdict(reply) => {
                    selection.methods.is_empty()
                        && selection.admits_key(&reply.model, &reply.key)
                        && selection.admits_source(reader, entry.seq())?
                }
                body => body.trial().is_some_and(|of| Some(of) == trial || live.contains(&of)),
            };
            Ok((in_trials || !selection.narrows_trials())
                && (selection.runs.is_empty()
                    || event.run().is_some_and(|run| runs.contains(&run)))
                && selection.admits_time(event.time))
        };
        Ok(events.filter_map(move |stored| {
            stored.and_then(|stored| Ok(is_wanted(&stored)?.then_some(stored))).transpose()
        }))
    }

    /// The first event of each block that may have all of `keys`, in order.
    pub fn blocks_with(&self, keys: &[Key]) -> Result<Vec<u64>> {
        let each = keys.iter().map(|key| self.reader.blocks_near(&[*key]));
        let each = each.collect::<Result<Vec<_>>>()?.into_iter();
        Ok(each.reduce(|blocks, others| common(blocks, &others)).unwrap_or_default())
    }

    pub(super) fn search(&self, selection: &Selection) -> Result<Search> {
        let runs: Vec<Seq> = self.chosen_runs(&selection.runs)?.iter().map(|run| run.id).collect();
        let of_runs = || self.reader.blocks_near(&keys_of(&runs, keys::run));
        let keys = selection.keys();
        if keys.is_empty() {
            return Ok(Search { blocks: of_runs()?, runs, has_whole_runs: true });
        }
        let mut blocks = self.blocks_with(&keys)?;
        if !selection.runs.is_empty() {
            blocks = common(blocks, &of_runs()?);
        }
        blocks.extend(self.live_steps(selection, &runs, &blocks)?);
        blocks.sort_unstable();
        blocks.dedup();
        Ok(Search { runs, blocks, has_whole_runs: false })
    }

    /// Those of `blocks` that may have the `key` of a live one of `runs`.
    pub(super) fn live_blocks(
        &self,
        runs: &[Seq],
        key: fn(Seq) -> Key,
        blocks: &[u64],
    ) -> Result<Vec<u64>> {
        Ok(common(self.blocks_of_live(runs, key)?, blocks))
    }

    fn blocks_of_live(&self, runs: &[Seq], key: fn(Seq) -> Key) -> Result<Vec<u64>> {
        let live: Vec<Seq> = runs.iter().copied().filter(|id| self.runs[id].is_live()).collect();
        self.reader.blocks_near(&keys_of(&live, key))
    }

    /// A live trial's steps are not under its run key. This gives the blocks with the steps of the
    /// selected trials that begin in `blocks`.
    fn live_steps(&self, selection: &Selection, runs: &[Seq], blocks: &[u64]) -> Result<Vec<u64>> {
        let mut trials = Vec::new();
        for stored in self.in_blocks(self.live_blocks(runs, keys::live_trials, blocks)?) {
            let stored = stored?;
            if matches!(&stored.event.body, Body::LiveTrial { trial, .. } if selection.admits_trial(trial))
            {
                trials.push(stored.seq());
            }
            if trials.len() > MOST_LOOKED_UP {
                return self.blocks_of_live(runs, keys::run);
            }
        }
        self.reader.blocks_near(&keys_of(&trials, keys::live_trial))
    }
}

fn keys_of(events: &[Seq], key: fn(Seq) -> Key) -> Vec<Key> {
    events.iter().copied().map(key).collect()
}
