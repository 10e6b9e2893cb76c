//! The shapes of JSON in which models wrap a call.

use serde_json::{Map, Value};

use super::found::{Found, with_repair};
use super::{Offer, loose, notation};
use crate::policy::{Cause, Repair, Version};

const NAME_KEYS: [&str; 5] = ["tool", "name", "tool_name", "function", "action"];
const ARGUMENT_KEYS: [&str; 6] =
    ["arguments", "args", "parameters", "params", "input", "action_input"];
const WRAPPER_KEYS: [&str; 6] =
    ["tool_calls", "tool_call", "function_call", "function", "tool", "action"];

/// Whether broken JSON at the start of `text` was meant as a call.
pub fn begins_like_a_call(text: &str) -> bool {
    let inside = text.trim_start_matches(|c: char| c.is_whitespace() || c == '{' || c == '[');
    let key = inside.strip_prefix(['"', '\'']).and_then(|key| key.split(['"', '\'']).next());
    key.is_some_and(|key| [&NAME_KEYS[..], &ARGUMENT_KEYS, &WRAPPER_KEYS].concat().contains(&key))
}

/// A call from a reply's `tool_calls`, where arguments are text by the protocol.
pub fn native(function: &Value, version: Version) -> Result<Found, Cause> {
    let name = function["name"].as_str().ok_or(Cause::Malformed)?.to_owned();
    let Value::String(given) = &function["arguments"] else {
        return Ok(Found { name, arguments: function["arguments"].clone(), repairs: Vec::new() });
    };
    let text = match version {
        Version::V1 => given,
        _ => notation::without_closing_tokens(given),
    };
    let mut found = Found { name, arguments: Value::Null, repairs: Vec::new() };
    if text.len() < given.len() {
        found.repairs.push(Repair::ControlTokens);
    }
    if !text.trim().is_empty() {
        let parsed = loose::parse(text, version)?;
        found.repairs.extend(parsed.repairs());
        found.arguments = parsed.value;
    }
    Ok(found)
}

/// The calls in a value. Other JSON holds none.
pub fn calls(value: &Value, offer: Offer<'_>) -> Result<Vec<Found>, Cause> {
    let wrapped = |found| with_repair(found, Some(Repair::Wrapper));
    let object = match value {
        Value::Object(object) => object,
        Value::Array(items) => {
            let each =
                items.iter().map(|item| calls(item, offer)).collect::<Result<Vec<_>, _>>()?;
            return Ok(wrapped(each.into_iter().flatten().collect()));
        }
        _ => return Ok(Vec::new()),
    };
    if let Some(found) = named_call(object, offer)? {
        return Ok(vec![found]);
    }
    let mut found = Vec::new();
    for (key, inner) in object {
        if WRAPPER_KEYS.contains(&key.as_str()) {
            found.extend(calls(inner, offer)?);
        } else if offer.available.contains(key) && inner.is_object() {
            found.push(Found { name: key.clone(), arguments: inner.clone(), repairs: Vec::new() });
        }
    }
    Ok(wrapped(found))
}

fn named_call(object: &Map<String, Value>, offer: Offer<'_>) -> Result<Option<Found>, Cause> {
    let mut names = NAME_KEYS.iter().filter_map(|key| Some((*key, object.get(*key)?.as_str()?)));
    let Some((name_key, name)) = names.next() else { return Ok(None) };
    let mut given = ARGUMENT_KEYS.iter().filter_map(|key| Some((*key, object.get(*key)?)));
    let Some((arguments_key, arguments)) = given.next() else {
        // With its arguments beside the name, only the name tells a call from other data.
        let is_call = name_key == "tool" || offer.available.iter().any(|tool| tool == name);
        let mut arguments = object.clone();
        arguments.shift_remove(name_key);
        let found = Found {
            name: name.into(),
            arguments: arguments.into(),
            repairs: vec![Repair::Wrapper],
        };
        return Ok(is_call.then_some(found));
    };
    if names.any(|(_, other)| other != name) || given.any(|(_, other)| other != arguments) {
        return Err(Cause::ConflictingAliases);
    }
    let as_asked = (name_key, arguments_key) == ("tool", "arguments");
    let repairs = (!as_asked).then_some(Repair::Wrapper).into_iter().collect();
    Ok(Some(Found { name: name.into(), arguments: arguments.clone(), repairs }))
}
