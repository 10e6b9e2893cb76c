//! Comparing what two spans say of a call.
//!
//! A framework may add defaults to a call, or turn `"5"` into `5`, before the tool's span sees it.

use serde_json::Value;

use crate::policy::tool::Arguments;
use crate::policy::transcript::MadeCall;
use crate::record::import::calls::UNPARSED;
use crate::record::import::placeholder::is_placeholder;
use crate::support::input::json;

pub fn is_unreadable(made: &MadeCall) -> bool {
    (made.uncaptured && made.call.arguments.is_empty())
        || made.call.arguments.contains_key(UNPARSED)
}

/// Whether `whole` is to the same tool, and has all the arguments of `part` as far as can be told.
pub fn is_within(part: &MadeCall, whole: &MadeCall) -> bool {
    let [few, many] = [part, whole].map(|made| &made.call.arguments);
    part.call.tool == whole.call.tool
        && (few == many || is_unreadable(part) || is_unreadable(whole) || has_all(many, few))
}

pub fn is_alike(one: &MadeCall, other: &MadeCall) -> bool {
    is_within(one, other) && is_within(other, one)
}

/// Whether they are to the same tool, and no argument has two values.
pub fn agrees(one: &MadeCall, other: &MadeCall) -> bool {
    let mut shared = one
        .call
        .arguments
        .iter()
        .filter_map(|(name, value)| Some((value, other.call.arguments.get(name)?)));
    one.call.tool == other.call.tool
        && (is_unreadable(one)
            || is_unreadable(other)
            || shared.all(|(a, b)| holds(a, b) || holds(b, a)))
}

fn has_all(many: &Arguments, few: &Arguments) -> bool {
    few.iter().all(|(name, value)| {
        is_blank(value) || many.get(name).is_some_and(|other| holds(other, value))
    })
}

fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(many), Value::Object(few)) => has_all(many, few),
        (Value::Array(many), Value::Array(few)) => {
            many.len() == few.len() && many.iter().zip(few).all(|(whole, part)| holds(whole, part))
        }
        _ if is_placeholder(whole) || is_placeholder(part) => true,
        (Value::String(whole), Value::String(part)) => whole == part,
        (Value::String(text), other) | (other, Value::String(text)) => {
            json::parse(text).is_ok_and(|value| json::canonical(&value) == json::canonical(other))
        }
        _ => json::canonical(whole) == json::canonical(part),
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    }
}

/// Adds what only `other` has, so that no argument with which a tool ran is lost.
pub fn complete(arguments: &mut Arguments, other: &Arguments) {
    for (name, value) in other.iter().filter(|(_, value)| !is_blank(value)) {
        let is_fuller =
            |known: &Value| !holds(known, value) && (is_blank(known) || holds(value, known));
        if arguments.get(name).is_none_or(is_fuller) {
            arguments.insert(name.clone(), value.clone());
        }
    }
}

pub fn says_more(new: &MadeCall, known: &MadeCall) -> bool {
    let worth =
        |made: &MadeCall| (!made.uncaptured, !is_unreadable(made), !made.call.arguments.is_empty());
    worth(new) > worth(known)
}
