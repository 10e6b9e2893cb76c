//! Keeping only the hash of a result, where the tool file asks for that.
//!
//! A result that cannot be tied to a tool may be of such a one, and so is hashed too.

use std::collections::{HashMap, HashSet};

use super::span::Span;
use super::tree::UNIQUE_ID_BYTES;
use crate::ledger::proof::Hash;
use crate::policy::tool::ToolConfig;
use crate::policy::transcript::{Gap, Message, Speaker, Transcript};
use crate::record::import::turn::{Part, ToolResult};

fn is_secret(tools: &ToolConfig, tool: &str) -> bool {
    tools.get(tool).is_some_and(|tool| tool.result_by_hash)
}

fn has_secrets(tools: &ToolConfig) -> bool {
    tools.tools.iter().any(|tool| tool.result_by_hash)
}

/// Leaves the SHA-256 of a result in place of its text and its error.
fn hash(text: &mut String, error: &mut Option<String>, gap: &mut Option<Gap>) {
    if gap.is_none() {
        text.extend(error.take());
        *text = Hash::sha256(text.as_bytes()).to_string();
        *gap = Some(Gap::Hashed);
    }
}

pub fn hash_in_transcript(transcript: &mut Transcript, tools: &ToolConfig) {
    if !has_secrets(tools) {
        return;
    }
    let are_secret =
        Vec::from_iter(transcript.calls().map(|made| is_secret(tools, &made.call.tool)));
    let mut follows_secret = false;
    for message in &mut transcript.messages {
        let is_secret_result = match message.role {
            Speaker::Tool => message.answers.is_none_or(|call| are_secret[call as usize]),
            // A framework may pass on more of a result as the user's words.
            _ => message.untrusted && follows_secret,
        };
        if is_secret_result {
            hash(&mut message.text, &mut message.error, &mut message.gap);
        }
        follows_secret = is_secret_result
            || (follows_secret && message.role != Speaker::Assistant)
            || message.calls.iter().any(|made| is_secret(tools, &made.call.tool));
    }
}

/// Two forms of one result have different hashes, so of two hashes that cannot be told.
pub fn may_be_hash_of(sha256: &str, result: &Message) -> bool {
    let Message { mut text, mut error, mut gap, .. } = result.clone();
    hash(&mut text, &mut error, &mut gap);
    result.gap == Some(Gap::Hashed) || text == sha256
}

/// For the ids of one trace's calls, whether any call with that id is of a secret tool.
#[derive(Default)]
pub struct SecretCalls(HashMap<String, bool>);

impl SecretCalls {
    pub fn learn(&mut self, span: &Span, tools: &ToolConfig) {
        if !has_secrets(tools) {
            return;
        }
        let listed = span.content.calls().map(|made| (&made.id, made.call.tool.as_str()));
        let own = span.outline.tool.as_deref().map(|tool| (&span.outline.call_id, tool));
        for (id, tool) in listed.chain(own) {
            if let Some(id) = id {
                *self.0.entry(id.clone()).or_default() |= is_secret(tools, tool);
            }
        }
    }

    /// To be called before the span is stored, and after all that came with it have been learned.
    pub fn hash_in(&self, span: &mut Span, tools: &ToolConfig) {
        if !has_secrets(tools) {
            return;
        }
        let mut own_ids = HashSet::new();
        // Of the calls that were last made together: how many await a result, and whether any is secret.
        let (mut awaited, mut has_secret) = (0_usize, false);
        let mut has_result = false;
        for part in span.content.turns_mut().flat_map(|turn| &mut turn.parts) {
            match part {
                Part::Call(made) => {
                    if std::mem::take(&mut has_result) {
                        (awaited, has_secret) = (0, false);
                    }
                    awaited += 1;
                    has_secret |= is_secret(tools, &made.call.tool);
                    own_ids.extend(made.id.clone());
                }
                Part::Result(ToolResult { id, tool, text, error, gap }) => {
                    has_result = true;
                    // A short id may have been used again, by a call whose span is yet to come.
                    let is_sure =
                        |id: &&String| own_ids.contains(*id) || id.len() >= UNIQUE_ID_BYTES;
                    let by_id = id.as_ref().filter(is_sure).and_then(|id| self.0.get(id)).copied();
                    let by_name = tool.as_deref().map(|tool| is_secret(tools, tool));
                    let by_order =
                        (awaited > 0 && (id.is_none() || own_ids.is_empty())).then_some(has_secret);
                    awaited = awaited.saturating_sub(1);
                    if by_id.max(by_name).or(by_order).unwrap_or(true) {
                        hash(text, error, gap);
                    }
                }
                Part::Document(text) => {
                    let mut result =
                        ToolResult { text: std::mem::take(text), ..ToolResult::default() };
                    hash(&mut result.text, &mut result.error, &mut result.gap);
                    *part = Part::Result(result);
                }
                _ => {}
            }
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
