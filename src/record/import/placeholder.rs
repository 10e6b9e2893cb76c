//! What loggers write in place of content that they were told not to keep.

use serde_json::Value;

use super::calls::{self, UNPARSED};
use super::turn::{Part, Turn};
use crate::policy::transcript::Gap;

const PLACEHOLDERS: [&str; 4] = ["__REDACTED__", "<elided>", "[REDACTED]", "<REDACTED>"];

fn is_hidden(text: &str) -> bool {
    PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(text.trim_matches('"')))
}

pub fn is_placeholder(value: &Value) -> bool {
    value.as_str().is_some_and(is_hidden)
}

fn has_placeholder(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_placeholder),
        Value::Object(fields) => fields.values().any(has_placeholder),
        other => is_placeholder(other),
    }
}

/// Marks as not captured whatever has a placeholder for its content.
pub fn mark_hidden(turn: &mut Turn) {
    for part in &mut turn.parts {
        match part {
            Part::Text(text) | Part::Document(text) if is_hidden(text) => *part = Part::Missing,
            Part::Result(result) if is_hidden(&result.text) => {
                result.text.clear();
                result.gap = Some(Gap::NotCaptured);
            }
            Part::Call(made) if made.call.arguments.get(UNPARSED).is_some_and(is_placeholder) => {
                *made = calls::without_arguments(&made.call.tool, made.id.take());
            }
            Part::Call(made) => {
                made.uncaptured |= made.call.arguments.values().any(has_placeholder)
            }
            _ => {}
        }
    }
}
