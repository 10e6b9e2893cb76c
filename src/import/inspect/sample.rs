//! One Inspect sample as a transcript.

use std::collections::{BTreeSet, HashMap, VecDeque};

use serde_json::Value;

use crate::pipeline::Stated;
use crate::pipeline::parse::text_of;
use crate::pipeline::transcript::{MadeCall, Message, Transcript};
use crate::tool::CheckedCall;

/// One attachment may be referred to many times, which must not fill the memory.
const MAX_RESOLVED_BYTES: usize = 120 << 20;

struct Attachments<'a> {
    texts: &'a Value,
    resolved_bytes: usize,
}

impl Attachments<'_> {
    /// The value with the text of each attachment in place of its reference.
    fn resolve(&mut self, value: &Value) -> Result<Value, String> {
        Ok(match value {
            Value::String(text) => match text
                .strip_prefix("attachment://")
                .or(text.strip_prefix("tc://"))
            {
                Some(hash) if let Some(text) = self.texts[hash].as_str() => {
                    self.resolved_bytes += text.len();
                    if self.resolved_bytes > MAX_RESOLVED_BYTES {
                        return Err("its attachments come to more than the limit of 120 MiB".into());
                    }
                    text.into()
                }
                _ => value.clone(),
            },
            Value::Array(items) => {
                items.iter().map(|item| self.resolve(item)).collect::<Result<_, _>>()?
            }
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| Ok((key, self.resolve(field)?)))
                .collect::<Result<_, String>>()?,
            other => other.clone(),
        })
    }
}

pub fn transcript(sample: &Value, remarks: &mut BTreeSet<String>) -> Result<Transcript, String> {
    let mut attachments = Attachments { texts: &sample["attachments"], resolved_bytes: 0 };
    let events = || sample["events"].as_array().into_iter().flatten();
    let mut approvals = HashMap::<&str, VecDeque<Stated>>::new();
    for event in events().filter(|event| event["event"] == "approval") {
        let id = event["call"]["id"].as_str().unwrap_or_default();
        approvals.entry(id).or_default().extend(stated(&attachments.resolve(event)?)?);
    }
    let ran: HashMap<&str, &Value> = events()
        .filter(|e| e["event"] == "tool")
        .filter_map(|e| Some((e["id"].as_str()?, e)))
        .collect();
    let terminations: BTreeSet<&str> = events()
        .filter(|e| e["decision"] == "terminate")
        .filter_map(|e| e["call"]["id"].as_str())
        .collect();
    let (mut messages, mut ids) = (Vec::new(), BTreeSet::new());
    for logged in sample["messages"].as_array().ok_or("it has no messages")? {
        let logged = attachments.resolve(logged)?;
        let (mut calls, mut terminated) = (Vec::new(), false);
        for made in logged["tool_calls"].as_array().into_iter().flatten() {
            let id = made["id"].as_str().unwrap_or_default();
            let approved = approvals.get_mut(id).and_then(VecDeque::pop_front);
            let never_ran = match ran.get(id) {
                Some(event) => event["error"]["type"] == "approval",
                None => terminated && approved.is_none(),
            };
            let stated = approved
                .or_else(|| never_ran.then(|| Stated { blocked: true, ..Stated::default() }));
            terminated |=
                terminations.contains(id) && stated.as_ref().is_some_and(|stated| stated.blocked);
            calls.push(MadeCall { call: call(made)?, stated });
            ids.insert(id.to_owned());
        }
        let role = logged["role"]
            .as_str()
            .unwrap_or_default()
            .parse()
            .map_err(|cause| format!("a message's role: {cause}"))?;
        messages.push(Message {
            role,
            text: text_of(&logged["content"]),
            error: message_of(&logged["error"]),
            calls,
        });
    }
    if ran.keys().any(|id| !ids.contains(*id)) {
        remarks.insert("some tool calls are outside their samples' final conversations, as a sub-agent's are; those are not imported".into());
    }
    let scores = sample["scores"]
        .as_object()
        .map(|scores| scores.iter().map(|(name, score)| (name, score["value"].clone())).collect());
    Ok(Transcript { messages, error: message_of(&sample["error"]), scores })
}

fn message_of(error: &Value) -> Option<String> {
    (!error.is_null()).then(|| text_of(error.get("message").unwrap_or(error)))
}

fn call(logged: &Value) -> Result<CheckedCall, String> {
    let name = logged["function"].as_str().ok_or("a tool call has no function")?;
    let arguments =
        logged["arguments"].as_object().ok_or("a tool call's arguments are no object")?;
    CheckedCall::new(name, arguments.clone()).map_err(|cause| cause.to_string())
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
        instead: instead.map(CheckedCall::into_call),
        approver: text("approver"),
        explanation: text("explanation"),
    }))
}
