//! A text that the model has read, and the forms in which it is searched.

use super::escapes;
use crate::policy::Version;
use crate::support::input::json;

/// JSON within JSON is two layers. Each costs a copy of the text, so there is an end to them.
const MOST_LAYERS_OF_ESCAPES: usize = 8;

/// A text that the model had read by message number `before`.
#[derive(Clone, Debug)]
pub struct Passage {
    pub before: u32,
    /// Whether the operator wrote it.
    pub trusted: bool,
    /// `None` if it has been erased, or was never recorded.
    pub text: Option<String>,
}

impl Passage {
    pub fn new(before: u32, trusted: bool, text: Option<String>) -> Self {
        Self { before, trusted, text }
    }

    /// Texts that the agent has read, as a request for a decision lists them.
    pub fn untrusted(before: u32, texts: &[String]) -> Vec<Self> {
        texts.iter().map(|text| Self::new(before, false, Some(text.clone()))).collect()
    }

    /// The text folded for comparison, and again after each layer of escapes is undone.
    pub(super) fn readings(&self) -> Vec<String> {
        let Some(text) = &self.text else { return Vec::new() };
        // In the operator's prose a backslash is no escape: `CORP\fred` must not vouch for `red`.
        let has_escapes = !self.trusted || json::parse_container(text).is_some();
        let first = has_escapes.then(|| escapes::unescaped(text)).flatten();
        let layers = std::iter::successors(first, |layer| escapes::unescaped(layer));
        let layers = layers.take(MOST_LAYERS_OF_ESCAPES).map(|layer| fold(&layer));
        std::iter::once(fold(text)).chain(layers).collect()
    }
}

/// A folded value, and the passages in which it is looked for.
#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub value: &'a str,
    pub trusted: bool,
    /// Only what the model had read by this message counts.
    pub message: u32,
    pub version: Version,
}

impl Search<'_> {
    pub fn covers(&self, passage: &Passage) -> bool {
        passage.trusted == self.trusted && passage.before <= self.message
    }

    pub fn is_in(&self, readings: &[String]) -> bool {
        // Version 1 searched the text only as it stands.
        let searched = if self.version == Version::V1 { 1 } else { readings.len() };
        let mut readings = readings.iter().take(searched);
        readings.any(|reading| super::words::occurs_in(reading, self.value, self.version))
    }
}

/// In lower case, with one space for any white space.
pub(super) fn fold(text: &str) -> String {
    let lower = text.to_lowercase();
    let mut folded = String::with_capacity(lower.len());
    for word in lower.split_whitespace() {
        if !folded.is_empty() {
            folded.push(' ');
        }
        folded.push_str(word);
    }
    folded
}
