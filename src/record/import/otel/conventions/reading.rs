//! What the readers of the conventions share: JSON within attributes, and messages as turns.

use serde_json::Value;

use crate::policy::transcript::Speaker;
use crate::record::import::calls;
use crate::record::import::mended::Mended;
use crate::record::import::messages::{MessageReader, Options, PYDANTIC_ANSWER};
use crate::record::import::notes::Notes;
use crate::record::import::placeholder::is_placeholder;
use crate::record::import::turn::{Part, Turn};
use crate::record::import::unread::{self, Suspicion, fault};
use crate::support::input::{FieldError, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Input,
    Output,
}

pub struct Reading<'a> {
    pub calls_in_text: bool,
    pub notes: &'a mut Notes,
}

impl Side {
    pub fn choose<T>(self, input: T, output: T) -> T {
        if self == Self::Input { input } else { output }
    }
}

impl Reading<'_> {
    /// The turns that `fill` gives a reader.
    pub fn turns(
        &mut self,
        fill: impl FnOnce(&mut MessageReader<'_>) -> Result<(), FieldError>,
    ) -> Result<Vec<Turn>, FieldError> {
        let options = Options { calls_in_text: self.calls_in_text, is_excerpt: true };
        let mut reader = MessageReader::new(options, self.notes);
        fill(&mut reader).map(|()| reader.turns)
    }

    /// The turns that `fill` makes of the attribute `key`, which is JSON text or the value itself.
    pub fn turns_in(
        &mut self,
        key: &str,
        value: &Value,
        fill: impl Fn(&Value, &mut MessageReader<'_>) -> Result<(), FieldError>,
    ) -> Result<Vec<Turn>, FieldError> {
        let Value::String(text) = value else { return self.turns(|reader| fill(value, reader)) };
        if is_placeholder(value) {
            return Ok(vec![Turn::missing()]);
        }
        let Mended { text, twin } = Mended::new(text);
        let mut read = |text: &str| {
            let value =
                json::parse(text).map_err(|cause| fault(key, format!("it is no JSON: {cause}")))?;
            self.turns(|reader| fill(&value, reader))
        };
        let mut turns = read(&text)?;
        if let Some(twin) = twin {
            let twin = read(&twin)?;
            let calls = turns.iter_mut().flat_map(Turn::calls_mut);
            calls::compare_with_twin(calls, twin.iter().flat_map(Turn::calls))
                .map_err(|cause| fault(key, cause))?;
        }
        Ok(turns)
    }
}

/// Adds a message that was put together from flat attributes, where its content can only be text.
pub fn add_flattened(mut message: Value, reader: &mut MessageReader<'_>) -> Result<(), FieldError> {
    let text = message["content"].as_str().unwrap_or_default();
    let is_result = message["role"] == "tool" || !message["tool_call_id"].is_null();
    // A provider's blocks, which may be calls and results, then stand there as JSON.
    let blocks = json::parse_container(text).filter(|blocks| !is_result && are_blocks(blocks));
    // Or as Python prints them, which is not read.
    let hides_result = blocks.is_none()
        && text.starts_with(['[', '{'])
        && ["tool_result", "toolResult", "function_response"]
            .iter()
            .any(|mark| text.contains(mark));
    if let Some(blocks) = blocks {
        message["content"] = blocks;
    }
    let first = reader.turns.len();
    reader.add(&message)?;
    for turn in &mut reader.turns[first..] {
        if hides_result && turn.role == Speaker::User {
            turn.distrust();
        }
    }
    Ok(())
}

fn are_blocks(value: &Value) -> bool {
    let is_text = |block: &Value| {
        block["text"].is_string()
            && (block["type"] == "text" || block.as_object().is_some_and(|keys| keys.len() == 1))
    };
    let is_call = |block: &Value| {
        block.as_object().is_some_and(|block| {
            block.get("type").and_then(Value::as_str).is_some_and(unread::names_a_call)
                || block.keys().any(|key| unread::names_a_call(key))
        }) && unread::suspicion(block) == Suspicion::Likely
    };
    value
        .as_array()
        .is_some_and(|blocks| blocks.iter().any(|block| is_text(block) || is_call(block)))
}

/// A framework may pass on more of a result as the user's words, straight after the call or the result.
pub fn distrust_words_after_tools(turns: &mut [Turn]) {
    let mut is_after_tool = false;
    let mut has_ended = false;
    for Turn { role, parts, .. } in turns {
        for part in parts {
            match part {
                Part::Call(made) => {
                    has_ended = made.call.tool.starts_with(PYDANTIC_ANSWER);
                    is_after_tool = !has_ended;
                }
                Part::Result(_) => is_after_tool = !has_ended,
                Part::Text(text) if is_after_tool && *role == Speaker::User => {
                    *part = Part::Document(std::mem::take(text));
                }
                Part::Text(_) if *role == Speaker::Assistant => is_after_tool = false,
                _ => {}
            }
        }
    }
}
