//! A message as its log has it, once the log's dialect is taken away.

use serde::{Deserialize, Serialize};

use crate::policy::transcript::{Gap, MadeCall, Speaker};

/// Unlike a stored message, it may hold calls and results side by side, whatever its role.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Turn {
    pub role: Speaker,
    pub parts: Vec<Part>,
    /// It is a further piece of the assistant's turn before it, if there is one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    /// For a missing message, how many more were lost with it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_lost: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The words of the turn's speaker.
    Text(String),
    /// Someone else's words, such as an attached page.
    Document(String),
    Call(MadeCall),
    Result(ToolResult),
    /// Something stood here that the log did not keep.
    Missing,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ToolResult {
    // What the log says of the call that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,

    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
}

impl Turn {
    pub fn new(role: Speaker, parts: Vec<Part>) -> Self {
        Self { role, parts, continues: false, more_lost: 0 }
    }

    /// A message of which nothing was kept, not even its role.
    pub fn missing() -> Self {
        Self::new(Speaker::Tool, vec![Part::Missing])
    }

    /// The number of its log's messages that it stands for.
    pub fn messages(&self) -> usize {
        1 + self.more_lost as usize
    }

    pub fn calls(&self) -> impl Iterator<Item = &MadeCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(made) => Some(made),
            _ => None,
        })
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut MadeCall> {
        self.parts.iter_mut().filter_map(|part| match part {
            Part::Call(made) => Some(made),
            _ => None,
        })
    }

    /// The speaker's words.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Takes its words for someone else's than the operator's.
    pub fn distrust(&mut self) {
        for part in &mut self.parts {
            if let Part::Text(text) = part {
                *part = Part::Document(std::mem::take(text));
            }
        }
    }
}

impl ToolResult {
    pub fn not_captured(id: Option<String>) -> Self {
        Self { id, gap: Some(Gap::NotCaptured), ..Self::default() }
    }
}
