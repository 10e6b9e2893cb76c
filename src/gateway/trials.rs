//! What the gate must know of a trial to decide its next call. It is only a cache of the ledger.

use std::collections::HashMap;

use crate::Result;
use crate::event::{Archive, Body, Recorder, StoredTrial, keys};
use crate::ledger::Seq;
use crate::pipeline::{Action, Passage, Step};

/// Past this, other trials are dropped, and read back if they go on.
const CACHE_BYTES: usize = 48 << 20;
const BYTES_PER_STEP: usize = 700;

pub struct OpenTrial {
    pub id: Seq,
    pub model: String,
    /// With no arguments, which no later decision reads.
    pub steps: Vec<Step>,
    pub passages: Vec<Passage>,
    pub answers: Vec<Answered>,
}

/// What an outcome is checked against.
pub struct Answered {
    pub decision: Seq,
    pub caller: String,
    pub result_by_hash: bool,
    pub has_outcome: bool,
}

impl OpenTrial {
    pub fn new(id: Seq, model: String, passages: Vec<Passage>) -> Self {
        Self { id, model, passages, steps: Vec::new(), answers: Vec::new() }
    }

    /// Whether `task` is the trial's, as far as that is still on record.
    pub fn may_have_task(&self, task: &str) -> bool {
        let own = self.passages.first().filter(|passage| passage.trusted);
        own.map_or(task.is_empty(), |own| own.text.as_ref().is_none_or(|own| own == task))
    }

    pub fn ran(&self, step: usize) -> bool {
        self.steps[step].action == Action::Proposal
    }

    fn of(archive: &Archive<'_>, stored: &StoredTrial) -> Result<Self> {
        let (passages, _) = stored.passages(&archive.get(stored.trial.reply)?)?;
        let mut trial = Self::new(stored.id(), stored.trial.model.clone(), passages);
        for (step, live) in stored.steps.iter().filter_map(|s| Some((s, s.live.as_ref()?))) {
            trial.steps.push(step.outline());
            trial.answers.push(Answered {
                decision: step.events[1].seq(),
                caller: live.request.caller.clone(),
                result_by_hash: live.request.result_by_hash,
                has_outcome: live.outcome.is_some(),
            });
        }
        Ok(trial)
    }
}

#[derive(Default)]
pub struct Trials {
    by_id: HashMap<Seq, OpenTrial>,
    ids: HashMap<String, Seq>,
    of_decision: HashMap<Seq, Seq>,
    bytes: usize,
}

impl Trials {
    /// The number of the trial with this name in `run`, if there is one.
    pub fn named(&mut self, recorder: &mut Recorder, run: Seq, name: &str) -> Result<Option<Seq>> {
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
    pub fn with_decision(&self, recorder: &Recorder, run: Seq, seq: Seq) -> Result<Option<Seq>> {
        let reader = recorder.writer.reader();
        if self.of_decision.contains_key(&seq) || seq.0 >= reader.end() {
            return Ok(self.of_decision.get(&seq).copied());
        }
        let event = crate::event::Stored::decode(reader.entry(seq)?)?.event;
        Ok(event.body.trial().filter(|_| event.run() == Some(run)))
    }

    pub fn get(&mut self, recorder: &mut Recorder, id: Seq) -> Result<&mut OpenTrial> {
        if !self.by_id.contains_key(&id) {
            recorder.writer.write_out(keys::live_trial(id))?;
            let archive = Archive::without_runs(recorder.writer.reader());
            let trial = OpenTrial::of(&archive, &archive.trial(id)?)?;
            self.bytes += text_bytes(&trial.passages) + trial.steps.len() * BYTES_PER_STEP;
            self.by_id.insert(id, trial);
        }
        Ok(self.by_id.get_mut(&id).expect("it was just loaded"))
    }

    pub fn begin(&mut self, name: String, trial: OpenTrial) {
        self.bytes += text_bytes(&trial.passages);
        self.ids.insert(name, trial.id);
        self.by_id.insert(trial.id, trial);
    }

    /// Notes that a trial has grown by a step or an outcome, and makes room if need be.
    pub fn grown(&mut self, id: Seq, decision: Seq, text_bytes: usize) {
        self.of_decision.insert(decision, id);
        self.bytes += text_bytes + BYTES_PER_STEP;
        if self.bytes > CACHE_BYTES {
            let kept = self.by_id.remove_entry(&id);
            *self = Self { by_id: kept.into_iter().collect(), ..Self::default() };
        }
    }
}

pub fn text_bytes(passages: &[Passage]) -> usize {
    passages.iter().filter_map(|passage| passage.text.as_ref()).map(String::len).sum()
}
