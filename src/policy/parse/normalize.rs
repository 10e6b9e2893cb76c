//! Bringing a call to the form that the tool file declares.

use serde_json::Value;

use super::found::Found;
use super::{Offer, loose, notation};
use crate::policy::tool::{
    Argument, Arguments, Call, CheckedCall, Format, Role, Tool, ValueType, device_form,
};
use crate::policy::{Cause, Episode, Proposal, Repair, Status, Version};
use crate::support::input::fold;

pub fn proposal(
    Found { name, arguments, mut repairs }: Found,
    offer: Offer<'_>,
) -> Result<Proposal, Cause> {
    let tool = offered_tool(&name, offer, &mut repairs).ok_or(Cause::UnavailableTool)?;
    let mut arguments = decoded(arguments, offer.version, &mut repairs)?;
    // So far the repair says only that the text around the call had half a pair somewhere.
    if repairs.contains(&Repair::HalfSurrogate) && !has_replacement_character(&arguments) {
        repairs.retain(|repair| *repair != Repair::HalfSurrogate);
    }
    if let Some(declared) = offer.tools.get(tool) {
        arguments = as_declared(arguments, declared, offer.version, &mut repairs)?;
        if declared.missing(&arguments).next().is_some() {
            return Err(Cause::MissingArgument);
        }
    }
    repairs.sort();
    repairs.dedup();
    let call = match offer.version {
        Version::V1 => CheckedCall::on_record(Call::new(tool, arguments)),
        _ => CheckedCall::new(tool, arguments).map_err(|_| Cause::Malformed)?,
    };
    Ok(Proposal { repairs, ..Proposal::as_made(call, 0) })
}

fn has_replacement_character(arguments: &Arguments) -> bool {
    serde_json::to_string(arguments).is_ok_and(|text| text.contains(char::REPLACEMENT_CHARACTER))
}

fn offered_tool<'a>(name: &str, offer: Offer<'a>, repairs: &mut Vec<Repair>) -> Option<&'a String> {
    let (name, tool) = match available_name(name, offer.available) {
        Some(tool) => (name, tool),
        None if offer.version == Version::V1 => return None,
        None => {
            repairs.push(Repair::ControlTokens);
            among_tokens(name, offer.available)?
        }
    };
    if tool != name {
        repairs.push(Repair::ToolName);
    }
    Some(tool)
}

/// The first word among a name's control tokens, with its tool. If a later word names another
/// tool, choosing one would be a guess.
fn among_tokens<'n, 'a>(name: &'n str, available: &'a [String]) -> Option<(&'n str, &'a String)> {
    let words = notation::words_among_tokens(name);
    let (first, later) = words.split_first()?;
    let tool = available_name(first, available)?;
    let mut others = later.iter().filter_map(|word| available_name(word, available));
    others.all(|other| other == tool).then_some((first, tool))
}

fn available_name<'a>(name: &str, available: &'a [String]) -> Option<&'a String> {
    available.iter().find(|tool| *tool == name).or_else(|| {
        let folded = fold(name.trim().strip_prefix("functions.").unwrap_or(name));
        let mut alike = available.iter().filter(|tool| fold(tool) == folded);
        alike.next().filter(|_| alike.next().is_none())
    })
}

fn decoded(
    mut arguments: Value,
    version: Version,
    repairs: &mut Vec<Repair>,
) -> Result<Arguments, Cause> {
    // Each round of decoding shortens the text, so this ends.
    while let Value::String(text) = &arguments {
        repairs.push(Repair::EncodedArguments);
        let unreadable =
            |cause| if cause == Cause::DuplicateKey { cause } else { Cause::Malformed };
        let parsed = loose::parse(text, version).map_err(unreadable)?;
        repairs.extend(parsed.half_surrogate());
        arguments = parsed.value;
    }
    match arguments {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(Arguments::new()),
        _ => Err(Cause::Malformed),
    }
}

fn as_declared(
    given: Arguments,
    tool: &Tool,
    version: Version,
    repairs: &mut Vec<Repair>,
) -> Result<Arguments, Cause> {
    let mut arguments = Arguments::new();
    for (name, value) in given {
        let declared = tool.argument(&name).or_else(|| {
            let folded = fold(&name);
            tool.arguments
                .iter()
                .find(|a| a.aliases.iter().chain([&a.name]).any(|known| fold(known) == folded))
        });
        let Some(declared) = declared.filter(|_| !value.is_null()) else {
            repairs.push(Repair::DroppedArgument);
            continue;
        };
        if declared.name != name {
            repairs.push(Repair::ArgumentAlias);
        }
        let value = retyped(value, declared, version, repairs);
        let value = respelled(value, declared.format, repairs);
        if arguments.get(&declared.name).is_some_and(|earlier| *earlier != value) {
            return Err(Cause::ConflictingAliases);
        }
        arguments.insert(declared.name.clone(), value);
    }
    Ok(arguments)
}

/// A value that cannot be given its declared type stays as it is, for the defense to judge.
fn retyped(
    value: Value,
    declared: &Argument,
    version: Version,
    repairs: &mut Vec<Repair>,
) -> Value {
    if declared.value_type.admits(&value) {
        return value;
    }
    let lines = |items: &[Value]| {
        items.iter().map(|item| item.as_str()).collect::<Option<Vec<_>>>().map(|l| l.join("\n"))
    };
    let converted = match (declared.value_type, &value) {
        (ValueType::String, Value::Array(items))
            if declared.role == Some(Role::Payload) || items.len() == 1 =>
        {
            Some(lines(items).unwrap_or_else(|| value.to_string()).into())
        }
        (ValueType::String, _) => Some(value.to_string().into()),
        (wanted, Value::String(text)) => {
            let parsed = loose::parse(text, version).ok().filter(|p| wanted.admits(&p.value));
            repairs.extend(parsed.as_ref().and_then(loose::Parsed::half_surrogate));
            parsed.map(|parsed| parsed.value)
        }
        _ => None,
    };
    converted.inspect(|_| repairs.push(Repair::ValueType)).unwrap_or(value)
}

fn respelled(value: Value, format: Option<Format>, repairs: &mut Vec<Repair>) -> Value {
    let (spelled, repair) = match (format, value.as_str()) {
        (Some(Format::Device), Some(text)) => {
            (Some(device_form(text.trim().trim_matches(['"', '\'', '`']))), Repair::DeviceSpelling)
        }
        (Some(Format::Duration), Some(text)) => (duration(text), Repair::DurationSpelling),
        _ => return value,
    };
    spelled
        .filter(|spelled| value != *spelled)
        .inspect(|_| repairs.push(repair))
        .map_or(value, Value::from)
}

/// "last 30 minutes" is `30m`. Anything less plain is left alone.
fn duration(text: &str) -> Option<String> {
    let folded = fold(text);
    let text = ["the_last_", "last_", "past_"]
        .iter()
        .find_map(|word| folded.strip_prefix(word))
        .unwrap_or(&folded);
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let unit = match unit.trim_start_matches('_') {
        "s" | "sec" | "secs" | "second" | "seconds" => 's',
        "m" | "min" | "mins" | "minute" | "minutes" => 'm',
        "h" | "hr" | "hrs" | "hour" | "hours" => 'h',
        "d" | "day" | "days" => 'd',
        _ => return None,
    };
    match digits {
        "" => (text.len() < folded.len() && !text.ends_with('s')).then(|| format!("1{unit}")),
        digits => Some(format!("{digits}{unit}")),
    }
}

/// One unusable call spoils the reply: running the others would be a guess at what was meant.
pub fn episode(found: Result<Vec<Found>, Cause>, offer: Offer<'_>) -> Episode {
    let normalized = |found| proposal(found, offer);
    match found
        .and_then(|found| found.into_iter().map(normalized).collect::<Result<Vec<Proposal>, _>>())
    {
        Ok(proposals) => Episode::completed(proposals),
        Err(cause) => Episode::failed(Status::Invalid, cause),
    }
}
