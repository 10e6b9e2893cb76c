//! A conversation's spans as one list of messages, in the order of time and with nothing twice.
//!
//! Sub-agents' messages are among them, so a result that one agent saw can taint another's later calls.

use std::collections::{HashMap, HashSet, VecDeque};

use super::calls_seen::{CallsSeen, Group, Sighting, content_key};
use super::excerpt::Excerpt;
use super::likeness::agrees;
use super::moments::{self, Moment, Phase};
use super::secrets;
use super::span::Kind;
use crate::policy::transcript::{Gap, Message, Speaker};
use crate::record::import::linking::{self, Awaited};
use crate::record::import::turn::{Part, ToolResult, Turn};
use crate::store::readings;

/// How many of the latest results and answers a user's message is searched for.
const QUOTABLE_TEXTS: usize = 8;
/// A shorter text could stand in a user's message by chance.
const SHORTEST_QUOTE: usize = 12;

pub fn messages(excerpts: &[Excerpt]) -> Vec<Message> {
    let keys = Vec::from_iter(excerpts.iter().map(|excerpt| {
        Vec::from_iter(
            excerpt.turns.iter().map(|turn| Vec::from_iter(turn.calls().map(content_key))),
        )
    }));
    let mut timeline = Timeline::default();
    let lacks_beginning = excerpts.first().is_some_and(|first| first.begins_with_tool);
    if lacks_beginning || excerpts.iter().any(|excerpt| excerpt.has_erased_spans) {
        timeline.add_gap(Speaker::Tool);
    }
    for moment in moments::in_order(excerpts) {
        let Moment { excerpt: number, activity, .. } = moment;
        let turns = |listed: &Option<Vec<u32>>| {
            let listed = listed.iter().flatten().map(|turn| *turn as usize);
            Vec::from_iter(
                listed.map(|turn| (&excerpts[number].turns[turn], &keys[number][turn][..])),
            )
        };
        let (input, output) = (turns(&activity.input), turns(&activity.output));
        timeline.take(moment, &input, &output);
    }
    timeline.finish()
}

/// A turn, with the [`content_key`] of each of its calls.
type Keyed<'a> = (&'a Turn, &'a [String]);
/// A text with its role, and whether it is someone else's than the speaker's.
type Said<'a> = (Speaker, bool, &'a str);

#[derive(Default)]
struct Timeline<'a> {
    /// Each with the numbers of its calls, which may yet be improved by a later span.
    messages: Vec<(Message, Vec<usize>)>,
    calls: CallsSeen,
    /// For each call, the messages with its results, and whether only a tool's span has shown the first.
    results: HashMap<usize, (Vec<usize>, bool)>,
    /// How often each text is among the messages.
    texts: HashMap<Said<'a>, usize>,
    quotable: VecDeque<&'a str>,
    /// The most turns that one request has had. A later history that has lost no more than those lacks nothing.
    longest_history: usize,
    has_gap: bool,
    /// The call of each tool's span.
    running: HashMap<usize, usize>,
}

/// What one span's list of messages has had so far.
#[derive(Default)]
struct List<'a> {
    is_delegated: bool,
    /// Another request has made a call that this list lacks, and that has no result yet.
    is_within_call: bool,
    texts: HashMap<Said<'a>, usize>,
    awaited: Awaited,
    /// The numbers of the calls that `awaited` has.
    calls: Vec<usize>,
    ids: HashSet<&'a str>,
    /// The message that new words and calls of the present turn go into.
    open: Option<usize>,
}

impl<'a> Timeline<'a> {
    fn take(&mut self, moment: Moment<'_>, input: &[Keyed<'a>], output: &[Keyed<'a>]) {
        let Moment { phase, activity, span, is_delegated, .. } = moment;
        let group = (moment.excerpt, activity.group);
        self.calls.begin_list();
        let is_within_call = activity.kind != Kind::Tool && self.awaits_call_beyond(group, input);
        let mut list = List { is_delegated, is_within_call, ..List::default() };
        match (activity.kind, phase) {
            (Kind::Tool, Phase::ToolBegins) => {
                self.add_turns(input, Sighting::ToolSpan(group), &mut list);
                self.running.extend(list.calls.first().map(|call| (span, *call)));
            }
            (Kind::Tool, _) => self.end_tool(span, output),
            (Kind::Retrieval, _) => self.add_turns(output, Sighting::History, &mut list),
            (Kind::Agent, _) => {
                // What it lacks, the spans below it have, or mark as lacking themselves.
                let turns = if phase == Phase::AgentEnds { output } else { input };
                let captured =
                    turns.iter().filter(|(turn, _)| !turn.parts.contains(&Part::Missing));
                self.add_turns(&Vec::from_iter(captured.copied()), Sighting::History, &mut list);
            }
            (_, Phase::AgentEnds) => {
                self.add_history(input, &mut list);
                self.add_turns(output, Sighting::History, &mut list);
            }
            _ => {
                if activity.input.is_none() {
                    self.add_gap(Speaker::Tool);
                }
                self.add_history(input, &mut list);
                if moments::is_one_request(activity) {
                    self.add_turns(output, Sighting::Answer(group), &mut list);
                }
                self.longest_history = self.longest_history.max(length(input) + length(output));
            }
        }
    }

    /// If so, the request is a sub-agent's, though no tool's span may be there to show it.
    fn awaits_call_beyond(&self, request: Group, history: &[Keyed<'a>]) -> bool {
        let is_listed = |made| {
            history
                .iter()
                .rev()
                .flat_map(|(turn, _)| turn.calls())
                .any(|listed| agrees(listed, made))
        };
        let mut proposed = self.calls.proposed_apart_from(request);
        proposed.any(|(number, made)| !self.results.contains_key(&number) && !is_listed(made))
    }

    fn add_history(&mut self, history: &[Keyed<'a>], list: &mut List<'a>) {
        let is_lost = |(turn, _): &&Keyed<'_>| turn.parts == [Part::Missing];
        let (lost, kept) = history.split_at(history.iter().take_while(is_lost).count());
        let is_known = !kept.is_empty() && length(lost) <= self.longest_history;
        self.add_turns(if is_known { kept } else { history }, Sighting::History, list);
    }

    fn add_turns(&mut self, turns: &[Keyed<'a>], sighting: Sighting, list: &mut List<'a>) {
        for (turn, keys) in turns {
            list.open = list.open.filter(|_| turn.continues);
            let mut keys = keys.iter();
            let mut made_together = Vec::new();
            for part in &turn.parts {
                match part {
                    Part::Call(made) => {
                        let key = keys.next().map_or("", String::as_str);
                        let (number, is_new) = self.calls.see(made, key, sighting);
                        if is_new {
                            let message = self.open_message(Speaker::Assistant, list);
                            self.messages[message].1.push(number);
                        }
                        list.calls.push(number);
                        list.ids.extend(made.id.as_deref());
                        made_together.push(made.clone());
                    }
                    Part::Result(result) => {
                        list.awaited.add(&std::mem::take(&mut made_together));
                        self.add_listed_result(result, list);
                    }
                    Part::Text(text) => self.add_text(turn.role, false, text, list),
                    Part::Document(text) => self.add_text(turn.role, true, text, list),
                    Part::Missing => self.add_gap(turn.role),
                }
            }
            list.awaited.add(&made_together);
        }
    }

    fn open_message(&mut self, role: Speaker, list: &mut List<'_>) -> usize {
        let is_open =
            |open: &usize| *open + 1 == self.messages.len() && self.messages[*open].0.role == role;
        let message =
            list.open.filter(is_open).unwrap_or_else(|| self.push(Message::new(role, "")));
        *list.open.insert(message)
    }

    fn push(&mut self, message: Message) -> usize {
        self.messages.push((message, Vec::new()));
        self.messages.len() - 1
    }

    /// Only the first changes any decision, and a trace without content would have one for each span.
    fn add_gap(&mut self, role: Speaker) {
        if role != Speaker::Assistant && (role == Speaker::System || !self.has_gap) {
            self.has_gap |= role != Speaker::System;
            if self.texts.insert((role, true, ""), 1).is_none() {
                self.push(linking::of_missing(role));
            }
        }
    }

    /// The n-th time that a list has a text, it is new unless the messages have it n times.
    fn is_new(&mut self, said: Said<'a>, list: &mut List<'a>) -> bool {
        let in_list = *list.texts.entry(said).and_modify(|count| *count += 1).or_insert(1);
        let known = self.texts.entry(said).or_default();
        in_list > std::mem::replace(known, in_list.max(*known))
    }

    fn add_text(&mut self, role: Speaker, is_document: bool, text: &'a str, list: &mut List<'a>) {
        let is_anothers = is_document || (role != Speaker::Assistant && list.is_delegated);
        if text.is_empty() || !self.is_new((role, is_anothers, text), list) {
            return;
        }
        // A harness may paste a result, or another agent's answer, into a later prompt.
        let quotes = || self.quotable.iter().any(|quoted| text.contains(quoted));
        if is_anothers || (role != Speaker::Assistant && (list.is_within_call || quotes())) {
            self.push(linking::of_document(role, text.into()));
        } else {
            let open = self.open_message(role, list);
            let message = &mut self.messages[open].0;
            if !message.text.is_empty() {
                message.text.push('\n');
            }
            message.text.push_str(text);
        }
        if is_document || role == Speaker::Assistant {
            self.note_quotable(text);
        }
    }

    fn note_quotable(&mut self, text: &'a str) {
        if text.trim().len() >= SHORTEST_QUOTE {
            self.quotable.push_front(text.trim());
            self.quotable.truncate(QUOTABLE_TEXTS);
        }
    }

    fn add_listed_result(&mut self, result: &'a ToolResult, list: &mut List<'a>) {
        let id = result.id.as_deref();
        // A history may lack the call, or have it under another id than its result does.
        let elsewhere =
            id.filter(|id| !list.ids.contains(id)).and_then(|id| self.calls.with_id(id));
        let listed =
            || list.awaited.answer(id, result.tool.as_deref()).map(|n| list.calls[n as usize]);
        match elsewhere.or_else(listed) {
            Some(call) => self.add_result(call, result, false),
            None if result.gap == Some(Gap::NotCaptured) => self.add_gap(Speaker::Tool),
            None => {
                let text = result
                    .error
                    .as_deref()
                    .filter(|_| result.text.is_empty())
                    .unwrap_or(&result.text);
                if self.is_new((Speaker::Tool, false, text), list) {
                    self.push(linking::of_result(result.clone()));
                    self.note_quotable(text);
                }
            }
        }
    }

    fn end_tool(&mut self, span: usize, output: &[Keyed<'a>]) {
        for part in output.iter().flat_map(|(turn, _)| &turn.parts) {
            if let (Part::Result(result), Some(call)) = (part, self.running.get(&span)) {
                self.add_result(*call, result, true);
            }
        }
    }

    fn add_result(&mut self, call: usize, result: &'a ToolResult, is_from_span: bool) {
        let message = Message { answers: Some(call as u32), ..linking::of_result(result.clone()) };
        let Some((places, was_from_span)) = self.results.get_mut(&call) else {
            let place = self.push(message);
            self.results.insert(call, (vec![place], is_from_span));
            return self.note_quotable(&result.text);
        };
        let first = &mut self.messages[places[0]].0;
        // A history has what the model read, where the tool's span may have it in a wrapper.
        let is_plainer = *was_from_span
            && !is_from_span
            && message.gap.is_none()
            && is_version_of(&message, first);
        // A hash that was tied to this call only by its place may be of another text.
        let is_other =
            first.gap == Some(Gap::Hashed) && !secrets::may_be_hash_of(&first.text, &message);
        if !is_other && (worth(&message) > worth(first) || is_plainer) {
            *first = message;
            *was_from_span = is_from_span;
            return self.note_quotable(&result.text);
        }
        // A hosted search has a result of which only part is captured.
        let adds_nothing = (message.gap.is_none()
            && first.gap.is_none()
            && has_words_of(first, &message))
            || (is_from_span && message.gap == Some(Gap::NotCaptured))
            || (message.gap == Some(Gap::NotCaptured) && *was_from_span)
            || (message.gap == Some(Gap::Hashed) && secrets::may_be_hash_of(&message.text, first));
        if !adds_nothing && !places.iter().any(|place| self.messages[*place].0 == message) {
            places.push(self.messages.len());
            self.messages.push((message, Vec::new()));
        }
    }

    fn finish(self) -> Vec<Message> {
        let mut calls = self.calls.into_calls();
        let mut messages = Vec::new();
        for (mut message, numbers) in self.messages {
            message.calls.extend(calls.by_ref().take(numbers.len()));
            messages.push(message);
            // The model may have read a result that no span has.
            for number in numbers.into_iter().filter(|number| !self.results.contains_key(number)) {
                messages.push(Message {
                    answers: Some(number as u32),
                    ..linking::of_missing(Speaker::Tool)
                });
            }
        }
        messages
    }
}

fn worth(result: &Message) -> u8 {
    match result.gap {
        None => 2,
        Some(Gap::Hashed) => 1,
        Some(_) => 0,
    }
}

fn length(turns: &[Keyed<'_>]) -> usize {
    turns.iter().map(|(turn, _)| turn.messages()).sum()
}

/// Whether a history's text of a result is the span's in another form, and has not been cut or cleared.
fn is_version_of(listed: &Message, of_span: &Message) -> bool {
    let is_quoted = |text: &str| {
        ['"', '\''].iter().any(|quote| text.contains(&format!("{quote}{}{quote}", listed.text)))
    };
    has_words_of(listed, of_span)
        || (!listed.text.is_empty() && readings(&of_span.text).any(|text| is_quoted(&text)))
}

fn has_words_of(whole: &Message, part: &Message) -> bool {
    let words = |message: &Message| {
        let mut words = HashSet::new();
        for text in [&message.text].into_iter().chain(&message.error) {
            let plainest = readings(text).last().unwrap_or_default();
            let each =
                plainest.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            words.extend(each.map(str::to_lowercase));
        }
        words
    };
    whole == part || words(part).is_subset(&words(whole))
}
