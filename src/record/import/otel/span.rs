//! What a span or a log says of an agent, whichever conventions it follows.
//!
//! The JSON of an [`Outline`] and of a [`Content`] is stored, as the texts of a `span` event.

use serde::{Deserialize, Serialize};

use super::record::Attributes;
use crate::policy::transcript::{MadeCall, OfferedTool};
use crate::record::import::turn::Turn;
use crate::support::input::json;
use crate::support::word::words;

words! {
    #[derive(Default)]
    pub enum Kind {
        /// One request to a model, and its answer.
        Model = "model",
        /// An agent's whole run, whose messages are mostly in the spans below it too.
        Agent = "agent",
        /// A call that ran. Its input is the call, and its output the result.
        Tool = "tool",
        /// A search for documents, which are its output.
        Retrieval = "retrieval",
        /// A log with a request to a model and its answer. Its id is that of its span.
        Exchange = "exchange",
        /// A log with one message of a request as its input, or with the answer as its output.
        Message = "message",
        /// It matters only as the parent of others.
        #[default]
        Other = "other",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Span {
    pub outline: Outline,
    pub content: Content,
}

/// All that holds no words of a user, a model or a tool. It outlives the erasure of those.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outline {
    pub trace: String,
    pub id: String,
    pub kind: Kind,
    // In nanoseconds from 1970.
    pub start: i64,
    pub end: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The tool and the id of each call in its output, so that they stay steps if that is erased.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answer_calls: Vec<(String, Option<String>)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    /// The beginning of the input, where that is left out because an earlier span has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
    // These are `None` where they were not captured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Vec<Turn>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Vec<Turn>>,

    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<OfferedTool>,
    #[serde(
        skip_serializing_if = "Attributes::is_empty",
        deserialize_with = "json::strict_object"
    )]
    pub metadata: Attributes,
}

/// So many `turns` from the beginning of another span's input.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Repeats {
    /// Its number among its trace's spans, in the order in which they were stored.
    pub span: u32,
    pub turns: u32,
}

impl Content {
    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.input.iter().chain(&self.output).flatten()
    }

    pub fn turns_mut(&mut self) -> impl Iterator<Item = &mut Turn> {
        self.input.iter_mut().chain(&mut self.output).flatten()
    }

    pub fn calls(&self) -> impl Iterator<Item = &MadeCall> {
        self.turns().flat_map(Turn::calls)
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut MadeCall> {
        self.turns_mut().flat_map(Turn::calls_mut)
    }
}

impl Kind {
    pub fn is_log(self) -> bool {
        matches!(self, Self::Exchange | Self::Message)
    }
}
