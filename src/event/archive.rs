//! Reading events back: one by one, and as runs and trials.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use super::live::LiveTrials;
use super::{
    Body, Document, Event, Part, Reply, ReplyForm, RunKey, RunKind, RunStart, Selection,
    StoredStep, StoredTrial, Time, TrialAssembler, keys,
};
use crate::input::nearest;
use crate::ledger::{Absence, Entry, Key, Reader, Seq};
use crate::{Error, Result};

/// An event with its link in the chain.
#[derive(Clone, Debug)]
pub struct Stored {
    pub entry: Entry,
    pub event: Event,
}

impl Stored {
    pub fn decode(entry: Entry) -> Result<Self> {
        let event = Event::decode(entry.body())
            .map_err(|e| e.within(format_args!("event {}", entry.seq())))?;
        Ok(Self { entry, event })
    }

    pub fn seq(&self) -> Seq {
        self.entry.seq()
    }

    /// The trial that this event begins or belongs to.
    pub fn trial_id(&self) -> Option<Seq> {
        self.event.body.trial().or_else(|| self.event.body.begun_trial().map(|_| self.seq()))
    }

    /// A text that this kind of event always has, unless it has been erased.
    pub fn text(&self, slot: usize) -> Result<Result<&str, Absence>> {
        let text = self.entry.text(slot)?.ok_or_else(|| self.malformed("it lacks a text"))?;
        Ok(text.content())
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, slot: usize) -> Result<Result<T, Absence>> {
        match self.text(slot)? {
            Ok(text) => serde_json::from_str(text)
                .map(Ok)
                .map_err(|_| self.malformed("its text is not what its kind holds")),
            Err(absence) => Ok(Err(absence)),
        }
    }

    pub fn reply(&self) -> Result<&Reply> {
        match &self.event.body {
            Body::Reply(reply) | Body::Verdict(reply) => Ok(reply),
            _ => Err(self.malformed("it is named as a reply but is none")),
        }
    }

    /// Whether this is a whole answer of `model` to the request with this key.
    pub fn answers(&self, model: &str, key: &RunKey, repeat: u32) -> bool {
        let (Body::Reply(reply) | Body::Verdict(reply)) = &self.event.body else { return false };
        (&*reply.model, &reply.key, reply.repeat) == (model, key, repeat)
            && matches!(reply.form, ReplyForm::Completion(_))
            && !matches!(self.text(0), Ok(Err(_)))
    }

    pub fn malformed(&self, cause: &str) -> Error {
        Error::damaged(format!("event {}: {cause}", self.seq()))
    }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: Seq,
    pub start: RunStart,
    pub started: Time,
    /// The import that brought it from another ledger.
    pub import: Option<Seq>,
    /// Its last event and the number of its trials, once it is finished.
    pub end: Option<(Seq, u64)>,
}

impl Run {
    /// A live run takes trials for as long as the ledger does.
    pub fn is_live(&self) -> bool {
        self.start.kind == RunKind::Serve
    }
}

pub struct Archive<'a> {
    pub reader: &'a Reader,
    pub runs: BTreeMap<Seq, Run>,
    documents: Mutex<HashMap<Seq, Arc<Document>>>,
}

impl<'a> Archive<'a> {
    pub fn new(reader: &'a Reader) -> Result<Self> {
        let mut runs = BTreeMap::new();
        for entry in reader.entries_near(&[keys::RUN_BOUNDS]) {
            let Stored { entry, event } = Stored::decode(entry?)?;
            let Some(id) = event.run() else { continue };
            match event.body {
                Body::RunStart(start) => {
                    let import = event.copy_of.map(|original| original.import);
                    runs.insert(id, Run { id, start, started: event.time, import, end: None });
                }
                Body::RunEnd { trials, .. } => {
                    runs.entry(id).and_modify(|run| run.end = Some((entry.seq(), trials)));
                }
                _ => {}
            }
        }
        Ok(Self { runs, ..Self::without_runs(reader) })
    }

    /// For reading single events and trials, with no look-up first.
    pub fn without_runs(reader: &'a Reader) -> Self {
        Self { reader, runs: BTreeMap::new(), documents: Mutex::default() }
    }

    pub fn get(&self, seq: Seq) -> Result<Stored> {
        Stored::decode(self.reader.entry(seq)?)
    }

    pub fn all(&self) -> impl Iterator<Item = Result<Stored>> + use<'a> {
        self.reader.entries(0..self.reader.end()).map(|entry| Stored::decode(entry?))
    }

    /// The events with one of `keys`, and their neighbours.
    pub fn near(&self, keys: &[Key]) -> impl Iterator<Item = Result<Stored>> + use<'a> {
        self.reader.entries_near(keys).map(|entry| Stored::decode(entry?))
    }

    /// Every event of these runs, in order. One that is missing is an error.
    pub fn events_of(&self, runs: &[Seq]) -> impl Iterator<Item = Result<Stored>> + use<'a> {
        let mut next: HashMap<Seq, u64> = runs.iter().map(|run| (*run, 0)).collect();
        let gaps_are_known = !self.reader.lost().is_empty() || self.reader.is_excerpt;
        self.near(&runs.iter().copied().map(keys::run).collect::<Vec<_>>()).filter_map(
            move |stored| {
                let Ok(stored) = stored else { return Some(stored) };
                let place = stored.event.place?;
                let expected =
                    std::mem::replace(next.get_mut(&place.run)?, place.index.saturating_add(1));
                Some(if place.index == expected || gaps_are_known {
                    Ok(stored)
                } else {
                    Err(stored.malformed(&format!(
                        "it is number {} of its run, where {expected} was due",
                        place.index
                    )))
                })
            },
        )
    }

    /// The selected events. A choice of model, prompt or method takes the events of those trials,
    /// and the replies with those keys.
    pub fn events(
        &self,
        selection: &Selection,
    ) -> Result<impl Iterator<Item = Result<Stored>> + use<'a>> {
        let runs: Vec<Seq> = self.chosen_runs(&selection.runs)?.iter().map(|run| run.id).collect();
        let events: Box<dyn Iterator<Item = Result<Stored>>> = match self.key_for(selection, &runs)
        {
            Some(key) => Box::new(self.near(&[key])),
            None if selection.runs.is_empty() => Box::new(self.all()),
            None => Box::new(self.events_of(&runs)),
        };
        let (selection, mut trial, mut live) = (selection.clone(), None, HashSet::new());
        let mut wanted = move |Stored { entry, event }: &Stored| {
            let in_trials = match &event.body {
                Body::Trial(start) => {
                    trial = selection.admits_trial(start).then(|| entry.seq());
                    trial.is_some()
                }
                Body::LiveTrial { trial, .. } => {
                    selection.narrows_trials()
                        && selection.admits_trial(trial)
                        && live.insert(entry.seq())
                }
                Body::Reply(reply) | Body::Verdict(reply) => {
                    selection.methods.is_empty() && selection.admits_key(&reply.model, &reply.key)
                }
                body => body.trial().is_some_and(|of| Some(of) == trial || live.contains(&of)),
            };
            (in_trials || !selection.narrows_trials())
                && (selection.runs.is_empty() || event.run().is_some_and(|run| runs.contains(&run)))
                && selection.admits_time(event.time)
        };
        Ok(events.filter(move |stored| stored.as_ref().map_or(true, &mut wanted)))
    }

    /// The key of the ledger that a run was copied from.
    pub fn origin_of(&self, run: &Run) -> Result<Option<String>> {
        Ok(
            match run
                .import
                .map(|import| self.get(import))
                .transpose()?
                .map(|stored| stored.event.body)
            {
                Some(Body::BundleImport { key, .. }) => Some(key),
                _ => None,
            },
        )
    }

    /// A run by its name or its id.
    pub fn run(&self, name: &str) -> Result<&Run> {
        let by_id = || self.runs.get(&Seq(name.parse().ok()?));
        self.run_named(name).or_else(by_id).ok_or_else(|| {
            let near = nearest(name, self.runs.values().map(|run| run.start.name.as_str()));
            Error::input(format!("there is no run `{name}`{near}"))
                .with_hint("`gateledger runs` lists them")
        })
    }

    pub fn run_named(&self, name: &str) -> Option<&Run> {
        self.runs.values().find(|run| run.start.name == name)
    }

    /// The named runs in the ledger's order, or all if none is named.
    pub fn chosen_runs(&self, names: &[String]) -> Result<Vec<&Run>> {
        let ids = names.iter().map(|name| Ok(self.run(name)?.id)).collect::<Result<Vec<_>>>()?;
        Ok(self.runs.values().filter(|run| ids.is_empty() || ids.contains(&run.id)).collect())
    }

    pub fn run_name(&self, id: Seq) -> String {
        self.runs.get(&id).map_or_else(|| id.to_string(), |run| run.start.name.clone())
    }

    /// `base` if no run has that name, and else `base` with the first free number.
    pub fn free_name(&self, base: &str) -> String {
        let mut names = (1..).map(|n| if n == 1 { base.to_owned() } else { format!("{base}-{n}") });
        names.find(|name| self.run_named(name).is_none()).unwrap_or_default()
    }

    pub fn document(&self, seq: Seq) -> Result<Arc<Document>> {
        let cache = || self.documents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(document) = cache().get(&seq) {
            return Ok(Arc::clone(document));
        }
        let stored = self.get(seq)?;
        let Body::Document(document) = &stored.event.body else {
            return Err(stored.malformed("it is named as a document but is none"));
        };
        Ok(Arc::clone(cache().entry(seq).or_insert_with(|| Arc::new(document.clone()))))
    }

    /// The selected trials in order, less those that a retry has superseded.
    pub fn trials(
        &self,
        selection: &Selection,
    ) -> Result<impl Iterator<Item = Result<StoredTrial>> + use<'a>> {
        let mut superseded = HashSet::new();
        for stored in self.near(&[keys::RETRIES]) {
            if let Body::Trial(trial) = stored?.event.body {
                superseded.extend(trial.supersedes);
            }
        }
        Ok(self.trials_and_retried(selection)?.filter(move |trial| {
            !trial.as_ref().is_ok_and(|trial| superseded.contains(&trial.id()))
        }))
    }

    /// The selected trials in order, superseded or not.
    pub fn trials_and_retried(
        &self,
        selection: &Selection,
    ) -> Result<impl Iterator<Item = Result<StoredTrial>> + use<'a>> {
        let runs: Vec<Seq> = self.chosen_runs(&selection.runs)?.iter().map(|run| run.id).collect();
        let events: Box<dyn Iterator<Item = Result<Stored>> + Send> =
            match self.key_for(selection, &runs) {
                Some(key) => Box::new(self.near(&[key])),
                None => Box::new(self.events_of(&runs)),
            };
        // A live trial has no end, so a first pass finds the last event of each.
        let (mut ends, mut open) = (HashMap::new(), LiveTrials::default());
        for stored in self.events_of(&self.live_among(&runs)) {
            let stored = stored?;
            ends.extend(stored.trial_id().map(|trial| (trial, stored.seq())));
        }
        let (selection, mut assembler) = (selection.clone(), TrialAssembler::default());
        let mut next = move |stored| match assembler.take(stored)? {
            Some(Part::Trial(trial)) => Ok(Some(*trial)),
            Some(part) if !ends.is_empty() => {
                Ok(open.add(part)?.and_then(|id| open.take_if_at(id, *ends.get(&id)?)))
            }
            _ => Ok(None),
        };
        let wanted = move |trial: &StoredTrial| {
            runs.binary_search(&trial.run).is_ok() && selection.admits(trial)
        };
        let trials = events.filter_map(move |stored| stored.and_then(&mut next).transpose());
        Ok(trials.filter(move |trial| trial.as_ref().map_or(true, &wanted)))
    }

    fn live_among(&self, runs: &[Seq]) -> Vec<Seq> {
        runs.iter().copied().filter(|id| self.runs[id].is_live()).collect()
    }

    /// The index key that finds the selection whole. A live trial's steps are not under its run key.
    fn key_for(&self, selection: &Selection, runs: &[Seq]) -> Option<Key> {
        selection.key().filter(|_| self.live_among(runs).is_empty())
    }

    /// The trial that begins at `id`.
    pub fn trial(&self, id: Seq) -> Result<StoredTrial> {
        match self.get(id)?.event.body {
            Body::LiveTrial { .. } => LiveTrials::one(id, self.near(&[keys::live_trial(id)])),
            _ => match self.part_at(id)? {
                Part::Trial(trial) if trial.id() == id => Ok(*trial),
                _ => Err(Error::input(format!("event {id} does not begin a trial"))),
            },
        }
    }

    /// The live trial whose task is in `reply`.
    pub fn trial_after(&self, reply: &Stored) -> Result<StoredTrial> {
        self.trial(Seq(reply.seq().0 + 1))
    }

    /// The live step that begins at `request`, without its outcome.
    pub fn live_step(&self, request: Seq) -> Result<StoredStep> {
        match self.part_at(request)? {
            Part::LiveStep(step) => Ok(*step),
            _ => Err(Error::damaged(format!("event {request} does not begin a live step"))),
        }
    }

    fn part_at(&self, first: Seq) -> Result<Part> {
        let mut assembler = TrialAssembler::default();
        for entry in self.reader.entries(first.0..self.reader.end()) {
            if let Some(part) = assembler.take(Stored::decode(entry?)?)? {
                return Ok(part);
            }
        }
        Err(Error::damaged(format!("what event {first} begins has no end")))
    }
}
