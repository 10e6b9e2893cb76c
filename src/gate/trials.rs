//! The live trials that the gate has in memory. It is only a cache of the ledger.

use std::collections::HashMap;

use crate::Result;
use crate::ledger::Seq;
use crate::store::{Archive, Body, Logged, OwnRecorder, Stored, TrialState, keys};

/// Past this, other trials are dropped, and read back if they go on.
const CACHE_BYTES: usize = 96 << 20;

#[derive(Default)]
pub struct Trials {
    by_id: HashMap<Seq, TrialState>,
    ids: HashMap<String, Seq>,
    of_decision: HashMap<Seq, Seq>,
    bytes: usize,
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
        let found = recorder.last_near(keys::scenario(name), |stored| {
            let is_ours = matches!(&stored.event.body, Body::LiveTrial { trial, .. } if trial.subject.scenario_id == name);
            (is_ours && stored.event.run() == Some(run)).then(|| stored.seq())
        })?;
        self.ids.extend(found.map(|id| (name.to_owned(), id)));
        Ok(found)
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
            let trial = TrialState::of(&archive, &archive.trial(id)?)?;
            self.bytes += trial.bytes;
            self.by_id.insert(id, trial);
        }
        Ok(())
    }

    /// A trial that has been loaded or begun since the last [`Trials::apply`].
    pub fn get(&self, id: Seq) -> &TrialState {
        &self.by_id[&id]
    }

    /// Takes a trial whose first events have been written.
    pub fn begin(&mut self, name: String, id: Seq, trial: TrialState) {
        self.bytes += trial.bytes;
        self.ids.insert(name, id);
        self.by_id.insert(id, trial);
    }

    /// Applies the events that have just been written to a trial, and makes room if need be.
    pub fn apply(&mut self, id: Seq, events: &[Logged]) -> Result<()> {
        // It is put back only whole. Otherwise its next request reads it from the ledger.
        let Some(mut trial) = self.by_id.remove(&id) else { return Ok(()) };
        let before = trial.bytes;
        for event in events {
            trial.apply(event)?;
            if let Body::Decision(_) = event.body {
                self.of_decision.insert(event.seq, id);
            }
        }
        self.bytes += trial.bytes - before;
        if self.bytes > CACHE_BYTES {
            *self = Self::default();
        }
        self.by_id.insert(id, trial);
        Ok(())
    }
}
