//! Putting turns together as a transcript, in which each result names the call that it answers.

use std::collections::{HashMap, HashSet, VecDeque};

use super::turn::{Part, ToolResult, Turn};
use crate::policy::transcript::{Gap, MadeCall, Message, Speaker, Transcript};

/// The calls so far, and which of them await a result. Ids may be absent, wrong or used again.
#[derive(Default)]
pub struct Awaited {
    is_answered: Vec<bool>,
    by_id: HashMap<String, VecDeque<u32>>,
    // These two have only the calls of the latest message that made any.
    by_tool: HashMap<String, VecDeque<u32>>,
    in_order: VecDeque<u32>,
}

impl Awaited {
    /// Takes calls that were made together.
    pub fn add(&mut self, calls: &[MadeCall]) {
        if calls.is_empty() {
            return;
        }
        let first = self.is_answered.len() as u32;
        self.by_tool = HashMap::new();
        self.in_order.clear();
        for (number, made) in (first..).zip(calls) {
            if let Some(id) = &made.id {
                let namesakes = self.by_id.entry(id.clone()).or_default();
                if namesakes.back().is_some_and(|earlier| *earlier < first) {
                    namesakes.clear();
                }
                namesakes.push_back(number);
            }
            self.by_tool.entry(made.call.tool.clone()).or_default().push_back(number);
            self.in_order.push_back(number);
            self.is_answered.push(false);
        }
    }

    /// The number of the call that a result with this id and of this tool answers.
    pub fn answer(&mut self, id: Option<&str>, tool: Option<&str>) -> Option<u32> {
        let is_answered = &self.is_answered;
        let number = match id.and_then(|id| self.by_id.get_mut(id)) {
            Some(namesakes) => {
                // The last stays, since a call may have several results.
                while namesakes.len() > 1 && is_answered[namesakes[0] as usize] {
                    namesakes.pop_front();
                }
                namesakes[0]
            }
            None => {
                let of_tool = tool.and_then(|tool| self.by_tool.get_mut(tool));
                let queue = of_tool.unwrap_or(&mut self.in_order);
                std::iter::from_fn(|| queue.pop_front()).find(|n| !is_answered[*n as usize])?
            }
        };
        self.is_answered[number as usize] = true;
        Some(number)
    }
}

/// A result or a document splits its turn, so that only the calls after it can have seen it.
pub fn transcript(turns: Vec<Turn>) -> Transcript {
    let mut messages = Vec::<Message>::new();
    let mut results = Vec::new();
    for Turn { role, parts, continues, .. } in turns {
        if parts.is_empty() && !continues {
            messages.push(Message::new(role, ""));
        }
        let mut is_open =
            continues && messages.last().is_some_and(|last| last.role == Speaker::Assistant);
        // Not whether the text is empty: an empty part adds a line break too.
        let mut has_text = is_open && messages.last().is_some_and(|last| !last.text.is_empty());
        for part in parts {
            let is_speakers = matches!(part, Part::Text(_) | Part::Call(_));
            if is_speakers && !is_open {
                messages.push(Message::new(role, ""));
                has_text = false;
            }
            is_open = is_speakers;
            match (part, messages.last_mut()) {
                (Part::Text(text), Some(message)) => {
                    if std::mem::replace(&mut has_text, true) {
                        message.text.push('\n');
                    }
                    message.text.push_str(&text);
                }
                (Part::Call(made), Some(message)) => message.calls.push(made),
                (Part::Result(result), _) => {
                    results.push((messages.len(), result.id.clone(), result.tool.clone()));
                    messages.push(of_result(result));
                }
                (Part::Document(text), _) => messages.push(of_document(role, text)),
                _ => messages.push(of_missing(role)),
            }
        }
    }
    let have_ids = results.iter().all(|(_, id, _)| id.is_some());
    link(&mut messages, results);
    Transcript { messages: with_lost_results(messages, have_ids), ..Transcript::default() }
}

/// Where the model goes on from calls that never get a result, the log has left those results out.
/// Unless all results `have_ids`, one may stand for all the calls of a message.
fn with_lost_results(messages: Vec<Message>, have_ids: bool) -> Vec<Message> {
    let answered = HashSet::<u32>::from_iter(messages.iter().filter_map(|message| message.answers));
    let all_calls: usize = messages.iter().map(|message| message.calls.len()).sum();
    let mut whole = Vec::new();
    let mut lost = Vec::new();
    let mut calls = 0;
    for message in messages {
        if message.role == Speaker::Assistant && (calls as usize) < all_calls {
            let gap = |call| Message { answers: Some(call), ..of_missing(Speaker::Tool) };
            whole.extend(lost.drain(..).map(gap));
        }
        let own = calls..calls + message.calls.len() as u32;
        calls = own.end;
        if have_ids || !own.clone().any(|call| answered.contains(&call)) {
            lost.extend(own.filter(|call| !answered.contains(call)));
        }
        whole.push(message);
    }
    whole
}

/// `results` has the place of each result among the messages, with its id and its tool.
fn link(messages: &mut [Message], results: Vec<(usize, Option<String>, Option<String>)>) {
    let mut awaited = Awaited::default();
    let mut results = results.into_iter().peekable();
    for (place, message) in messages.iter_mut().enumerate() {
        awaited.add(&message.calls);
        if let Some((_, id, tool)) = results.next_if(|(at, ..)| *at == place) {
            message.answers = awaited.answer(id.as_deref(), tool.as_deref());
        }
    }
}

pub fn of_result(ToolResult { text, error, gap, .. }: ToolResult) -> Message {
    Message { error, gap, ..Message::new(Speaker::Tool, text) }
}

pub fn of_document(role: Speaker, text: String) -> Message {
    match role {
        Speaker::System | Speaker::User => Message { untrusted: true, ..Message::new(role, text) },
        Speaker::Assistant | Speaker::Tool => Message::new(Speaker::Tool, text),
    }
}

pub fn of_missing(role: Speaker) -> Message {
    Message::missing(role, Gap::NotCaptured)
}
