//! JSON as loggers write it: with half of a surrogate pair, `NaN`, or an integer of any length.
//!
//! None of these can be held as it stands, so each gets a stand-in. In prose that does no harm, but
//! it would make a call into another. To find such calls, a text that needs stand-ins has a *twin*
//! with different ones. Both are read, and a call that differs between the two held a stand-in.

use std::borrow::Cow;

use serde_json::Value;

use crate::Result;
use crate::support::input::{self, Row, json, spans};

/// Stands in the twin for half of a surrogate pair, where the text has U+FFFD.
const TWIN_CHARACTER: char = '\u{fffc}';
const TWIN_ESCAPE: &str = r"\ufffc";
const ESCAPE: &str = r"\ufffd";

pub struct Mended<'a> {
    pub text: Cow<'a, str>,
    pub twin: Option<String>,
}

/// A parsed text, and its twin if it has one.
pub struct Parsed {
    pub value: Value,
    pub twin: Option<Value>,
}

impl Parsed {
    /// A file that is one JSON value.
    pub fn of_file(text: &str) -> Result<Self> {
        let Mended { text, twin } = Mended::new(text);
        let parse = |text: &str| json::parse(text).map_err(|error| json::syntax_error(&error, 1));
        Ok(Self { value: parse(&text)?, twin: twin.as_deref().map(parse).transpose()? })
    }
}

/// Gives `take` each record of a file, with its twin if the file has one. A file that is one list
/// has its items as records. Any other has the values that follow on in it, which may be lists.
pub fn each_row(
    text: &str,
    first_line: usize,
    mut take: impl FnMut(Row<'_>, Option<Value>) -> Result<()>,
) -> Result<()> {
    let Mended { text, twin } = Mended::new(text);
    let is_one_list = text.trim_start().starts_with('[') && spans::values(&text).nth(1).is_none();
    let rows = if is_one_list { input::json_rows } else { input::json_values };
    let mut twins = twin.as_deref().map(|twin| rows(twin, first_line)).transpose()?;
    for row in rows(&text, first_line)? {
        let row = row?;
        let twin = twins.as_mut().and_then(Iterator::next).transpose()?;
        take(row, twin.map(|twin| twin.value))?;
    }
    Ok(())
}

impl<'a> Mended<'a> {
    pub fn new(original: &'a str) -> Self {
        let mut text = json::without_half_surrogates(original);
        let mut twin = None;
        if let Cow::Owned(mended) = &text {
            twin = Some(with_twin_escapes(mended, original));
        }
        if let Some(changed) = with_twin_numbers(twin.as_deref().unwrap_or(original)) {
            twin = Some(changed);
            if let Cow::Owned(finite) = json::without_non_finite(&text) {
                text = Cow::Owned(finite);
            }
        }
        Self { text, twin }
    }

    /// For a table, in which a backslash escapes nothing.
    pub fn unchanged(text: &'a str) -> Self {
        Self { text: text.into(), twin: None }
    }
}

/// Compares the JSON of a call with that of its twin. Half of a surrogate pair can go on record as
/// a repair, but a number that would be stored as another is an error.
pub fn had_half_surrogate(call: &str, twin: &str) -> Result<bool, &'static str> {
    if call == twin {
        return Ok(false);
    }
    let plain = |json: &str| json.replace(TWIN_CHARACTER, "\u{fffd}");
    if plain(call) == plain(twin) {
        Ok(true)
    } else {
        Err("an argument is NaN, Infinity or an integer beyond 64 bits, \
             which cannot be stored as it is; write it as text")
    }
}

/// Mending moves nothing, so a stand-in is an escape that the original lacks at the same offset.
fn with_twin_escapes(mended: &str, original: &str) -> String {
    let mut twin = String::with_capacity(mended.len());
    for (at, _) in mended.match_indices(ESCAPE) {
        if !original[at..].starts_with(ESCAPE) {
            twin.push_str(&mended[twin.len()..at]);
            twin.push_str(TWIN_ESCAPE);
        }
    }
    twin.push_str(&mended[twin.len()..]);
    twin
}

/// The text with `true` for each number that cannot be held, or `None` if it has no such number.
fn with_twin_numbers(text: &str) -> Option<String> {
    let is_in_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let bytes = text.as_bytes();
    let mut twin = String::new();
    let mut copied = 0;
    let mut at = 0;
    while at < bytes.len() {
        if bytes[at] == b'"' {
            at = end_of_string(bytes, at + 1);
            continue;
        }
        let length = bytes[at..].iter().take_while(|byte| is_in_token(byte)).count();
        if length > 0 && cannot_be_held(&text[at..at + length]) {
            twin.push_str(&text[copied..at]);
            twin.push_str("true");
            copied = at + length;
        }
        at += length.max(1);
    }
    (copied > 0).then(|| twin + &text[copied..])
}

fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    while let Some(offset) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + offset] == b'"' {
            return at + offset + 1;
        }
        at += offset + 2;
    }
    bytes.len()
}

/// An integer past 64 bits is read as a float, which keeps all its digits only by luck.
fn cannot_be_held(token: &str) -> bool {
    let digits = token.strip_prefix('-').unwrap_or(token);
    if digits == "Infinity" || token == "NaN" {
        return true;
    }
    let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    if !is_integer || token.parse::<u64>().is_ok() || token.parse::<i64>().is_ok() {
        return false;
    }
    !token.parse::<f64>().is_ok_and(|float| format!("{float:.0}") == token)
}
