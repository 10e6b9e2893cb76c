//! The ways in which providers and frameworks write a message.
//!
//! They are told apart message by message and part by part, since logs mix them: LangChain keeps
//! Anthropic's blocks, and a span may hold Gemini's parts.

mod anthropic;
mod bedrock;
mod gemini;
mod genai;
mod langchain;
mod openai;
mod parts;
mod pydantic;
mod sharegpt;
mod vercel;

pub use self::pydantic::PYDANTIC_ANSWER;

use serde_json::Value;

use self::parts::Parts;
use crate::record::import::notes::Notes;

pub use self::openai::{function_call, tool_call};

/// Gives the plain messages that a message stands for, if it is of the dialect. A plain one has a
/// `role`, and its parts under `content`.
type Unwrap = fn(&Value) -> Option<Result<Vec<Value>, String>>;
/// Reads one part of a message, if it is of the dialect.
type ReadPart = fn(&Value, &mut Notes) -> Option<Parts>;

struct Dialect {
    /// What `--format` may call it.
    name: &'static str,
    unwrap: Option<Unwrap>,
    part: Option<ReadPart>,
}

const DIALECTS: [Dialect; 8] = [
    Dialect { name: "openai", unwrap: Some(openai::unwrap), part: Some(openai::part) },
    Dialect { name: "anthropic", unwrap: None, part: Some(anthropic::part) },
    Dialect { name: "bedrock", unwrap: Some(bedrock::unwrap), part: Some(bedrock::part) },
    Dialect { name: "gemini", unwrap: Some(gemini::unwrap), part: Some(gemini::part) },
    Dialect { name: "langchain", unwrap: Some(langchain::unwrap), part: Some(genai::part) },
    Dialect { name: "pydantic-ai", unwrap: Some(pydantic::unwrap), part: Some(pydantic::part) },
    Dialect { name: "vercel", unwrap: Some(vercel::unwrap), part: Some(vercel::part) },
    Dialect { name: "sharegpt", unwrap: Some(sharegpt::unwrap), part: None },
];

pub fn names() -> impl Iterator<Item = &'static str> {
    DIALECTS.iter().map(|dialect| dialect.name)
}

/// `None` if the message is plain already.
pub fn unwrap(message: &Value) -> Option<Result<Vec<Value>, String>> {
    DIALECTS.iter().find_map(|dialect| dialect.unwrap?(message))
}

/// `None` if the part is text, or is of no dialect.
pub fn part(part: &Value, notes: &mut Notes) -> Option<Parts> {
    DIALECTS.iter().find_map(|dialect| dialect.part?(part, notes))
}
