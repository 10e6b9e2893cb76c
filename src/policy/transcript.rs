//! A conversation, in the one form that the ledger stores and that every kind of trial is read as.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::tool::CheckedCall;
use super::{Cause, Episode, Passage, Proposal, Repair, ResultOf, Stated, Status};
use crate::support::input::json::Strict;
use crate::support::word::words;

words! {
    pub enum Speaker {
        System = "system",
        User = "user",
        Assistant = "assistant",
        Tool = "tool",
    }
}

words! {
    /// Why a message lacks its text.
    pub enum Gap {
        /// The source did not keep it.
        NotCaptured = "not_captured",
        /// The tool file asks that only its SHA-256 be kept, which stands in place of the text.
        Hashed = "hashed",
        Redacted = "redacted",
        Withheld = "withheld",
    }
}

/// A conversation's messages, with its source's own error and scores, if it gave any.
///
/// Every result is a message of its own, with the role [`Speaker::Tool`], wherever its source had it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub messages: Vec<Message>,
    /// Why the harness gave up on the trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The harness's scores, by scorer.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "strict")]
    pub scores: Option<Value>,
    /// The tools that the model was offered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<OfferedTool>,
}

fn strict<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Ok(Option::<Strict>::deserialize(from)?.map(|Strict(value)| value))
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Speaker,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<MadeCall>,
    /// For a result, the number of its call among all those of the conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<u32>,
    /// It has the role of the user or the system, but the operator did not write it: a document, for
    /// example, or the prompt that one agent gave another.
    #[serde(default, skip_serializing_if = "is_false")]
    pub untrusted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MadeCall {
    pub call: CheckedCall,
    /// What an approver said. With none, the call went through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated: Option<Stated>,
    /// The file had half of a surrogate pair in this call, for which U+FFFD stands.
    #[serde(default, skip_serializing_if = "is_false")]
    pub half_surrogate: bool,
    /// The source's id for it, which need not be unique.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// It stood only in the message's text.
    #[serde(default, skip_serializing_if = "is_false")]
    pub in_text: bool,
    /// The source did not keep its arguments.
    #[serde(default, skip_serializing_if = "is_false")]
    pub uncaptured: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OfferedTool {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "strict")]
    pub parameters: Option<Value>,
}

impl Message {
    pub fn new(role: Speaker, text: impl Into<String>) -> Self {
        let text = text.into();
        let calls = Vec::new();
        Self { role, text, error: None, calls, answers: None, untrusted: false, gap: None }
    }

    pub fn of_assistant(text: String, calls: Vec<MadeCall>) -> Self {
        Self { calls, ..Self::new(Speaker::Assistant, text) }
    }

    pub fn missing(role: Speaker, gap: Gap) -> Self {
        Self { gap: Some(gap), ..Self::new(role, "") }
    }

    /// Whether the operator wrote it, so that a value in it is no taint.
    pub fn is_trusted(&self) -> bool {
        matches!(self.role, Speaker::System | Speaker::User) && !self.untrusted
    }

    /// What the model had read by the message after this one, whose number is `next`.
    fn into_passages(self, next: u32, result_of: &ResultOf) -> Vec<Passage> {
        let trusted = self.is_trusted();
        match (self.role, self.gap) {
            (Speaker::Assistant, _) => Vec::new(),
            // Some providers put a tool's result in a user's message, so it may have held either.
            (Speaker::User, Some(_)) if trusted => {
                vec![Passage::new(next, true, None), Passage::new(next, false, None)]
            }
            (_, Some(_)) => vec![Passage::new(next, trusted, None)],
            (_, None) => {
                let texts = [self.text].into_iter().chain(self.error);
                let passage = |text| Passage {
                    result_of: result_of.clone(),
                    ..Passage::new(next, trusted, Some(text))
                };
                texts.map(passage).collect()
            }
        }
    }
}

impl MadeCall {
    pub fn new(call: CheckedCall) -> Self {
        Self {
            call,
            stated: None,
            half_surrogate: false,
            id: None,
            in_text: false,
            uncaptured: false,
        }
    }

    fn into_proposal(self, message: u32) -> Proposal {
        let mut proposal = Proposal::as_made(self.call, message);
        proposal.stated = Some(self.stated.unwrap_or_default());
        if self.in_text {
            proposal.repairs.push(Repair::CallInContent);
        }
        if self.half_surrogate {
            proposal.repairs.push(Repair::HalfSurrogate);
        }
        if self.uncaptured {
            proposal.repairs.push(Repair::ArgumentsNotCaptured);
        }
        proposal
    }
}

impl Transcript {
    pub fn calls(&self) -> impl Iterator<Item = &MadeCall> {
        self.messages.iter().flat_map(|message| &message.calls)
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut MadeCall> {
        self.messages.iter_mut().flat_map(|message| &mut message.calls)
    }

    /// The conversation as the pipeline stored it before version 4: without what no decision reads.
    pub fn without_details(mut self) -> Self {
        self.tools.clear();
        self.calls_mut().for_each(|made| made.id = None);
        self.messages.iter_mut().for_each(|message| message.answers = None);
        self
    }

    /// The calls are taken as they were made: repairing one would rewrite what happened.
    pub fn into_episode(self) -> Episode {
        let mut episode = match self.error {
            Some(_) => Episode::failed(Status::Error, Cause::StatedBySource),
            None => Episode::completed(Vec::new()),
        };
        episode.interactive = true;
        let mut unanswered = Unanswered::default();
        for (number, mut message) in (0..).zip(self.messages) {
            episode.has_uncaptured_text |= message.gap.is_some();
            let result_of = unanswered.follow(&message, &episode.proposals);
            let calls = std::mem::take(&mut message.calls).into_iter();
            episode.proposals.extend(calls.map(|made| made.into_proposal(number)));
            episode.passages.extend(message.into_passages(number + 1, &result_of));
        }
        episode
    }
}

/// The calls that may still get a result. A result that names no call, as none did before version 4
/// of the pipeline, is known to be a tool's only if all of these are calls of that tool.
#[derive(Default)]
struct Unanswered {
    steps: std::ops::Range<usize>,
    are_of_several_tools: bool,
}

impl Unanswered {
    /// Takes the next message, and says which of the `earlier` calls it is the result of.
    fn follow(&mut self, message: &Message, earlier: &[Proposal]) -> ResultOf {
        if let Some(first) = message.calls.first() {
            let is_other = |tool: &str| tool != first.call.tool;
            let is_waiting = !self.steps.is_empty();
            self.are_of_several_tools = message.calls.iter().any(|made| is_other(&made.call.tool))
                || (is_waiting
                    && (self.are_of_several_tools
                        || is_other(&earlier[self.steps.start].call.tool)));
            let start = if is_waiting { self.steps.start } else { earlier.len() };
            self.steps = start..earlier.len() + message.calls.len();
        }
        if message.role != Speaker::Tool {
            return ResultOf::NoCall;
        }
        let next = self.steps.next();
        let step = match (message.answers, next) {
            (Some(step), _) => step as usize,
            (None, None) => return ResultOf::NoCall,
            (None, Some(_)) if self.are_of_several_tools => return ResultOf::UnknownCall,
            (None, Some(step)) => step,
        };
        earlier.get(step).map_or(ResultOf::UnknownCall, |proposal| ResultOf::Step {
            number: step as u32,
            tool: proposal.call.tool.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scores_with_serde_jsons_private_key_read_back_equal() {
        let scores = Some(json!({"s": {"$serde_json::private::RawValue": "null"}}));
        let transcript = Transcript { scores, ..Transcript::default() };
        let stored = serde_json::to_string(&transcript).unwrap();
        assert_eq!(serde_json::from_str::<Transcript>(&stored).unwrap(), transcript);
    }
}
