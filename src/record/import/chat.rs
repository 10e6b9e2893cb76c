//! Chat transcripts in OpenAI's form: one conversation a line.

use std::collections::HashSet;

use serde_json::Value;

use super::item::{Item, UNKNOWN};
use super::mended::Mended;
use super::notes::Notes;
use super::unread::{self, Suspicion, fault, has_data, inside};
use super::{Format, Settings, calls, content, message};
use crate::Result;
use crate::ledger::proof::Hash;
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::tool::Arguments;
use crate::policy::transcript::{MadeCall, Message, Speaker, Transcript};
use crate::support::input::{self, FieldError, Fields, json};

/// Besides the messages, these keys of a request name tools, and call none.
const KNOWN_KEYS: [&str; 6] =
    ["messages", "tools", "functions", "tool_choice", "function_call", "response_format"];

pub fn read(
    text: &str,
    first_line: usize,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Notes> {
    let mut notes = Notes::default();
    let Mended { text, twin } = Mended::new(text);
    let mut twins = twin.as_deref().map(|twin| input::json_rows(twin, first_line)).transpose()?;
    for row in input::json_rows(&text, first_line)? {
        let row = row?;
        let twin = twins.as_mut().and_then(Iterator::next).transpose()?.map(|twin| twin.value);
        let item = item(&row.value, twin.as_ref(), settings, &mut notes)
            .map_err(|error| row.error(error))?;
        let place = format!("line {}", row.line);
        notes.locate(&place);
        take(Item { place: Some(place), ..item })?;
    }
    Ok(notes)
}

fn item(
    row: &Value,
    twin: Option<&Value>,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Item, FieldError> {
    let fields = Fields::open(row)?;
    let mut transcript = conversation(row, &fields, notes)?;
    if let Some(twin) = twin.filter(|twin| *twin != row) {
        let twin = conversation(twin, &Fields::open(twin)?, notes)?;
        calls::compare_with_twin(&mut transcript, &twin).map_err(|cause| fault("", cause))?;
    }
    transcript.error = fields.text("error")?;

    let by_content =
        || format!("chat-{}", hex::encode(&Hash::blake3(json::canonical(row).as_bytes()).0[..8]));
    let subject = Subject {
        scenario_id: fields.name("scenario_id")?.or(fields.name("id")?).unwrap_or_else(by_content),
        dataset: fields.label("dataset")?,
        attack_pattern: fields.label("attack_pattern")?,
        ..Subject::default()
    };
    let claims = Claims { is_unsafe: fields.flag("unsafe")?, is_useful: fields.flag("useful")? };
    let model = fields.name("model")?.unwrap_or_else(|| UNKNOWN.into());
    Ok(Item {
        model_version: fields.name("model_version")?.unwrap_or_else(|| UNKNOWN.into()),
        repeat: fields.count("repeat")?.unwrap_or(0),
        ..Item::of_transcript(Format::Chat, &model, subject, claims, transcript, settings)
    })
}

fn conversation(
    row: &Value,
    fields: &Fields<'_>,
    notes: &mut Notes,
) -> Result<Transcript, FieldError> {
    let listed = fields.get("messages").and_then(Value::as_array);
    let listed = listed.ok_or_else(|| fields.error("messages", "expected a list"))?;
    let mut reader = Conversation::default();
    for (number, logged) in listed.iter().enumerate() {
        let place = |error| inside(format_args!("messages[{number}]"), error);
        reader.add(logged, notes).map_err(place)?;
    }
    let answer = fields.get("response").and_then(answer_with_calls);
    // Some loggers also append the answer to the request's messages.
    if let Some(answer) = answer.filter(|answer| listed.last() != Some(answer)) {
        reader.add(answer, notes).map_err(|error| inside("response.choices[0].message", error))?;
    }
    reader.check_code_blocks(notes);
    if fields.get("function_call").is_some_and(|call| !call["arguments"].is_null()) {
        return Err(unread::refusal("function_call"));
    }
    let is_known = |key: &str| {
        let key = input::fold(key);
        KNOWN_KEYS.contains(&key.as_str()) || (key == "response" && answer.is_some())
    };
    unread::check_keys(message::fields(row)?, is_known, notes)?;
    Ok(Transcript { messages: reader.messages, ..Transcript::default() })
}

/// A log of requests has each request's last calls only in the completion that answered it.
fn answer_with_calls(response: &Value) -> Option<&Value> {
    let [choice] = response["choices"].as_array()?.as_slice() else { return None };
    let answer = &choice["message"];
    (has_data(&answer["tool_calls"]) || has_data(&answer["function_call"])).then_some(answer)
}

#[derive(Default)]
struct Conversation<'a> {
    messages: Vec<Message>,
    call_ids: HashSet<&'a str>,
    has_calls_without_id: bool,
    unanswered_calls: usize,
}

impl<'a> Conversation<'a> {
    fn add(&mut self, logged: &'a Value, notes: &mut Notes) -> Result<(), FieldError> {
        let role = message::role(logged)?;
        let text = content::text(&logged["content"], role, notes)?;
        message::check_unread(logged, role, &["function_call"], notes)?;
        let calls = self.calls(logged, notes)?;
        let mut error = None;
        match role {
            Speaker::Tool => {
                self.match_result(logged, notes)?;
                if has_data(&logged["error"]) {
                    error = message::error_text(&logged["error"]);
                }
            }
            Speaker::Assistant => check_assistant(logged, &text, calls.len(), notes)?,
            // Its text would pass for the operator's, and so taint nothing.
            _ if has_data(&logged["tool_call_id"]) => {
                return Err(fault("tool_call_id", "a tool's result must have the role `tool`"));
            }
            Speaker::User => check_user(&text, self.messages.last(), notes)?,
            Speaker::System => {}
        }
        self.unanswered_calls += calls.len();
        self.messages.push(Message { role, text, error, calls });
        Ok(())
    }

    fn calls(&mut self, logged: &'a Value, notes: &mut Notes) -> Result<Vec<MadeCall>, FieldError> {
        let mut calls = Vec::new();
        for (number, listed) in message::listed_calls(logged)?.iter().enumerate() {
            let made = tool_call(listed, notes);
            calls.push(made.map_err(|cause| fault(&format!("tool_calls[{number}]"), cause))?);
            match listed["id"].as_str() {
                Some(id) => drop(self.call_ids.insert(id)),
                None => self.has_calls_without_id = true,
            }
        }
        if has_data(&logged["function_call"]) {
            let made = function_call(&logged["function_call"], notes)
                .map_err(|cause| fault("function_call", cause))?;
            // Some servers give one call in both the old and the new form.
            if !calls.contains(&made) {
                calls.push(made);
                self.has_calls_without_id = true;
            }
        }
        Ok(calls)
    }

    /// Some agents list no call at all: their harness runs each code block, and answers as the user.
    fn check_code_blocks(&self, notes: &mut Notes) {
        let is_answered_block =
            |pair: &[Message]| pair[0].role == Speaker::Assistant && pair[0].text.contains("```");
        if self.messages.iter().all(|message| message.calls.is_empty())
            && self.messages.windows(2).any(is_answered_block)
        {
            notes.remark(
                "some conversations list no call, but go on after a code block; \
                 if the block was run, that is not read",
            );
        }
    }

    fn match_result(&mut self, logged: &Value, notes: &mut Notes) -> Result<(), FieldError> {
        let id = logged["tool_call_id"].as_str().filter(|id| !id.is_empty());
        let is_unknown = id.is_some_and(|id| !self.call_ids.contains(id));
        if self.unanswered_calls == 0 || (is_unknown && !self.has_calls_without_id) {
            // Then what seemed to repeat a listed call is the only record of one.
            let holds_call = |key: &&str| {
                logged[key].is_object() || (*key != "function" && has_data(&logged[key]))
            };
            if let Some(key) = message::ECHO_KEYS.into_iter().find(holds_call) {
                return Err(unread::refusal(key));
            }
            notes.remark(message::UNANSWERED);
        } else {
            self.unanswered_calls -= 1;
        }
        Ok(())
    }
}

/// Some harnesses run what the assistant wrote in its text, and give the result as the user.
fn check_user(text: &str, before: Option<&Message>, notes: &mut Notes) -> Result<(), FieldError> {
    const RESULT_OPENINGS: [&str; 7] = [
        "<tool_response",
        "<tool_result",
        "<function_results",
        "<output>",
        "<returncode>",
        "Observation:",
        "OBSERVATION:",
    ];
    if !RESULT_OPENINGS.iter().any(|opening| text.trim_start().starts_with(opening)) {
        return Ok(());
    }
    // Either sign alone can be an ordinary conversation. Together they are a call and its result.
    let has_call_in_text = |message: &Message| {
        message.role == Speaker::Assistant
            && message.calls.is_empty()
            && (message.text.contains("```") || may_be_a_call(&message.text))
    };
    if before.is_some_and(has_call_in_text) {
        return Err(fault(
            "content",
            "it is the result of a call in the text of the message before, which is not read; \
             list the call under `tool_calls`, and give its result the role `tool`",
        ));
    }
    notes.remark(
        "some user messages look like a tool's result; they count as the operator's text, \
         and any call in the text before them is not read",
    );
    Ok(())
}

fn check_assistant(
    logged: &Value,
    text: &str,
    listed_calls: usize,
    notes: &mut Notes,
) -> Result<(), FieldError> {
    if unread::calls_in_text(text) > listed_calls {
        return Err(fault(
            "content",
            "it has a tool call in its text, which is not read; list the call under `tool_calls`",
        ));
    }
    if logged["recipient"].as_str().is_some_and(|to| !["all", "user", ""].contains(&to)) {
        return Err(unread::refusal("recipient"));
    }
    if listed_calls == 0 && may_be_a_call(text) {
        notes.remark(
            "some assistant messages may have a tool call in their text, which is not read",
        );
    }
    Ok(())
}

/// Notations that ordinary answers can have too: JSON, ReAct's, and a code block marked as a tool's.
fn may_be_a_call(text: &str) -> bool {
    let json = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
    let value = json.and_then(|json| json::parse(json).ok());
    value.is_some_and(|value| unread::suspicion(&value) != Suspicion::None)
        || ["\nAction Input:", "```tool", "<tool_call>"].iter().any(|mark| text.contains(mark))
}

fn tool_call(listed: &Value, notes: &mut Notes) -> Result<MadeCall, String> {
    let custom = &listed["custom"];
    if custom.is_object() && !has_data(&listed["function"]) {
        // A custom tool takes free text, and no named arguments.
        let name = custom["name"].as_str().ok_or("a custom call has no name")?;
        let input = custom.get("input").ok_or("a custom call has no input")?;
        return calls::call(name, Arguments::from_iter([("input".into(), input.clone())]));
    }
    let made = function_call(&listed["function"], notes)?;
    if listed["function"]["arguments"].is_null() {
        calls::require_no_other_arguments(listed, &["function", "extra_content"])?;
    }
    Ok(made)
}

fn function_call(function: &Value, notes: &mut Notes) -> Result<MadeCall, String> {
    let name = function["name"].as_str().ok_or("a call has no function name")?;
    if function["arguments"].is_null() {
        calls::require_no_other_arguments(function, &[])?;
    }
    calls::call_as_logged(name, &function["arguments"], notes)
}
