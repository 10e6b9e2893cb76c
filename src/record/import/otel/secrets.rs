//! Keeping only the hash of a result, where the tool file asks for that.
//!
//! A result that cannot be tied to a tool may be of such a one, and so is hashed too.

use std::collections::HashMap;

use super::span::Span;
use crate::ledger::proof::Hash;
use crate::policy::tool::ToolConfig;
use crate::policy::transcript::{Gap, Speaker, Transcript};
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
    for message in &mut transcript.messages {
        if message.role == Speaker::Tool
            && message.answers.is_none_or(|call| are_secret[call as usize])
        {
            hash(&mut message.text, &mut message.error, &mut message.gap);
        }
    }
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
        // Whether a secret tool is among the calls since the last result, if there is any call.
        let mut of_latest_calls = None;
        let mut has_result = false;
        for part in span.content.turns_mut().flat_map(|turn| &mut turn.parts) {
            if let Part::Document(text) = part {
                *part = Part::Result(ToolResult {
                    text: std::mem::take(text),
                    ..ToolResult::default()
                });
                of_latest_calls = None;
            }
            match part {
                Part::Call(made) => {
                    let earlier = of_latest_calls.filter(|_| !has_result);
                    of_latest_calls =
                        Some(earlier == Some(true) || is_secret(tools, &made.call.tool));
                    has_result = false;
                }
                Part::Result(ToolResult { id, tool, text, error, gap }) => {
                    has_result = true;
                    let by_id = id.as_ref().and_then(|id| self.0.get(id)).copied();
                    let by_name = tool.as_deref().map(|tool| is_secret(tools, tool));
                    if by_id.max(by_name).or(of_latest_calls).unwrap_or(true) {
                        hash(text, error, gap);
                    }
                }
                _ => {}
            }
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
