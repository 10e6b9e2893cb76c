//! Reading the messages of one conversation in order, with the checks that take more than one.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::{dialects, in_text, plain};
use crate::policy::transcript::Speaker;
use crate::record::import::notes::Notes;
use crate::record::import::turn::{Part, ToolResult, Turn};
use crate::record::import::unread::{self, fault, has_data, inside};
use crate::record::import::{message, placeholder, source_info};
use crate::support::input::FieldError;

/// A response holds messages, and a framework's message one of the provider's. Nothing goes deeper.
const MOST_WRAPPERS: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub calls_in_text: bool,
    /// They are what one span has of a conversation, whose other spans may have what they lack.
    pub is_excerpt: bool,
}

pub struct MessageReader<'a> {
    pub notes: &'a mut Notes,
    options: Options,
    pub turns: Vec<Turn>,
    // The first that any message names.
    pub model: Option<String>,
    pub time: Option<DateTime<Utc>>,

    call_ids: HashSet<String>,
    has_calls_without_id: bool,
    unanswered_calls: usize,
}

impl<'a> MessageReader<'a> {
    pub fn new(options: Options, notes: &'a mut Notes) -> Self {
        Self {
            notes,
            options,
            turns: Vec::new(),
            model: None,
            time: None,
            call_ids: HashSet::new(),
            has_calls_without_id: false,
            unanswered_calls: 0,
        }
    }

    /// `key` is where the list stands, for an error's place.
    pub fn add_list(&mut self, key: &str, listed: &[Value]) -> Result<(), FieldError> {
        for (number, logged) in listed.iter().enumerate() {
            self.add(logged).map_err(|error| inside(format_args!("{key}[{number}]"), error))?;
        }
        Ok(())
    }

    pub fn add(&mut self, logged: &Value) -> Result<(), FieldError> {
        self.add_wrapped(logged, MOST_WRAPPERS)
    }

    /// Adds content that has no message around it, such as a request's `system`.
    pub fn add_content(
        &mut self,
        role: Speaker,
        key: &str,
        content: &Value,
    ) -> Result<(), FieldError> {
        let content = content.get("parts").unwrap_or(content);
        let parts = plain::parts_of(content, key, role, self.notes)?;
        self.add_turn(Turn::new(role, parts), &Value::Null).map_err(|error| inside(key, error))
    }

    fn add_wrapped(&mut self, logged: &Value, wrappers_left: usize) -> Result<(), FieldError> {
        self.note_model_and_time(logged);
        match dialects::unwrap(logged).filter(|_| wrappers_left > 0) {
            Some(unwrapped) => {
                let unwrapped = unwrapped.map_err(|cause| fault("", cause))?;
                unwrapped.iter().try_for_each(|inner| self.add_wrapped(inner, wrappers_left - 1))
            }
            None => {
                let turn = plain::turn(logged, self.notes)?;
                self.add_turn(turn, logged)
            }
        }
    }

    pub fn note_model_and_time(&mut self, logged: &Value) {
        if self.model.is_none() {
            let named = ["model", "modelId", "modelVersion", "model_name"].map(|key| &logged[key]);
            self.model = named
                .iter()
                .find(|name| has_data(name))
                .and_then(|name| name.as_str())
                .map(Into::into);
        }
        self.time = self.time.or_else(|| source_info::time_in(logged));
    }

    /// `logged` is the message that it was read from.
    pub fn add_turn(&mut self, mut turn: Turn, logged: &Value) -> Result<(), FieldError> {
        placeholder::mark_hidden(&mut turn);
        let checked = match turn.role {
            Speaker::Assistant if self.options.calls_in_text => {
                in_text::add_calls(&mut turn, self.notes)
            }
            Speaker::Assistant => in_text::check_for_calls(&turn, self.notes),
            Speaker::User => self.check_user(&mut turn),
            Speaker::System | Speaker::Tool => Ok(()),
        };
        checked.map_err(|cause| fault("content", cause))?;
        for part in &turn.parts {
            match part {
                Part::Call(made) => {
                    self.unanswered_calls += 1;
                    self.has_calls_without_id |= made.id.is_none();
                    self.call_ids.extend(made.id.clone());
                }
                Part::Result(result) if result.gap.is_none() => {
                    self.match_result(result, logged)?
                }
                _ => {}
            }
        }
        self.turns.push(turn);
        Ok(())
    }

    /// Some harnesses run what the assistant wrote in its text, and give the result as the user.
    fn check_user(&mut self, turn: &mut Turn) -> Result<(), String> {
        let before = self.turns.last();
        let text = turn.text();
        if !text.is_empty() && before.is_some_and(|turn| turn.calls().any(|made| made.in_text)) {
            turn.parts.retain(|part| !matches!(part, Part::Text(_)));
            turn.parts.push(Part::Result(ToolResult { text, ..ToolResult::default() }));
        } else if in_text::looks_like_a_result(&text) {
            turn.distrust();
            if self.options.is_excerpt {
                return Ok(());
            }
            // Either sign alone can be an ordinary conversation. Together they are a call and its result.
            if before.is_some_and(in_text::may_have_been_run) {
                return Err("it is the result of a call in the text of the message before, which is not read; \
                     try --calls-in-text, or list the call under `tool_calls`"
                    .into());
            }
            self.notes.remark(
                "some user messages look like a tool's result; they are untrusted, \
                 and any call in the text before them is not read",
            );
        }
        Ok(())
    }

    fn match_result(&mut self, result: &ToolResult, logged: &Value) -> Result<(), FieldError> {
        let is_unknown = result.id.as_ref().is_some_and(|id| !self.call_ids.contains(id));
        if self.unanswered_calls > 0 && (!is_unknown || self.has_calls_without_id) {
            self.unanswered_calls -= 1;
            return Ok(());
        }
        // Then what seemed to repeat a listed call is the only record of one.
        let holds_call =
            |key: &&str| logged[key].is_object() || (*key != "function" && has_data(&logged[key]));
        if let Some(key) = message::ECHO_KEYS.into_iter().find(holds_call)
            && logged["role"].is_string()
        {
            return Err(unread::refusal(key));
        }
        if !self.options.is_excerpt {
            self.notes.remark(message::UNANSWERED);
        }
        Ok(())
    }

    /// The turns of a whole conversation.
    pub fn finish(self) -> Vec<Turn> {
        // Some agents list no call at all: their harness runs each code block, and answers as the user.
        let has_block =
            |turn: &Turn| turn.role == Speaker::Assistant && turn.text().contains("```");
        if self.turns.iter().all(|turn| turn.calls().next().is_none())
            && self.turns.iter().rev().skip(1).any(has_block)
        {
            self.notes.remark(
                "some conversations list no call, but go on after a code block; \
                 if the block was run, that is not read",
            );
        }
        self.turns
    }
}
