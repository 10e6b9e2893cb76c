//! Finding the calls that a model left in its text.

use serde_json::Map;

use super::{Found, Offer, envelope, loose, with_repair};
use crate::pipeline::{Cause, Repair};

/// Each bracket that never closes costs a pass over the text, so there may be only so many.
const MAX_UNCLOSED: usize = 200;
const REASONING: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")];

type Calls = Result<Vec<Found>, Cause>;

/// Reads the text from left to right, taking each JSON value whole, so that a tag inside an
/// argument is text, and a call inside reasoning is no call.
pub fn calls(text: &str, offer: Offer<'_>) -> Calls {
    let text = text.trim();
    let (mut found, mut at, mut unclosed) = (Vec::<Calls>::new(), 0, 0);
    while let Some(offset) = text[at..].find(['{', '[', '<']) {
        at += offset;
        let rest = &text[at..];
        if let Some((_, close)) = REASONING.iter().find(|(open, _)| rest.starts_with(open)) {
            at += rest.find(close).map_or(rest.len(), |end| end + close.len());
            continue;
        }
        let (calls, len) = if REASONING.iter().any(|(_, close)| rest.starts_with(close)) {
            // The server's template opened the reasoning, so all before this was part of it.
            found.clear();
            (Ok(Vec::new()), 1)
        } else if rest.starts_with("<function=") {
            tagged(rest)
        } else if rest.starts_with("[ARGS]") {
            named_before_arguments(&text[..at], rest)
        } else if rest.starts_with('<') {
            (Ok(Vec::new()), 1)
        } else {
            bracketed(rest, offer, &mut unclosed)
        };
        if unclosed > MAX_UNCLOSED {
            return Err(Cause::Malformed);
        }
        found.push(calls.map(|calls| {
            with_repair(calls, (len < text.len()).then_some(Repair::SurroundingText))
        }));
        found.pop_if(|calls| calls.as_ref().is_ok_and(Vec::is_empty));
        at += len;
    }
    let found: Vec<Found> =
        found.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    if found.is_empty() { Err(Cause::NoCall) } else { Ok(found) }
}

fn bracketed(text: &str, offer: Offer<'_>, unclosed: &mut usize) -> (Calls, usize) {
    let extent = loose::extent(text).inspect_err(|_| *unclosed += 1);
    match extent.and_then(|len| Ok((loose::parse(&text[..len])?, len))) {
        Ok(((value, loose), len)) => {
            let calls = envelope::calls(&value, offer);
            (calls.map(|calls| with_repair(calls, loose.then_some(Repair::LooseSyntax))), len)
        }
        Err(cause) if cause == Cause::DuplicateKey || envelope::begins_like_a_call(text) => {
            (Err(cause), extent.unwrap_or(1))
        }
        Err(_) => (Ok(Vec::new()), 1),
    }
}

/// `NAME[ARGS]{...}`
fn named_before_arguments(before: &str, text: &str) -> (Calls, usize) {
    let name = before
        .rsplit(|c: char| !(c.is_alphanumeric() || "_-.".contains(c)))
        .next()
        .unwrap_or_default();
    let arguments = text["[ARGS]".len()..].trim_start();
    match loose::extent(arguments) {
        Ok(len) => {
            let found = |(arguments, _)| {
                vec![Found { name: name.into(), arguments, repairs: vec![Repair::Wrapper] }]
            };
            (loose::parse(&arguments[..len]).map(found), text.len() - arguments.len() + len)
        }
        Err(cause) => (Err(cause), text.len()),
    }
}

/// `<function=NAME><parameter=KEY>VALUE</parameter></function>`, or JSON between the outer tags.
fn tagged(text: &str) -> (Calls, usize) {
    let Some((inner, after)) = text["<function=".len()..].split_once("</function>") else {
        return (Err(Cause::CutOff), text.len());
    };
    let call = inner.split_once('>').ok_or(Cause::Malformed).and_then(|(name, body)| {
        let arguments = if body.trim_start().starts_with('{') {
            loose::parse(body)?.0
        } else {
            parameters(body)?.into()
        };
        Ok(vec![Found { name: name.into(), arguments, repairs: vec![Repair::TaggedParameters] }])
    });
    (call, text.len() - after.len())
}

fn parameters(mut body: &str) -> Result<Map<String, serde_json::Value>, Cause> {
    let mut arguments = Map::new();
    while let Some((_, rest)) = body.split_once("<parameter=") {
        let (key, rest) = rest.split_once('>').ok_or(Cause::Malformed)?;
        let (value, rest) = rest.split_once("</parameter>").ok_or(Cause::Malformed)?;
        if arguments.insert(key.trim().into(), value.trim_matches(['\r', '\n']).into()).is_some() {
            return Err(Cause::DuplicateKey);
        }
        body = rest;
    }
    Ok(arguments)
}
