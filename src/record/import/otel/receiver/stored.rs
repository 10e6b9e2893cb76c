//! The events of received traces: writing them, and finding them again.

use std::sync::Arc;

use serde::Serialize;

use crate::ledger::proof::Hash;
use crate::ledger::{Key, Seq};
use crate::record::import::item::{Prepared, RULES};
use crate::record::import::otel::span::{Outline, Span};
use crate::store::{
    Body, OpenRun, OwnRecorder, ReceivedSpan, RunKind, Stored, TracedConversation, Trial, keys,
    slot,
};
use crate::support::codec;
use crate::{Error, Result};

pub type Work = Box<dyn FnOnce(&mut OwnRecorder) -> Result<()> + Send>;

/// The way to the ledger's one writer, which is the gate's thread.
pub trait RecorderAccess: Send {
    /// Returns once what `work` has recorded is durable.
    fn run(&self, work: Work) -> Result<()>;
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only text keys")
}

pub struct NewSpan {
    pub trace: Hash,
    pub digest: Hash,
    /// Its content and its outline.
    pub texts: [String; 2],
}

pub struct StoredSpan {
    pub seq: Seq,
    pub caller: String,
    pub digest: Hash,
    pub bytes: usize,
    /// `None` if even its outline has been erased.
    pub span: Option<Span>,
}

/// A conversation's trial, which is to take the place of those that it had.
pub struct NewTrial {
    pub prepared: Prepared,
    pub name: Hash,
    pub traces: Vec<Hash>,
    pub supersedes: Option<Seq>,
    pub merged: Vec<(Hash, Seq)>,
}

pub struct TraceStore {
    access: Box<dyn RecorderAccess>,
    secret: [u8; 32],
    gate_run: Arc<str>,
    /// `None` until the first span comes.
    run: Option<OpenRun>,
}

/// Tells the run of one gate's traces, whatever its name.
fn plan(gate_run: &str) -> Hash {
    Hash::blake3(gate_run.as_bytes())
}

impl TraceStore {
    pub fn open(access: Box<dyn RecorderAccess>, gate_run: &str) -> Result<Self> {
        let mut store = Self { access, secret: [0; 32], gate_run: gate_run.into(), run: None };
        let plan = plan(gate_run);
        (store.secret, store.run) = store.ask(move |recorder| {
            let archive = recorder.archive()?;
            let mut own = archive.runs.values().filter(|run| run.is_own_gate());
            let run = own.find(|run| run.start.kind == RunKind::Traces && run.start.plan == plan);
            let run = run.map(|run| OpenRun::resume_live(&archive, run)).transpose()?;
            Ok((recorder.writer.secret("gateledger format 1 traces"), run))
        })?;
        Ok(store)
    }

    fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut OwnRecorder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = std::sync::mpsc::channel();
        self.access
            .run(Box::new(move |recorder| work(recorder).map(|done| drop(sender.send(done)))))?;
        answer.recv().map_err(Error::io)
    }

    /// Does `work` with the run, which begins if it has not yet.
    fn write<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut OwnRecorder, &mut OpenRun) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let known = self.run.clone();
        let gate_run = Arc::clone(&self.gate_run);
        let (run, done) = self.ask(move |recorder| {
            let mut run = match known {
                Some(run) => run,
                None => {
                    let name = recorder.archive()?.free_name(&format!("{gate_run:.40}-traces"));
                    recorder.start_run(
                        &name,
                        RunKind::Traces,
                        plan(&gate_run),
                        Vec::new(),
                        &serde_json::json!({}),
                    )?
                }
            };
            // Even work that fails may have added to the run.
            let done = work(recorder, &mut run);
            Ok((run, done))
        })?;
        self.run = Some(run);
        done
    }

    pub fn hash(&self, parts: &[&str]) -> Hash {
        Hash(blake3::keyed_hash(&self.secret, &codec::encode(&(&*self.gate_run, parts))).into())
    }

    /// The run's events that may have `key`, and that `is_wanted`.
    fn find(
        &self,
        key: Key,
        is_wanted: impl Fn(&Body) -> bool + Send + 'static,
    ) -> Result<Vec<Stored>> {
        let Some(run) = self.run.as_ref().map(|run| run.id) else { return Ok(Vec::new()) };
        self.ask(move |recorder| {
            let is_found =
                |stored: &Stored| stored.event.run() == Some(run) && is_wanted(&stored.event.body);
            recorder.near(key).filter(|stored| stored.as_ref().map_or(true, is_found)).collect()
        })
    }

    fn last(
        &self,
        key: Key,
        is_wanted: impl Fn(&Body) -> bool + Send + 'static,
    ) -> Result<Option<Stored>> {
        let Some(run) = self.run.as_ref().map(|run| run.id) else { return Ok(None) };
        self.ask(move |recorder| {
            recorder.last_near(key, |stored| {
                (stored.event.run() == Some(run) && is_wanted(&stored.event.body)).then_some(stored)
            })
        })
    }

    pub fn event(&self, seq: Seq) -> Result<Stored> {
        self.ask(move |recorder| Stored::decode(recorder.writer.reader().entry(seq)?))
    }

    /// Those of one trace, in the order in which they were stored.
    pub fn spans(&self, trace: Hash) -> Result<Vec<StoredSpan>> {
        let is_its = move |body: &Body| matches!(body, Body::Span(span) if span.trace == trace);
        let mut spans = Vec::new();
        for stored in self.find(keys::spans_of_trace(trace), is_its)? {
            let Body::Span(received) = &stored.event.body else { continue };
            let content = stored.json(slot::CONTENT)?.unwrap_or_default();
            let texts = stored.entry.texts()?;
            spans.push(StoredSpan {
                seq: stored.seq(),
                caller: received.caller.clone(),
                digest: received.digest,
                bytes: texts.iter().map(|text| text.content().map_or(0, str::len)).sum(),
                span: stored
                    .json::<Outline>(slot::OUTLINE)?
                    .ok()
                    .map(|outline| Span { outline, content }),
            });
        }
        Ok(spans)
    }

    /// The names of the conversations that the trace has been part of.
    pub fn former_names(&self, trace: Hash) -> Result<Vec<Hash>> {
        let has_it = move |body: &Body| matches!(body, Body::Conversation(traced) if traced.traces.contains(&trace));
        let found = self.find(keys::conversations_of_trace(trace), has_it)?;
        Ok(found.iter().filter_map(as_conversation).map(|traced| traced.name).collect())
    }

    /// The conversation as it now stands, unless there is none or it has been merged into another.
    pub fn conversation(&self, name: Hash) -> Result<Option<TracedConversation>> {
        let is_about_it = move |body: &Body| match body {
            Body::Conversation(traced) => {
                traced.name == name || traced.merged.iter().any(|(other, _)| *other == name)
            }
            _ => false,
        };
        let last = self.last(keys::conversation(name), is_about_it)?;
        Ok(last.as_ref().and_then(as_conversation).filter(|traced| traced.name == name).cloned())
    }

    /// The trace and the event of each span that may be in no trial yet.
    pub fn unsettled_spans(&self) -> Result<Vec<(Hash, Seq)>> {
        let Some(run) = self.run.as_ref().map(|run| run.id) else { return Ok(Vec::new()) };
        let Some(last) = self.last(keys::spans(run), |body| matches!(body, Body::Span(_)))? else {
            return Ok(Vec::new());
        };
        let Body::Span(span) = &last.event.body else { return Ok(Vec::new()) };
        let first = span.waiting_since.unwrap_or(last.seq());
        self.ask(move |recorder| {
            let reader = recorder.writer.reader();
            let mut found = Vec::new();
            for entry in reader.entries_in(reader.blocks_near_from(&[keys::spans(run)], first.0)) {
                let stored = Stored::decode(entry?)?;
                if let Body::Span(span) = &stored.event.body
                    && stored.seq() >= first
                    && stored.event.run() == Some(run)
                {
                    found.push((span.trace, stored.seq()));
                }
            }
            Ok(found)
        })
    }

    /// Gives the number of each span's event.
    pub fn add_spans(
        &mut self,
        caller: &str,
        spans: Vec<NewSpan>,
        mut waiting_since: Option<Seq>,
    ) -> Result<Vec<Seq>> {
        if spans.is_empty() {
            return Ok(Vec::new());
        }
        let caller = caller.to_owned();
        self.write(move |recorder, run| {
            let mut events = Vec::new();
            for NewSpan { trace, digest, texts: [content, outline] } in spans {
                let span = ReceivedSpan { caller: caller.clone(), trace, digest, waiting_since };
                let seq = recorder.record(Some(run), |batch| {
                    batch.push(Body::Span(Box::new(span)), &[&content, &outline])
                })?;
                waiting_since.get_or_insert(seq);
                events.push(seq);
            }
            Ok(events)
        })
    }

    pub fn add_trials(&mut self, trials: Vec<NewTrial>) -> Result<()> {
        if trials.is_empty() {
            return Ok(());
        }
        self.write(|recorder, run| {
            trials.into_iter().try_for_each(|trial| add_trial(recorder, run, trial))
        })
    }
}

fn as_conversation(stored: &Stored) -> Option<&TracedConversation> {
    match &stored.event.body {
        Body::Conversation(traced) => Some(traced),
        _ => None,
    }
}

fn add_trial(recorder: &mut OwnRecorder, run: &mut OpenRun, new: NewTrial) -> Result<()> {
    let NewTrial { prepared, name, traces, supersedes, merged } = new;
    let tools = recorder.tools(&prepared.item.case.tools)?;
    let scoring = recorder.rules(&RULES)?;
    let trials = run.trials + u64::from(supersedes.is_none()) - merged.len() as u64;
    recorder.record(Some(run), |batch| {
        let reply =
            batch.push(Body::Reply(Box::new(prepared.reply.clone())), &prepared.reply_texts())?;
        let trial = Trial { supersedes, ..prepared.trial(reply, tools, scoring) };
        let trial = batch.push_trial(trial, &prepared.outcome, &[])?;
        let traced = TracedConversation { trial, name, traces, merged, trials };
        batch.push(Body::Conversation(Box::new(traced)), &[])
    })?;
    run.trials = trials;
    Ok(())
}
