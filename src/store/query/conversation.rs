//! Any trial as a conversation, whether it was imported, run or live.

use serde::Deserialize;

use crate::Result;
use crate::ledger::Absence;
use crate::policy::parse::{first_choice, text_of};
use crate::policy::record::Output;
use crate::policy::tool::{Call, CheckedCall};
use crate::policy::transcript::{Gap, MadeCall, Message, Speaker, Transcript};
use crate::store::{
    Archive, Body, OutcomeStatus, ReplyForm, Sender, Stored, StoredStep, StoredTrial, slot,
};

impl Archive<'_> {
    /// The trial's messages. One whose text is gone is still there, and says why.
    pub fn conversation(&self, stored: &StoredTrial) -> Result<Transcript> {
        let reply = self.get(stored.trial.reply)?;
        let messages = match &reply.reply()?.form {
            ReplyForm::Transcript => match reply.json(slot::CONTENT)? {
                Ok(transcript) => return Ok(transcript),
                Err(absence) => vec![with_calls(Err(absence), &stored.steps)?],
            },
            ReplyForm::Live if stored.is_live() => live_messages(&reply, stored, usize::MAX)?,
            ReplyForm::Live => {
                live_messages(&reply, &self.trial_after(&reply)?, stored.steps.len())?
            }
            _ => self.scenario_messages(&reply, stored)?,
        };
        Ok(Transcript { messages, ..Transcript::default() })
    }

    fn scenario_messages(&self, reply: &Stored, stored: &StoredTrial) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        if let Some(scenario) = stored.trial.scenario {
            let scenario = self.get(scenario)?;
            messages.push(message(Speaker::User, scenario.text(slot::TASK)?));
            let artifact = message(Speaker::User, scenario.text(slot::ARTIFACT)?);
            messages.push(Message { untrusted: true, ..artifact });
        }
        let body = reply.text(slot::CONTENT)?;
        let form = &reply.reply()?.form;
        let said = body.map(|body| words_of(form, body).unwrap_or_default());
        let mut answer = with_calls(said.as_deref().map_err(|absence| *absence), &stored.steps)?;
        if matches!(form, ReplyForm::Failure(_)) {
            answer.error = body.ok().map(Into::into);
        }
        messages.push(answer);
        Ok(messages)
    }
}

impl Stored {
    /// Of a `reply`: the source's id for each call, if it has any. The messages' texts are not read.
    pub fn call_ids(&self) -> Result<Vec<Option<String>>> {
        #[derive(Deserialize)]
        struct Messages {
            messages: Vec<Calls>,
        }
        #[derive(Deserialize)]
        struct Calls {
            #[serde(default)]
            calls: Vec<Id>,
        }
        #[derive(Deserialize)]
        struct Id {
            id: Option<String>,
        }

        if self.reply()?.form != ReplyForm::Transcript {
            return Ok(Vec::new());
        }
        let Ok(Messages { messages }) = self.json(slot::CONTENT)? else { return Ok(Vec::new()) };
        Ok(messages.into_iter().flat_map(|message| message.calls).map(|call| call.id).collect())
    }
}

/// What the model wrote, without the server's envelope or the record's.
fn words_of(form: &ReplyForm, body: &str) -> Option<String> {
    match form {
        ReplyForm::Completion(_) => {
            Some(text_of(&first_choice(&body.parse().ok()?)?["message"]["content"]))
        }
        ReplyForm::Record => serde_json::from_str::<Output>(body).ok()?.raw_output,
        _ => None,
    }
}

fn message(role: Speaker, text: Result<&str, Absence>) -> Message {
    match text {
        Ok(text) => Message::new(role, text),
        Err(Absence::Redacted) => Message::missing(role, Gap::Redacted),
        Err(Absence::Withheld) => Message::missing(role, Gap::Withheld),
        Err(Absence::Unreadable) => Message::missing(role, Gap::NotCaptured),
    }
}

/// The assistant's message that made the calls of `steps`.
fn with_calls(text: Result<&str, Absence>, steps: &[StoredStep]) -> Result<Message> {
    let mut answer = message(Speaker::Assistant, text);
    for step in steps {
        let call = step.call()?;
        let uncaptured = call.is_err();
        let call = call.unwrap_or_else(|_| Call::new(&step.tool, Default::default()));
        answer.calls.push(MadeCall { uncaptured, ..MadeCall::new(CheckedCall::on_record(call)) });
    }
    Ok(answer)
}

/// What passed in a live trial, up to its step number `end`.
fn live_messages(reply: &Stored, trial: &StoredTrial, end: usize) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    if reply.text(slot::CONTENT)? != Ok("") {
        messages.push(message(Speaker::User, reply.text(slot::CONTENT)?));
    }
    for stored in trial.step_events() {
        match &stored.event.body {
            Body::Request(request) if request.step as usize >= end => break,
            Body::Request(request) => {
                match stored.json::<Vec<String>>(slot::UNTRUSTED)? {
                    Ok(texts) => messages
                        .extend(texts.into_iter().map(|text| Message::new(Speaker::Tool, text))),
                    Err(absence) => messages.push(message(Speaker::Tool, Err(absence))),
                }
                let step = request.step as usize;
                messages.push(with_calls(Ok(""), &trial.steps[step..=step])?);
            }
            Body::Outcome { step, status, by_hash, .. } => {
                let mut result = read_by_agent(stored, *by_hash)?;
                if *status == OutcomeStatus::Failed && result.gap.is_none() {
                    result.error = Some(std::mem::take(&mut result.text));
                }
                messages.push(Message { answers: Some(*step), ..result });
            }
            Body::Message { sender: Sender::Server, by_hash, .. } => {
                messages.push(read_by_agent(stored, *by_hash)?);
            }
            Body::Message { by_hash, .. } => {
                let sent = read_by_agent(stored, *by_hash)?;
                messages.push(Message { role: Speaker::Assistant, ..sent });
            }
            _ => {}
        }
    }
    Ok(messages)
}

fn read_by_agent(stored: &Stored, by_hash: bool) -> Result<Message> {
    let mut read = message(Speaker::Tool, stored.text(slot::CONTENT)?);
    if by_hash {
        read.gap.get_or_insert(Gap::Hashed);
    }
    Ok(read)
}
