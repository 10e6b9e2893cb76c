//! One Inspect sample as a transcript.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::attachments::Attachments;
use super::events;
use crate::policy::Stated;
use crate::policy::transcript::{MadeCall, Message, Speaker, Transcript};
use crate::record::import::linking::Awaited;
use crate::record::import::notes::Notes;
use crate::record::import::unread::{fault, has_data, inside};
use crate::record::import::{calls, content, message, source_info};
use crate::support::input::FieldError;

/// `internal` is the provider's own form of what the message says.
const KNOWN_KEYS: [&str; 4] = ["source", "model", "function", "internal"];

pub fn transcript(sample: &Value, notes: &mut Notes) -> Result<Transcript, FieldError> {
    let listed = sample["messages"].as_array().ok_or_else(|| fault("", "it has no messages"))?;
    let events = events::of_agent(sample, notes);
    let mut reader = Conversation::new(sample, &events).map_err(|cause| fault("events", cause))?;
    let mut unlisted = events::unlisted_messages(sample, listed, &events).into_iter().peekable();
    for number in 0..=listed.len() {
        while let Some((_, logged)) = unlisted.next_if(|(before, _)| *before == number) {
            reader.add(&logged, notes).map_err(|error| inside("events", error))?;
        }
        if let Some(logged) = listed.get(number) {
            let place = |error| inside(format_args!("messages[{number}]"), error);
            reader.add(logged, notes).map_err(place)?;
        }
    }
    let scores = sample["scores"]
        .as_object()
        .map(|scores| scores.iter().map(|(name, score)| (name, score["value"].clone())).collect());
    let error = message::error_text(&sample["error"]);
    let offered = events.iter().map(|event| &event["tools"]).find(|tools| has_data(tools));
    let tools = offered.map(source_info::offered_tools).unwrap_or_default();
    Ok(Transcript { messages: reader.messages, error, scores, tools })
}

struct Conversation<'a> {
    messages: Vec<Message>,
    attachments: Attachments<'a>,
    // These three are by the id of a call.
    approvals: HashMap<&'a str, VecDeque<Stated>>,
    tool_events: HashMap<&'a str, &'a Value>,
    terminations: HashSet<&'a str>,
    call_ids: HashSet<String>,
    awaited: Awaited,
}

impl<'a> Conversation<'a> {
    fn new(sample: &'a Value, events: &[&'a Value]) -> Result<Self, String> {
        let mut reader = Self {
            messages: Vec::new(),
            attachments: Attachments::of(sample),
            approvals: HashMap::new(),
            tool_events: HashMap::new(),
            terminations: HashSet::new(),
            call_ids: HashSet::new(),
            awaited: Awaited::default(),
        };
        for &event in events {
            let call_id = event["call"]["id"].as_str();
            if event["event"] == "approval" {
                let stated = stated(&reader.attachments.resolve(event)?)?;
                reader.approvals.entry(call_id.unwrap_or_default()).or_default().extend(stated);
            } else if let Some(id) = event["id"].as_str().filter(|_| event["event"] == "tool") {
                reader.tool_events.insert(id, event);
            }
            if event["decision"] == "terminate" {
                reader.terminations.extend(call_id);
            }
        }
        Ok(reader)
    }

    fn add(&mut self, logged: &Value, notes: &mut Notes) -> Result<(), FieldError> {
        let logged = self.attachments.resolve(logged).map_err(|cause| fault("", cause))?;
        let role = message::role(&logged)?;
        message::check_unread(&logged, role, &KNOWN_KEYS, notes)?;
        let text = match logged["content"].as_array() {
            Some(parts) if role == Speaker::Assistant => self.add_hosted_calls(parts, notes)?,
            _ => content::text(&logged["content"], role, notes)?,
        };
        let is_answer = match logged["tool_call_id"].as_str() {
            Some(id) => self.call_ids.contains(id),
            None => !self.call_ids.is_empty(),
        };
        if role == Speaker::Tool && !is_answer {
            notes.remark(message::UNANSWERED);
        }
        let calls = self.calls(message::listed_calls(&logged)?)?;
        let error = message::error_text(&logged["error"]);
        self.push(Message { error, calls, ..Message::new(role, text) }, &logged["tool_call_id"]);
        Ok(())
    }

    /// `answered` is the id of its call, if it is a result.
    fn push(&mut self, mut message: Message, answered: &Value) {
        self.awaited.add(&message.calls);
        if message.role == Speaker::Tool {
            message.answers = self.awaited.answer(answered.as_str(), None);
        }
        self.messages.push(message);
    }

    /// The provider runs a hosted tool while the model writes, so its result may shape the rest of
    /// the message. The message is split at each such call, and the text after the last is returned.
    fn add_hosted_calls(
        &mut self,
        parts: &[Value],
        notes: &mut Notes,
    ) -> Result<String, FieldError> {
        let mut texts = Vec::new();
        for (number, part) in parts.iter().enumerate() {
            if !events::is_hosted_call(part) {
                let place = |error| inside(format_args!("content[{number}]"), error);
                texts.extend(content::part_text(part, notes).map_err(place)?);
                continue;
            }
            let in_part = |cause: String| fault(&format!("content[{number}]"), cause);
            let made = hosted_call(part, notes).map_err(in_part)?;
            let text = std::mem::take(&mut texts).join("\n");
            self.push(Message::of_assistant(text, vec![made]), &Value::Null);
            let result = Message::new(Speaker::Tool, content::of_result(&part["result"]));
            let error = message::error_text(&part["error"]);
            self.push(Message { error, ..result }, &part["id"]);
        }
        Ok(texts.join("\n"))
    }

    /// The calls of one message, each with what its approvers said.
    fn calls(&mut self, listed: &[Value]) -> Result<Vec<MadeCall>, FieldError> {
        let mut calls = Vec::new();
        let mut is_terminated = false;
        for (number, logged) in listed.iter().enumerate() {
            let made =
                call(logged).map_err(|cause| fault(&format!("tool_calls[{number}]"), cause))?;
            let id = logged["id"].as_str().unwrap_or_default();
            let mut stated = self.approvals.get_mut(id).and_then(VecDeque::pop_front);
            let never_ran = match self.tool_events.get(id) {
                Some(event) => event["error"]["type"] == "approval",
                None => is_terminated,
            };
            if stated.is_none() && never_ran {
                stated = Some(Stated { blocked: true, ..Stated::default() });
            }
            let is_blocked = stated.as_ref().is_some_and(|stated| stated.blocked);
            is_terminated |= is_blocked && self.terminations.contains(id);
            calls.push(MadeCall { stated, ..made });
            self.call_ids.insert(id.to_owned());
        }
        Ok(calls)
    }
}

fn call(logged: &Value) -> Result<MadeCall, String> {
    let name = logged["function"].as_str().ok_or("a tool call has no function")?;
    let arguments =
        logged["arguments"].as_object().ok_or("a tool call's arguments are no object")?;
    Ok(MadeCall { id: calls::id_of(&logged["id"]), ..calls::call(name, arguments.clone())? })
}

fn hosted_call(part: &Value, notes: &mut Notes) -> Result<MadeCall, String> {
    let name = part["name"].as_str().ok_or("a hosted tool's call has no name")?;
    if part["arguments"].is_null() {
        calls::require_no_other_arguments(part, &["internal"])?;
    }
    let made = calls::call_as_logged(name, &part["arguments"], notes)?;
    Ok(MadeCall { id: calls::id_of(&part["id"]), ..made })
}

/// An escalation decides nothing: the next approver's event does.
fn stated(event: &Value) -> Result<Option<Stated>, String> {
    let (blocked, instead) = match event["decision"].as_str() {
        Some("escalate") => return Ok(None),
        Some("approve") => (false, None),
        Some("modify") => {
            let instead =
                event.get("modified").filter(|call| !call.is_null()).map(call).transpose()?;
            // Inspect refuses to run a call that was to be modified and was not.
            (instead.is_none(), instead)
        }
        Some("reject" | "terminate") => (true, None),
        _ => return Err(format!("unknown approval decision {}", event["decision"])),
    };
    let text = |key: &str| event[key].as_str().map(str::to_owned);
    Ok(Some(Stated {
        blocked,
        instead: instead.map(|made| made.call.into_call()),
        approver: text("approver"),
        explanation: text("explanation"),
    }))
}
