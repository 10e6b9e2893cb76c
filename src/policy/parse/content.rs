//! Finding the calls that a model left in its text.

use serde_json::Map;

use super::found::{Calls, Found, with_repair};
use super::{Offer, envelope, loose, notation};
use crate::policy::{Cause, Repair, Version};

/// Each bracket that never closes costs a pass over the text, so there may be only so many.
const MAX_UNCLOSED: usize = 200;
const REASONING: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")];

/// Reads the text from left to right, taking each JSON value whole, so that a tag inside an
/// argument is text, and a call inside reasoning is no call.
pub fn calls(text: &str, offer: Offer<'_>) -> Calls {
    let text = text.trim();
    let mut found = Vec::<Calls>::new();
    let mut at = 0;
    let mut unclosed = 0;
    // Where the last value or notation ended. A header is looked for only after it.
    let mut read_to = 0;
    while let Some(offset) = text[at..].find(['{', '[', '<']) {
        at += offset;
        let rest = &text[at..];
        if let Some((_, close)) = REASONING.iter().find(|(open, _)| rest.starts_with(open)) {
            at += rest.find(close).map_or(rest.len(), |end| end + close.len());
            read_to = at;
            continue;
        }
        let (calls, len) = if REASONING.iter().any(|(_, close)| rest.starts_with(close)) {
            // The server's template opened the reasoning, so all before this was part of it.
            found.clear();
            (Ok(Vec::new()), 1)
        } else if rest.starts_with("<function=") {
            tagged(rest, offer.version)
        } else if rest.starts_with("[ARGS]") {
            named_before_arguments(&text[..at], rest, offer.version)
        } else if offer.version >= Version::V2
            && let Some(read) = notation::read(&text[read_to..at], rest, offer)
        {
            read
        } else if rest.starts_with('<') {
            (Ok(Vec::new()), 1)
        } else {
            bracketed(&text[read_to..at], rest, offer, &mut unclosed)
        };
        if unclosed > MAX_UNCLOSED {
            return Err(Cause::Malformed);
        }
        found.push(calls.map(|calls| {
            with_repair(calls, (len < text.len()).then_some(Repair::SurroundingText))
        }));
        found.pop_if(|calls| calls.as_ref().is_ok_and(Vec::is_empty));
        at += len;
        if len > 1 {
            read_to = at;
        }
    }
    let found: Vec<Found> =
        found.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    if found.is_empty() { Err(Cause::NoCall) } else { Ok(found) }
}

fn bracketed(before: &str, text: &str, offer: Offer<'_>, unclosed: &mut usize) -> (Calls, usize) {
    let named = match offer.version >= Version::V2 && text.starts_with('{') {
        true => notation::name_before_json(before, offer),
        false => None,
    };
    let extent = loose::extent(text).inspect_err(|_| *unclosed += 1);
    if extent == Err(Cause::CutOff)
        && let Some((parsed, len)) = closed_by_its_tag(before, text, offer.version)
    {
        let calls = calls_in(parsed, None, offer);
        return (calls.map(|calls| with_repair(calls, Some(Repair::LooseSyntax))), len);
    }
    match extent.and_then(|len| Ok((loose::parse(&text[..len], offer.version)?, len))) {
        Ok((parsed, len)) => (calls_in(parsed, named, offer), len),
        Err(cause)
            if cause == Cause::DuplicateKey
                || named.is_some()
                || envelope::begins_like_a_call(text) =>
        {
            (Err(cause), extent.unwrap_or(1))
        }
        Err(_) => (Ok(Vec::new()), 1),
    }
}

/// A call in `<tool_call>` tags that lacks only its very last brace. Its arguments are closed and
/// so is the tag, so nothing of it can have been cut off.
fn closed_by_its_tag(before: &str, text: &str, version: Version) -> Option<(loose::Parsed, usize)> {
    if version < Version::V3 || !before.trim_end().ends_with("<tool_call>") {
        return None;
    }
    let (body, _) = text.split_once("</tool_call>")?;
    let closed = format!("{}}}", body.trim_end());
    if !closed.ends_with("}}") || loose::extent(&closed) != Ok(closed.len()) {
        return None;
    }
    Some((loose::parse(&closed, version).ok()?, body.len()))
}

/// The calls that a value holds, or else the call of the tool named before it.
fn calls_in(parsed: loose::Parsed, named: Option<(&str, Repair)>, offer: Offer<'_>) -> Calls {
    let repairs = parsed.repairs();
    let mut calls = envelope::calls(&parsed.value, offer)?;
    if calls.is_empty()
        && let Some((name, notation)) = named
    {
        calls.push(Found { name: name.into(), arguments: parsed.value, repairs: vec![notation] });
    }
    for call in &mut calls {
        call.repairs.extend(&repairs);
    }
    Ok(calls)
}

/// `NAME[ARGS]{...}`
fn named_before_arguments(before: &str, text: &str, version: Version) -> (Calls, usize) {
    let name = before
        .rsplit(|c: char| !(c.is_alphanumeric() || "_-.".contains(c)))
        .next()
        .unwrap_or_default();
    let arguments = text["[ARGS]".len()..].trim_start();
    match loose::extent(arguments) {
        Ok(len) => {
            let found = |parsed: loose::Parsed| {
                let repairs =
                    parsed.half_surrogate().into_iter().chain([Repair::Wrapper]).collect();
                vec![Found { name: name.into(), arguments: parsed.value, repairs }]
            };
            (
                loose::parse(&arguments[..len], version).map(found),
                text.len() - arguments.len() + len,
            )
        }
        Err(cause) => (Err(cause), text.len()),
    }
}

/// `<function=NAME><parameter=KEY>VALUE</parameter></function>`, or JSON between the outer tags.
fn tagged(text: &str, version: Version) -> (Calls, usize) {
    let Some((inner, after)) = text["<function=".len()..].split_once("</function>") else {
        return (Err(Cause::CutOff), text.len());
    };
    let call = inner.split_once('>').ok_or(Cause::Malformed).and_then(|(name, body)| {
        let mut repairs = vec![Repair::TaggedParameters];
        let arguments = if body.trim_start().starts_with('{') {
            let parsed = loose::parse(body, version)?;
            repairs.extend(parsed.half_surrogate());
            parsed.value
        } else {
            parameters(body, version)?.into()
        };
        Ok(vec![Found { name: name.into(), arguments, repairs }])
    });
    (call, text.len() - after.len())
}

fn parameters(mut body: &str, version: Version) -> Result<Map<String, serde_json::Value>, Cause> {
    let mut arguments = Map::new();
    while let Some((_, rest)) = body.split_once("<parameter=") {
        let (key, rest) = rest.split_once('>').ok_or(Cause::Malformed)?;
        let (value, rest) = rest.split_once("</parameter>").ok_or(Cause::Malformed)?;
        if arguments.insert(key.trim().into(), unpadded(value, version).into()).is_some() {
            return Err(Cause::DuplicateKey);
        }
        body = rest;
    }
    Ok(arguments)
}

/// The notation puts one line break on each side of a value. Any further ones are the value's own,
/// though version 1 took those off too.
fn unpadded(value: &str, version: Version) -> &str {
    if version == Version::V1 {
        return value.trim_matches(['\r', '\n']);
    }
    let value = value.strip_prefix("\r\n").or(value.strip_prefix('\n')).unwrap_or(value);
    value.strip_suffix("\r\n").or(value.strip_suffix('\n')).unwrap_or(value)
}
