//! JSON as models write it: single quotes, Python's constants, trailing commas, raw line breaks.

use std::borrow::Cow;

use serde_json::Value;

use crate::policy::{Cause, Repair, Version};
use crate::support::input::json;

const MAX_DEPTH: usize = 64;

/// The length of the bracketed value at the start of `text`.
pub fn extent(text: &str) -> Result<usize, Cause> {
    let mut depth = 0;
    let mut quote = None;
    let mut escaped = false;
    let mut previous = b' ';
    for (at, byte) in text.bytes().enumerate() {
        match (quote, byte) {
            (Some(_), _) if escaped => escaped = false,
            (Some(_), b'\\') => escaped = true,
            (Some(open), _) if byte == open => quote = None,
            (Some(_), _) => {}
            // Elsewhere a quote is an apostrophe, or an inch.
            (None, b'"' | b'\'') if b"{[,:".contains(&previous) => quote = Some(byte),
            (None, b'{' | b'[') if depth == MAX_DEPTH => return Err(Cause::Malformed),
            (None, b'{' | b'[') => depth += 1,
            (None, b'}' | b']') if depth <= 1 => return Ok(at + 1),
            (None, b'}' | b']') => depth -= 1,
            (None, _) => {}
        }
        if !byte.is_ascii_whitespace() {
            previous = byte;
        }
    }
    Err(Cause::CutOff)
}

/// A value, and what it took to read it.
pub struct Parsed {
    pub value: Value,
    is_loose: bool,
    had_half_surrogate: bool,
}

impl Parsed {
    pub fn repairs(&self) -> Vec<Repair> {
        let loose = self.is_loose.then_some(Repair::LooseSyntax);
        loose.into_iter().chain(self.half_surrogate()).collect()
    }

    /// The one repair that must be listed even where another stands for the loose syntax.
    pub fn half_surrogate(&self) -> Option<Repair> {
        self.had_half_surrogate.then_some(Repair::HalfSurrogate)
    }
}

pub fn parse(text: &str, version: Version) -> Result<Parsed, Cause> {
    let cause = |error: serde_json::Error| match () {
        () if json::is_duplicate_key(&error) => Cause::DuplicateKey,
        () if error.is_eof() => Cause::CutOff,
        () => Cause::Malformed,
    };
    let text = match version {
        Version::V1 => Cow::Borrowed(text),
        _ => json::without_half_surrogates(text),
    };
    let (value, is_loose) = match json::parse(&text).map_err(cause) {
        Ok(value) => (value, false),
        Err(Cause::Malformed) => (json::parse(&tightened(&text)).map_err(cause)?, true),
        Err(cause) => return Err(cause),
    };
    Ok(Parsed { value, is_loose, had_half_surrogate: matches!(text, Cow::Owned(_)) })
}

fn tightened(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let constants = [("True", "true"), ("False", "false"), ("None", "null")];
        if let Some((python, json)) = constants.iter().find(|(python, _)| rest.starts_with(python))
        {
            out.push_str(json);
            rest = &rest[python.len()..];
            continue;
        }
        rest = &rest[next.len_utf8()..];
        match next {
            '"' | '\'' => rest = requote(rest, next, &mut out),
            ',' if rest.trim_start().starts_with(['}', ']']) => {}
            other => out.push(other),
        }
    }
    out
}

/// Copies a string that `quote` opened, as JSON, and gives what follows it.
fn requote<'a>(text: &'a str, quote: char, out: &mut String) -> &'a str {
    out.push('"');
    let mut chars = text.chars();
    while let Some(next) = chars.next() {
        match next {
            _ if next == quote => {
                out.push('"');
                break;
            }
            '\\' => match chars.next() {
                Some('\'') => out.push('\''),
                escaped => out.extend(['\\'].into_iter().chain(escaped)),
            },
            '"' | '\0'..' ' => out.push_str(&format!("\\u{:04x}", next as u32)),
            other => out.push(other),
        }
    }
    chars.as_str()
}
