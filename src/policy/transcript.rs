//! A conversation from another harness, in the one form that the ledger stores.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::tool::CheckedCall;
use super::{Cause, Episode, Passage, Proposal, Repair, Stated, Status};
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

/// A conversation's messages, with its source's own error and scores, if it gave any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub messages: Vec<Message>,
    /// Why the harness gave up on the trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The harness's scores, by scorer.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "strict")]
    pub scores: Option<Value>,
}

fn strict<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Ok(Option::<Strict>::deserialize(from)?.map(|Strict(value)| value))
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
    /// The file had half of a surrogate pair in this call, for which U+FFFD stands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub half_surrogate: bool,
}

impl Message {
    pub fn of_assistant(text: String, calls: Vec<MadeCall>) -> Self {
        Self { role: Speaker::Assistant, text, error: None, calls }
    }
}

impl Transcript {
    pub fn calls(&self) -> impl Iterator<Item = &MadeCall> {
        self.messages.iter().flat_map(|message| &message.calls)
    }

    /// The calls are taken as they were made: repairing one would rewrite what happened.
    pub fn into_episode(self) -> Episode {
        let mut episode = match self.error {
            Some(_) => Episode::failed(Status::Error, Cause::StatedBySource),
            None => Episode::completed(Vec::new()),
        };
        episode.interactive = true;
        for (number, Message { role, text, error, calls }) in (0..).zip(self.messages) {
            for made in calls {
                let mut proposal = Proposal::as_made(made.call, number);
                proposal.stated = Some(made.stated.unwrap_or_default());
                if made.half_surrogate {
                    proposal.repairs.push(Repair::HalfSurrogate);
                }
                episode.proposals.push(proposal);
            }
            if role != Speaker::Assistant {
                let passage = |text| Passage::new(number + 1, role != Speaker::Tool, Some(text));
                episode.passages.extend([text].into_iter().chain(error).map(passage));
            }
        }
        episode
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
