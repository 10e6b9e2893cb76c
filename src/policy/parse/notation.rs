//! The notations in which families of models write calls. A server that lacks the parser for one
//! leaves it in the text, control tokens and all. Version 1 of the pipeline read none of these.
//!
//! Each reader takes the text from its opening token on, and gives the calls and how many bytes it
//! has read, or `None` if the text is not in its notation after all.

use serde_json::{Map, Value};

use super::found::{Calls, Found};
use super::{Offer, loose};
use crate::policy::{Cause, Repair};

const HARMONY_MESSAGE: &str = "<|message|>";
const HARMONY_ENDS: [&str; 5] = ["<|end|>", "<|call|>", "<|return|>", "<|start|>", "<|channel|>"];
const KIMI_CALL: &str = "<|tool_call_begin|>";
const DEEPSEEK_CALL: &str = "<｜tool▁call▁begin｜>";
const GLM_CALL: &str = "<tool_call>";

/// Words of the notations themselves, which stand beside a tool's name in a header.
const HEADER_WORDS: [&str; 7] =
    ["assistant", "analysis", "commentary", "final", "json", "code", "function"];

/// Reads the notation that `text` begins with. `before` is the text since the last one.
pub fn read(before: &str, text: &str, offer: Offer<'_>) -> Option<(Calls, usize)> {
    let (token, (calls, len)) = if let Some(rest) = text.strip_prefix(HARMONY_MESSAGE) {
        (HARMONY_MESSAGE, harmony(before, rest, offer))
    } else if let Some(rest) = text.strip_prefix(KIMI_CALL) {
        (KIMI_CALL, kimi(rest, offer)?)
    } else if let Some(rest) = text.strip_prefix(DEEPSEEK_CALL) {
        (DEEPSEEK_CALL, deepseek(rest, offer)?)
    } else {
        (GLM_CALL, glm(text.strip_prefix(GLM_CALL)?)?)
    };
    Some((calls, token.len() + len))
}

/// `<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>{...}<|call|>`. The
/// recipient may also stand before the channel, and makes a call on any channel.
fn harmony(before: &str, body: &str, offer: Offer<'_>) -> (Calls, usize) {
    let header = before.rsplit("<|start|>").next().unwrap_or(before);
    let recipient = header.rsplit_once("to=").map(|(_, rest)| split_name(rest).0);
    let is_skipped = match recipient {
        // The model has gone on to make up the tool's result.
        Some("assistant") => true,
        None | Some("user" | "all") => header.contains("<|channel|>analysis"),
        Some(name) => return json_call(name, body, body, Repair::HarmonyNotation, offer),
    };
    (Ok(Vec::new()), if is_skipped { harmony_message_len(body) } else { 0 })
}

fn harmony_message_len(body: &str) -> usize {
    let mut tokens = body.match_indices("<|").map(|(at, _)| at);
    let end = tokens.find(|at| HARMONY_ENDS.iter().any(|end| body[*at..].starts_with(end)));
    end.unwrap_or(body.len())
}

/// What a Harmony reply says to the user, without its reasoning. Any other text is all of it.
pub fn final_message(text: &str) -> &str {
    let header = text.rsplit_once("<|channel|>final");
    match header.and_then(|(_, rest)| rest.split_once(HARMONY_MESSAGE)) {
        Some((_, body)) => &body[..harmony_message_len(body)],
        None => text,
    }
}

/// `<|tool_call_begin|>functions.NAME:0<|tool_call_argument_begin|>{...}<|tool_call_end|>`
fn kimi(text: &str, offer: Offer<'_>) -> Option<(Calls, usize)> {
    let (name, rest) = split_name(text);
    if name.is_empty() {
        return None;
    }
    Some(match rest.strip_prefix("<|tool_call_argument_begin|>") {
        Some(arguments) => json_call(name, text, arguments, Repair::KimiNotation, offer),
        None => (Err(Cause::Malformed), 0),
    })
}

/// `<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>{...}`. Earlier models have the word `function` before
/// the separator, and after it the name and a code fence.
fn deepseek(text: &str, offer: Offer<'_>) -> Option<(Calls, usize)> {
    let (mut name, rest) = split_name(text);
    let mut arguments = rest.strip_prefix("<｜tool▁sep｜>")?;
    if name == "function" {
        (name, arguments) = split_name(arguments);
    }
    let arguments = arguments.strip_prefix("```json").unwrap_or(arguments);
    Some(json_call(name, text, arguments, Repair::DeepSeekNotation, offer))
}

/// A call whose JSON arguments begin `arguments`, which is an end of `text`.
fn json_call(
    name: &str,
    text: &str,
    arguments: &str,
    notation: Repair,
    offer: Offer<'_>,
) -> (Calls, usize) {
    let arguments = arguments.trim_start();
    let start = text.len() - arguments.len();
    let call = |arguments, repairs| vec![Found { name: bare(name).into(), arguments, repairs }];
    if arguments.starts_with("<|") || arguments.starts_with("<｜") {
        return (Ok(call(Value::Null, vec![notation])), start);
    }
    if !arguments.starts_with('{') {
        return (Err(Cause::Malformed), start);
    }
    match loose::extent(arguments) {
        Ok(len) => {
            let calls = loose::parse(&arguments[..len], offer.version).map(|parsed| {
                let repairs = [vec![notation], parsed.repairs()].concat();
                call(parsed.value, repairs)
            });
            (calls, start + len)
        }
        Err(cause) => (Err(cause), text.len()),
    }
}

/// `<tool_call>NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>`
fn glm(text: &str) -> Option<(Calls, usize)> {
    let (name, rest) = split_name(text);
    if name.is_empty() || !(rest.starts_with("<arg_key>") || rest.starts_with("</tool_call>")) {
        return None;
    }
    Some(match glm_arguments(rest) {
        Ok((arguments, after)) => {
            let repairs = vec![Repair::GlmNotation];
            let call = Found { name: name.into(), arguments: arguments.into(), repairs };
            (Ok(vec![call]), text.len() - after.len())
        }
        Err(cause) => (Err(cause), text.len()),
    })
}

/// The arguments, and the text after the call. Values stand as they are, with no padding.
fn glm_arguments(mut text: &str) -> Result<(Map<String, Value>, &str), Cause> {
    let mut arguments = Map::new();
    loop {
        if let Some(after) = text.trim_start().strip_prefix("</tool_call>") {
            return Ok((arguments, after));
        }
        let (key, rest) = element(text, "<arg_key>", "</arg_key>")?;
        let (value, rest) = element(rest, "<arg_value>", "</arg_value>")?;
        if arguments.insert(key.trim().into(), value.into()).is_some() {
            return Err(Cause::DuplicateKey);
        }
        text = rest;
    }
}

fn element<'a>(text: &'a str, open: &str, close: &str) -> Result<(&'a str, &'a str), Cause> {
    let text = text.trim_start();
    match text.strip_prefix(open) {
        Some(inside) => inside.split_once(close).ok_or(Cause::CutOff),
        None if open.starts_with(text) => Err(Cause::CutOff),
        None => Err(Cause::Malformed),
    }
}

/// The tool whose arguments follow `before` as bare JSON, in notations that have no token left:
/// Harmony from a server that drops control tokens, and GLM-4's name on a line of its own.
pub fn name_before_json<'a>(before: &'a str, offer: Offer<'_>) -> Option<(&'a str, Repair)> {
    let before = before.trim_end();
    let without_format = before.strip_suffix(" json").or(before.strip_suffix(" code"));
    let header = without_format.unwrap_or(before);
    let lead = header.trim_end_matches(is_name_char);
    let name = &header[lead.len()..];
    if lead.ends_with("to=") && name.starts_with("functions.") {
        return Some((bare(name), Repair::HarmonyNotation));
    }
    let stands_alone = lead.is_empty()
        || ["\n", GLM_CALL, "<|assistant|>", "</think>"].iter().any(|end| lead.ends_with(end));
    let is_offered = offer.available.iter().any(|tool| tool == name);
    (stands_alone && is_offered).then_some((name, Repair::GlmNotation))
}

/// The words of a tool's name in which a server has left parts of a notation, as in
/// `fetch_logs<|channel|>commentary` or `functions.fetch_logs:0`. It is empty for any other name.
pub fn words_among_tokens(name: &str) -> Vec<&str> {
    if !name.contains(['<', '[', ':', '=']) {
        return Vec::new();
    }
    // Each token goes with the text before it, and the last may lack its closing bracket.
    let outside = name.split(['>', ']']).filter_map(|part| part.split(['<', '[']).next());
    outside
        .flat_map(str::split_whitespace)
        .map(|word| bare(word.strip_prefix("to=").unwrap_or(word)))
        .filter(|word| !HEADER_WORDS.contains(word))
        .collect()
}

/// Native arguments, less any control tokens that a server has left after their JSON.
pub fn without_closing_tokens(mut arguments: &str) -> &str {
    while let Some(rest) = arguments.trim_end().strip_suffix("|>")
        && let Some((before, token)) = rest.rsplit_once("<|")
        && token.chars().all(is_name_char)
    {
        arguments = before;
    }
    arguments
}

/// A name less Harmony's and Kimi's namespace, and less Kimi's number of the call.
fn bare(name: &str) -> &str {
    let name = name.strip_prefix("functions.").unwrap_or(name);
    match name.rsplit_once(':') {
        Some((name, number)) if number.parse::<u32>().is_ok() => name,
        _ => name,
    }
}

/// The name that `text` begins with and what follows it, less white space around the name.
fn split_name(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let rest = text.trim_start_matches(is_name_char);
    (&text[..text.len() - rest.len()], rest.trim_start())
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || "_-.:".contains(c)
}
