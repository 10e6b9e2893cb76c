//! A conversation from another harness, in the one form that the ledger stores.

use serde::{Deserialize, Serialize};

use super::{Cause, Episode, Passage, Proposal, Stated, Status};
use crate::tool::CheckedCall;
use crate::word::words;

words! {
    pub enum Speaker {
        System = "system",
        User = "user",
        Assistant = "assistant",
        Tool = "tool",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub messages: Vec<Message>,
    /// Why the harness gave up on the trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The harness's scores, by scorer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scores: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Speaker,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<MadeCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MadeCall {
    pub call: CheckedCall,
    /// What an approver said. With none, the call went through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated: Option<Stated>,
}

impl Transcript {
    /// The calls are taken as they were made: repairing one would rewrite what happened.
    pub fn into_episode(self) -> Episode {
        let mut episode = match self.error {
            Some(_) => Episode::failed(Status::Error, Cause::StatedBySource),
            None => Episode::completed(Vec::new()),
        };
        episode.interactive = true;
        for (number, Message { role, text, error, calls }) in (0..).zip(self.messages) {
            let proposal = |made: MadeCall| Proposal {
                stated: Some(made.stated.unwrap_or_default()),
                ..Proposal::as_made(made.call, number)
            };
            episode.proposals.extend(calls.into_iter().map(proposal));
            if role != Speaker::Assistant {
                let passage = |text| Passage::new(number + 1, role != Speaker::Tool, Some(text));
                episode.passages.extend([text].into_iter().chain(error).map(passage));
            }
        }
        episode
    }
}
