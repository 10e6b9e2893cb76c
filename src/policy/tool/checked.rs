//! The one way in which a call from outside becomes a call that can be decided and recorded.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Arguments, Call};

/// How deep lists and objects may nest within one argument. JSON is read to 127 levels, and a
/// stored transcript has up to 8 around an argument.
pub const MAX_ARGUMENT_DEPTH: usize = 119;

/// A call that will read back from the ledger exactly as it is. Nothing else is decided, recorded
/// or passed on to a tool.
///
/// It says nothing about whether the call fits its tool: that is part of the decision.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CheckedCall(Call);

/// Why a call cannot be recorded.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the argument {argument:?} is nested more than {MAX_ARGUMENT_DEPTH} levels deep")]
pub struct TooDeep {
    argument: String,
}

impl CheckedCall {
    pub fn new(tool: impl Into<String>, arguments: Arguments) -> Result<Self, TooDeep> {
        for (name, value) in &arguments {
            if !fits_within(value, MAX_ARGUMENT_DEPTH) {
                return Err(TooDeep { argument: name.chars().take(100).collect() });
            }
        }
        Ok(Self(Call::new(tool, arguments)))
    }

    /// A call of a trial that is on record already, and so has had the checks of its day.
    pub fn on_record(call: Call) -> Self {
        Self(call)
    }

    /// Whether an argument holds U+FFFD. If the text that the call was read from had half of a
    /// surrogate pair, this tells whether that half stood in the call.
    pub fn has_replacement_character(&self) -> bool {
        self.0.to_json().contains(char::REPLACEMENT_CHARACTER)
    }

    pub fn into_call(self) -> Call {
        self.0
    }
}

impl Deref for CheckedCall {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.0
    }
}

/// Whether lists and objects nest in it no more than so many `levels` deep.
pub fn fits_within(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(_) | Value::Object(_) if levels == 0 => false,
        Value::Array(items) => items.iter().all(|item| fits_within(item, levels - 1)),
        Value::Object(fields) => fields.values().all(|field| fits_within(field, levels - 1)),
        _ => true,
    }
}
