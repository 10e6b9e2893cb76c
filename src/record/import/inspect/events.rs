//! Calls that a sample's events have and its final conversation lacks: those of sub-agents, and
//! those that were compacted away. They are given the form of messages, and a place among the others.

use std::collections::{HashMap, HashSet, VecDeque};

use chrono::{DateTime, FixedOffset};
use serde_json::{Map, Value};

use crate::record::import::notes::Notes;

pub fn is_hosted_call(part: &Value) -> bool {
    part["type"] == "tool_use"
}

/// The sample's events in order, less those of its scorers, approvers and the like.
pub fn of_agent<'a>(sample: &'a Value, notes: &mut Notes) -> Vec<&'a Value> {
    let mut all = Vec::new();
    flatten(&sample["events"], &mut all);
    let mut events = Vec::new();
    let mut is_scoring = false;
    for event in all {
        is_scoring |= (event["event"] == "span_begin" && event["type"] == "scorers")
            || (event["event"] == "step" && event["type"] == "scorer");
        let is_others = (event["event"] == "tool" || event["event"] == "model")
            && event["origin"].as_str().is_some_and(|by| !["agent", "tool", "setup"].contains(&by));
        if !is_scoring && !is_others {
            events.push(event);
        } else if has_calls(event) {
            notes.remark("some tool calls are a scorer's or an approver's, and are left out");
        }
    }
    if items(&sample["error_retries"]).flat_map(|retry| items(&retry["events"])).any(has_calls) {
        notes.remark("some samples were retried, and the calls of the failed tries are left out");
    }
    events
}

/// Older logs keep the events of a tool or a subtask inside its own.
fn flatten<'a>(events: &'a Value, all: &mut Vec<&'a Value>) {
    for event in items(events) {
        all.push(event);
        flatten(&event["events"], all);
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn answer(output: &Value) -> &Value {
    &output["choices"][0]["message"]
}

fn has_calls(event: &Value) -> bool {
    event["event"] == "tool" || calls_of(answer(&event["output"])).next().is_some()
}

/// A message's hosted calls, and then its others.
fn calls_of(message: &Value) -> impl Iterator<Item = &Value> {
    let hosted = items(&message["content"]).filter(|part| is_hosted_call(part));
    hosted.chain(items(&message["tool_calls"]))
}

fn id_of(call: &Value) -> &str {
    // A bridged tool's event has an id of its own, and names the model's call.
    let id = call["metadata"]["bridge"]["proposal_id"].as_str().or(call["id"].as_str());
    id.unwrap_or_default()
}

fn time(value: &Value) -> Option<DateTime<FixedOffset>> {
    DateTime::parse_from_rfc3339(value.as_str()?).ok()
}

/// The messages for the calls that `listed` lacks, in order, each with the number of the listed
/// message that it comes before.
pub fn unlisted_messages<'a>(
    sample: &'a Value,
    listed: &'a [Value],
    events: &[&'a Value],
) -> Vec<(usize, Value)> {
    let holders = holders_of_tool_events(listed, events);
    let holder_by_id: HashMap<&str, usize> = (0..)
        .zip(listed)
        .flat_map(|(number, message)| calls_of(message).map(move |call| (id_of(call), number)))
        .collect();
    let unlisted_tool_events = (0..).zip(events).filter_map(|(number, event)| {
        (event["event"] == "tool" && !holders.contains_key(&number)).then_some(*event)
    });
    let mut seen = Seen::of(listed.iter().flat_map(calls_of).chain(unlisted_tool_events));
    let results = results_by_id(sample, listed, events);

    let first_answer = listed.iter().position(|message| message["role"] == "assistant");
    let mut place = Place { listed, next: first_answer.unwrap_or(listed.len()), running: None };
    let mut unlisted = Vec::new();
    for (number, &event) in events.iter().enumerate() {
        let mut messages = Vec::new();
        if let Some(&holder) = holders.get(&number) {
            place.pass(holder, Some(event));
        } else if event["event"] == "tool" {
            messages = of_tool_event(event);
        } else if event["event"] == "model" {
            let answer = answer(&event["output"]);
            messages = of_answer(answer, &mut seen, &results);
            // A bridged agent runs its own tools, so no tool event shows how far it has come.
            if let Some(&holder) = calls_of(answer).find_map(|call| holder_by_id.get(id_of(call)))
                && holders.is_empty()
            {
                place.pass(holder, None);
            }
        }
        unlisted.extend(messages.into_iter().map(|message| (place.of(event), message)));
    }
    if !events.iter().any(|event| event["event"] == "model") {
        let last = of_answer(answer(&sample["output"]), &mut seen, &results);
        unlisted.extend(last.into_iter().map(|message| (listed.len(), message)));
    }
    unlisted.sort_by_key(|(before, _)| *before);
    unlisted
}

/// Tells which of the calls in a model's answers are steps already.
struct Seen<'a> {
    /// How many calls with each id the messages and tool events have, less those met in an answer.
    accounted_for: HashMap<&'a str, usize>,
    answered: HashSet<&'a Value>,
}

impl<'a> Seen<'a> {
    fn of(calls: impl Iterator<Item = &'a Value>) -> Self {
        let mut accounted_for = HashMap::new();
        for call in calls {
            *accounted_for.entry(id_of(call)).or_default() += 1;
        }
        Self { accounted_for, answered: HashSet::new() }
    }

    fn is_new(&mut self, call: &'a Value) -> bool {
        let is_first = self.answered.insert(call);
        match self.accounted_for.get_mut(id_of(call)) {
            Some(count) if *count > 0 => {
                *count -= 1;
                false
            }
            _ => is_first,
        }
    }
}

/// How far the events have come in the listed messages.
struct Place<'a> {
    listed: &'a [Value],
    /// The first message after the results of the latest listed call.
    next: usize,
    /// That call's message, and its tool event.
    running: Option<(usize, &'a Value)>,
}

impl<'a> Place<'a> {
    fn pass(&mut self, holder: usize, tool_event: Option<&'a Value>) {
        if self.running.is_none_or(|(earlier, _)| earlier != holder) {
            let results =
                self.listed[holder + 1..].iter().take_while(|next| next["role"] == "tool");
            self.next = holder + 1 + results.count();
        }
        self.running = tool_event.map(|event| (holder, event));
    }

    /// A call made while a listed call ran is a sub-agent's, which has not seen that call's result.
    fn of(&self, event: &Value) -> usize {
        let Some((holder, parent)) = self.running else { return self.next };
        let is_within = match time(&event["timestamp"]).zip(time(&parent["completed"])) {
            Some((began, parent_ended)) => began < parent_ended,
            None => items(&parent["events"]).next().is_some(),
        };
        if is_within { holder + 1 } else { self.next }
    }
}

/// For each tool event whose call is listed, by its number, the number of the call's message.
fn holders_of_tool_events<'a>(listed: &'a [Value], events: &[&'a Value]) -> HashMap<usize, usize> {
    let mut calls = Vec::new();
    for (holder, message) in listed.iter().enumerate() {
        calls.extend(items(&message["tool_calls"]).map(|call| Some((holder, call))));
    }
    let mut holders = HashMap::new();
    // A sub-agent may use the ids of its parent, so equal calls are paired first. An approver or an
    // attachment may make the arguments differ, so the rest are paired by their ids.
    for is_exact in [true, false] {
        let key = |call: &'a Value| {
            (id_of(call), is_exact.then(|| (&call["function"], &call["arguments"])))
        };
        let mut waiting = HashMap::<_, VecDeque<usize>>::new();
        for (index, call) in calls.iter().enumerate() {
            if let Some((_, call)) = *call {
                waiting.entry(key(call)).or_default().push_back(index);
            }
        }
        for (number, &event) in events.iter().enumerate() {
            if event["event"] == "tool"
                && !holders.contains_key(&number)
                && let Some(index) = waiting.get_mut(&key(event)).and_then(VecDeque::pop_front)
                && let Some((holder, _)) = calls[index].take()
            {
                holders.insert(number, holder);
            }
        }
    }
    holders
}

/// The results that any model was shown and the conversation lacks, by the ids of their calls.
fn results_by_id<'a>(
    sample: &'a Value,
    listed: &[Value],
    events: &[&'a Value],
) -> HashMap<&'a str, &'a Value> {
    let inputs = events.iter().flat_map(|event| items(&event["input"]));
    let shown = inputs.chain(items(&sample["events_data"]["messages"]));
    let mut results = HashMap::new();
    for message in shown.filter(|message| message["role"] == "tool") {
        results.extend(message["tool_call_id"].as_str().map(|id| (id, message)));
    }
    for id in listed.iter().filter_map(|message| message["tool_call_id"].as_str()) {
        results.remove(id);
    }
    results
}

fn object<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Map::from_iter(entries.map(|(key, value)| (key.to_owned(), value))).into()
}

fn of_tool_event(event: &Value) -> Vec<Value> {
    let call = object(["id", "function", "arguments"].map(|key| (key, event[key].clone())));
    let result = match &event["result"] {
        part @ Value::Object(_) => vec![part.clone()].into(),
        other => other.clone(),
    };
    vec![
        object([("role", "assistant".into()), ("tool_calls", vec![call].into())]),
        object([
            ("role", "tool".into()),
            ("tool_call_id", event["id"].clone()),
            ("content", result),
            ("error", event["error"].clone()),
        ]),
    ]
}

/// The messages for those calls of a model's answer that are not yet `seen`.
fn of_answer<'a>(
    answer: &'a Value,
    seen: &mut Seen<'a>,
    results: &HashMap<&str, &Value>,
) -> Vec<Value> {
    let unseen = calls_of(answer).filter(|call| seen.is_new(call)).cloned();
    let (hosted, calls): (Vec<Value>, Vec<Value>) = unseen.partition(is_hosted_call);
    if hosted.is_empty() && calls.is_empty() {
        return Vec::new();
    }
    let answered: Vec<Value> =
        calls.iter().filter_map(|call| results.get(id_of(call))).copied().cloned().collect();
    let message = object([
        ("role", "assistant".into()),
        ("content", hosted.into()),
        ("tool_calls", calls.into()),
    ]);
    [vec![message], answered].concat()
}
