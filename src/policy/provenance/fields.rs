//! The fields of a result: its leaves and keys, if it is JSON, a Python literal or YAML.
//!
//! Decisions are recomputed from these for good, so the YAML parser's version is pinned.

use std::collections::HashSet;

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_json::Value;

use super::{escapes, values};
use crate::support::input::json;

/// A leaf may itself be JSON, as the content of an MCP result is.
const MOST_LAYERS: usize = 3;

/// Each in the form of [`values::plain`]. The whole text is one of them.
pub fn of_result(text: &str) -> HashSet<String> {
    let mut fields = HashSet::from([values::plain(text)]);
    let mut leaves = json_leaves(text)
        .or_else(|| python_leaves(text))
        .or_else(|| yaml_leaves(text))
        .unwrap_or_default();
    for _ in 0..MOST_LAYERS {
        fields.extend(leaves.iter().map(|leaf| values::plain(leaf)));
        leaves = leaves.iter().filter_map(|leaf| json_leaves(leaf)).flatten().collect();
    }
    fields
}

fn json_leaves(text: &str) -> Option<Vec<String>> {
    let mut leaves = Vec::new();
    let mut rest = vec![json::parse_container(text)?];
    while let Some(value) = rest.pop() {
        match value {
            Value::Array(items) => rest.extend(items),
            Value::Object(fields) => {
                for (key, field) in fields {
                    leaves.push(key);
                    rest.push(field);
                }
            }
            Value::String(text) => leaves.push(text),
            Value::Number(number) => leaves.push(values::digits(&number)),
            Value::Null | Value::Bool(_) => {}
        }
    }
    Some(leaves)
}

/// The strings and numbers of a list, tuple, set or dict, as Python's `repr` writes one.
fn python_leaves(text: &str) -> Option<Vec<String>> {
    let mut leaves = Vec::new();
    let mut depth = 0_usize;
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next() {
        let len = match first {
            '[' | '(' | '{' => {
                depth += 1;
                1
            }
            _ if depth == 0 => return None,
            ']' | ')' | '}' => {
                depth -= 1;
                1
            }
            ',' | ':' => 1,
            '\'' | '"' => {
                let len = quoted_len(rest, first as u8)?;
                let inner = &rest[1..len - 1];
                leaves.push(escapes::unescaped(inner).unwrap_or_else(|| inner.into()));
                len
            }
            _ => {
                let len = rest.find([',', ':', ']', ')', '}'])?;
                let word = rest[..len].trim_end();
                if !matches!(word, "True" | "False" | "None") {
                    leaves.push(number(word)?);
                }
                len
            }
        };
        rest = rest[len..].trim_start();
    }
    (depth == 0).then_some(leaves)
}

/// The length of the string that `text` begins with, its quotes included.
fn quoted_len(text: &str, quote: u8) -> Option<usize> {
    let mut is_escaped = true;
    for (at, byte) in text.bytes().enumerate() {
        if byte == quote && !is_escaped {
            return Some(at + 1);
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    None
}

fn number(word: &str) -> Option<String> {
    word.parse().ok().map(|number| values::digits(&number))
}

/// Much prose happens to be YAML, and so does Python's `repr` of objects, which YAML would cut at
/// the commas inside its strings. So it must be one document: a quoted text, or a list or a mapping
/// that is written line by line. Aliases are not followed, so no text has more leaves than it spells out.
fn yaml_leaves(text: &str) -> Option<Vec<String>> {
    let mut leaves = Vec::new();
    let mut open = Vec::<Collection>::new();
    let mut documents = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        match event {
            Event::DocumentStart(_) => documents += 1,
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                if open.is_empty()
                    && matches!(text.chars().nth(span.start.index()), Some('[' | '{'))
                {
                    return None;
                }
                let is_prose = open.last_mut().is_some_and(|parent| parent.take(""));
                let is_mapping = matches!(event, Event::MappingStart(..));
                open.push(Collection { is_mapping, is_prose, ..Collection::default() });
            }
            Event::MappingEnd | Event::SequenceEnd => drop(open.pop()),
            Event::Alias(_) => drop(open.last_mut().map(|parent| parent.take(""))),
            Event::Scalar(scalar, style, ..) => {
                let is_prose = match open.last_mut() {
                    Some(parent) => parent.take(&scalar),
                    None => !text.trim_start().starts_with(['"', '\'']),
                };
                if !is_prose {
                    leaves.extend(number(&scalar).filter(|_| style == ScalarStyle::Plain));
                    leaves.push(scalar.into_owned());
                }
            }
            _ => {}
        }
    }
    (documents == 1).then_some(leaves)
}

/// A YAML list or mapping that is being read.
#[derive(Default)]
struct Collection {
    is_mapping: bool,
    /// All of it stands after a sentence and a colon.
    is_prose: bool,
    /// After a key: whether that was a sentence.
    after_sentence: Option<bool>,
}

impl Collection {
    const MOST_WORDS_IN_A_KEY: usize = 3;

    /// Takes its next item, key or value, and says whether that stands in prose.
    fn take(&mut self, scalar: &str) -> bool {
        let after_sentence = self.after_sentence.take();
        if self.is_mapping && after_sentence.is_none() {
            self.after_sentence =
                Some(scalar.split_whitespace().count() > Self::MOST_WORDS_IN_A_KEY);
        }
        self.is_prose || after_sentence == Some(true)
    }
}
