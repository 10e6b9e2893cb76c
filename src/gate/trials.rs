//! The live trials that the gate has in memory. It is only a cache of the ledger.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use indexmap::IndexMap;

use crate::Result;
use crate::ledger::Seq;
use crate::store::{Archive, Body, Logged, OwnRecorder, Stored, TrialState, keys};

/// Past either bound, other trials are dropped, and read back if they go on.
const MOST_BYTES: usize = if cfg!(test) { 1 << 20 } else { 160 << 20 };
const MOST_TRIALS: usize = 5000;
/// For the folded copies of texts that the search for taint makes, which are quick to make again.
const MOST_READING_BYTES: usize = MOST_BYTES / 8;

/// The states of recent trials, within a bound on memory. One that is not here is read back from
/// its events, so dropping it never changes a decision.
#[derive(Default)]
pub struct Trials {
    by_id: IndexMap<Seq, Cached>,
    /// These two name only trials that are in memory.
    ids: HashMap<String, Seq>,
    of_decision: HashMap<Seq, Seq>,
    /// The trials that have readings, in the order in which they got them.
    with_readings: VecDeque<Seq>,
    bytes: usize,
    reading_bytes: usize,
    /// Counts the uses of any trial.
    clock: u64,
    random: RandomState,
}

struct Cached {
    name: String,
    state: TrialState,
    /// Its parts of the totals.
    bytes: usize,
    reading_bytes: usize,
    used_at: u64,
}

impl Trials {
    /// The number of the trial with this name in `run`, if there is one.
    pub fn named(
        &mut self,
        recorder: &mut OwnRecorder,
        run: Seq,
        name: &str,
    ) -> Result<Option<Seq>> {
        if let Some(id) = self.ids.get(name) {
            return Ok(Some(*id));
        }
        recorder.last_near(keys::scenario(name), |stored| {
            let is_ours = matches!(&stored.event.body, Body::LiveTrial { trial, .. } if trial.subject.scenario_id == name);
            (is_ours && stored.event.run() == Some(run)).then(|| stored.seq())
        })
    }

    /// The trial of `run` that has this decision, if there is one.
    pub fn with_decision(&self, recorder: &OwnRecorder, run: Seq, seq: Seq) -> Result<Option<Seq>> {
        let reader = recorder.writer.reader();
        if self.of_decision.contains_key(&seq) || seq.0 >= reader.end() {
            return Ok(self.of_decision.get(&seq).copied());
        }
        let event = Stored::decode(reader.entry(seq)?)?.event;
        Ok(event.body.trial().filter(|_| event.run() == Some(run)))
    }

    /// Reads a trial back from the ledger, unless it is in memory.
    pub fn load(&mut self, recorder: &mut OwnRecorder, id: Seq) -> Result<()> {
        if !self.by_id.contains_key(&id) {
            recorder.writer.write_out(keys::live_trial(id))?;
            let archive = Archive::without_runs(recorder.writer.reader());
            let trial = archive.trial(id)?;
            let state = TrialState::of(&archive, &trial)?;
            self.begin(trial.trial.subject.scenario_id, id, state);
        }
        Ok(())
    }

    /// The trial that was last loaded or begun.
    pub fn get(&self, id: Seq) -> &TrialState {
        &self.by_id[&id].state
    }

    /// Takes a trial whose first events have been written.
    pub fn begin(&mut self, name: String, id: Seq, state: TrialState) {
        self.ids.insert(name.clone(), id);
        self.of_decision.extend(state.decisions().map(|decision| (decision, id)));
        self.by_id.insert(id, Cached { name, state, bytes: 0, reading_bytes: 0, used_at: 0 });
        self.note_use(id);
    }

    /// Applies the events that have just been written to a trial.
    pub fn apply(&mut self, id: Seq, events: &[Logged]) -> Result<()> {
        let Some(trial) = self.by_id.get_mut(&id) else { return Ok(()) };
        if let Err(error) = events.iter().try_for_each(|event| trial.state.apply(event)) {
            // Its next request reads it from the ledger.
            self.remove(id);
            return Err(error);
        }
        let decisions = events.iter().filter(|event| matches!(event.body, Body::Decision(_)));
        self.of_decision.extend(decisions.map(|event| (event.seq, id)));
        self.note_use(id);
        Ok(())
    }

    /// Counts the trial's memory anew, and makes room at the others' cost.
    fn note_use(&mut self, id: Seq) {
        self.clock += 1;
        let trial = &mut self.by_id[&id];
        trial.used_at = self.clock;
        let bytes = trial.state.bytes() + 2 * trial.name.len();
        self.bytes = self.bytes + bytes - std::mem::replace(&mut trial.bytes, bytes);
        let readings = trial.state.index.reading_bytes();
        // A trial stays in the queue, and its count above zero, until its readings are dropped here.
        if readings > 0 {
            let before = std::mem::replace(&mut trial.reading_bytes, readings);
            self.reading_bytes = self.reading_bytes + readings - before;
            if before == 0 {
                self.with_readings.push_back(id);
            }
        }

        while self.reading_bytes > MOST_READING_BYTES || self.with_readings.len() > MOST_TRIALS {
            let Some(oldest) = self.with_readings.pop_front() else { break };
            if let Some(trial) = self.by_id.get_mut(&oldest) {
                trial.state.index.drop_readings();
                self.reading_bytes -= std::mem::take(&mut trial.reading_bytes);
            }
        }
        while self.by_id.len() > 1 && (self.bytes > MOST_BYTES || self.by_id.len() > MOST_TRIALS) {
            let victim = self.long_unused();
            if victim != id {
                self.remove(victim);
            }
        }
    }

    /// The least recently used of a few trials that are picked at random. With the least recently
    /// used of all, agents that take turns would each find their trial just dropped.
    fn long_unused(&mut self) -> Seq {
        self.clock += 1;
        let picks = (0..3).map(|pick| {
            let place = self.random.hash_one((self.clock, pick)) as usize % self.by_id.len();
            self.by_id.get_index(place).expect("the place is below the length")
        });
        *picks.min_by_key(|(_, trial)| trial.used_at).expect("there are picks").0
    }

    fn remove(&mut self, id: Seq) {
        let Some(trial) = self.by_id.swap_remove(&id) else { return };
        self.bytes -= trial.bytes;
        self.reading_bytes -= trial.reading_bytes;
        self.ids.remove(&trial.name);
        for decision in trial.state.decisions() {
            self.of_decision.remove(&decision);
        }
    }
}
