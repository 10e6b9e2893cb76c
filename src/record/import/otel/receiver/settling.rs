//! Bringing the trials of some traces up to date with their stored spans.
//!
//! A late span can do more than add a call. It can name the conversation that its trace belongs to,
//! or show that what seemed a conversation is a sub-agent's part of another.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use indexmap::{IndexMap, IndexSet};

use super::stored::{NewTrial, TraceStore};
use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::record::import::otel::assembly::Conversation;
use crate::record::import::otel::excerpt::Excerpt;
use crate::record::import::otel::trace::Trace;
use crate::record::import::{Settings, reading};
use crate::store::TracedConversation;
use crate::support::observer::warn;

/// A trace as the ledger has it.
#[derive(Default)]
struct StoredTrace {
    caller: String,
    last_span: Option<Seq>,
    bytes: usize,
    /// By the hashes of their conversations' names.
    excerpts: IndexMap<Hash, Excerpt>,
    /// Some of its spans have lost their outlines, so it may have been of further conversations.
    has_erased_spans: bool,
}

fn read(store: &TraceStore, hash: Hash) -> Result<StoredTrace> {
    let mut stored = StoredTrace::default();
    let mut trace = Trace::default();
    for span in store.spans(hash)? {
        stored.bytes += span.bytes;
        stored.last_span = Some(span.seq);
        stored.caller = span.caller;
        stored.has_erased_spans |= span.span.is_none();
        match span.span {
            Some(readable) => trace.add(readable, span.seq.0),
            None => trace.add_erased(),
        }
    }
    let named = |excerpt: Excerpt| {
        (store.hash(&["conversation", &stored.caller, &excerpt.conversation]), excerpt)
    };
    stored.excerpts = trace.into_excerpts().into_iter().map(named).collect();
    Ok(stored)
}

/// Gives, for each of the `due` traces, how many bytes its trials were put together from.
pub fn settle(
    store: &mut TraceStore,
    due: &[Hash],
    settings: &Settings,
) -> Result<HashMap<Hash, usize>> {
    let mut traces = HashMap::new();
    // The conversations that those traces are of or were of, each with the due traces among its own.
    let mut names = IndexMap::<Hash, IndexSet<Hash>>::new();
    let mut sizes = HashMap::new();
    for &hash in due {
        let trace = read(store, hash)?;
        for name in trace.excerpts.keys().copied().chain(store.former_names(hash)?) {
            names.entry(name).or_default().insert(hash);
        }
        sizes.insert(hash, trace.bytes);
        traces.insert(hash, trace);
    }

    let mut trials = Vec::<(NewTrial, bool)>::new();
    let mut vanished = Vec::new();
    for (name, due_traces) in names {
        let earlier = store.conversation(name)?;
        let Some(gathered) = gather(store, &mut traces, name, earlier.as_ref(), &due_traces)?
        else {
            continue;
        };
        for trace in &due_traces {
            sizes.entry(*trace).and_modify(|bytes| *bytes = gathered.bytes.max(*bytes));
        }
        if gathered.excerpts.is_empty() {
            vanished.extend(earlier);
        } else if let Some(trial) = new_trial(name, gathered, earlier.as_ref(), settings) {
            let has_changed = has_changed(store, &trial, earlier.as_ref())?;
            trials.push((trial, has_changed));
        }
    }
    for earlier in vanished {
        let shares_a_trace =
            |trial: &NewTrial| trial.traces.iter().any(|trace| earlier.traces.contains(trace));
        if let Some((heir, has_changed)) =
            trials.iter_mut().find(|(trial, _)| shares_a_trace(trial))
        {
            heir.merged.push((earlier.name, earlier.trial));
            *has_changed = true;
        }
    }
    trials.retain(|(_, has_changed)| *has_changed);
    store.add_trials(trials.into_iter().map(|(trial, _)| trial).collect())?;
    Ok(sizes)
}

/// What a conversation's traces have of it.
#[derive(Default)]
struct Gathered {
    caller: String,
    traces: Vec<Hash>,
    excerpts: Vec<Excerpt>,
    bytes: usize,
}

/// `None` if its trial was recorded after all of those traces' spans, as after a restart.
fn gather(
    store: &TraceStore,
    traces: &mut HashMap<Hash, StoredTrace>,
    name: Hash,
    earlier: Option<&TracedConversation>,
    due: &IndexSet<Hash>,
) -> Result<Option<Gathered>> {
    if let Some(earlier) = earlier {
        let is_taken_in = |hash: &Hash| {
            let trace = &traces[hash];
            earlier.traces.contains(hash)
                && trace.excerpts.contains_key(&name)
                && trace.last_span < Some(earlier.trial)
        };
        if due.iter().all(is_taken_in) {
            return Ok(None);
        }
    }
    let mut gathered = Gathered::default();
    let mut has_lost_a_trace = false;
    let all: IndexSet<&Hash> =
        earlier.iter().flat_map(|earlier| &earlier.traces).chain(due).collect();
    for &hash in all {
        let trace = match traces.entry(hash) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(read(store, hash)?),
        };
        gathered.bytes += trace.bytes;
        gathered.caller.clone_from(&trace.caller);
        match trace.excerpts.swap_remove(&name) {
            Some(excerpt) => gathered.excerpts.push(excerpt),
            None if trace.has_erased_spans => has_lost_a_trace = true,
            None => continue,
        }
        gathered.traces.push(hash);
    }
    if let Some(excerpt) = gathered.excerpts.first_mut() {
        excerpt.has_erased_spans |= has_lost_a_trace;
    }
    Ok(Some(gathered))
}

/// `None` if it is too large to record. Its spans are kept all the same.
fn new_trial(
    name: Hash,
    gathered: Gathered,
    earlier: Option<&TracedConversation>,
    settings: &Settings,
) -> Option<NewTrial> {
    let mut conversation = Conversation::of(gathered.excerpts, settings);
    conversation.source.metadata.insert("caller".into(), gathered.caller.into());
    let item = conversation.into_item(settings);
    item.check_size()
        .inspect_err(|error| warn(format_args!("{error}, so it lacks its latest spans")))
        .ok()?;
    Some(NewTrial {
        prepared: item.prepare(settings),
        name,
        traces: gathered.traces,
        supersedes: earlier.map(|earlier| earlier.trial),
        merged: Vec::new(),
    })
}

fn has_changed(
    store: &TraceStore,
    trial: &NewTrial,
    earlier: Option<&TracedConversation>,
) -> Result<bool> {
    let Some(earlier) = earlier.filter(|earlier| earlier.traces == trial.traces) else {
        return Ok(true);
    };
    let start = store.event(earlier.trial)?;
    let Some(reply) = start.event.body.begun_trial().map(|start| start.reply) else {
        return Ok(true);
    };
    Ok(reading::identity_of_stored(&store.event(reply)?)? != Some(trial.prepared.identity()))
}
