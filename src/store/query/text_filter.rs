//! Choosing texts to erase or withhold.

use std::borrow::Cow;

use crate::ledger::Entry;
use crate::store::{Body, DocumentKind, Event, Time};

/// JSON inside JSON inside JSON is the deepest that a reply holds.
const ESCAPE_DEPTH: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct TextFilter {
    /// Texts that hold one of these, raw or JSON-escaped.
    pub strings: Vec<String>,
    /// Texts recorded before this time, but for the operator's own rules and reasons.
    pub before: Option<Time>,
}

impl TextFilter {
    pub fn is_empty(&self) -> bool {
        self.strings.is_empty() && self.before.is_none()
    }

    /// Whether the event's age alone takes every text of it.
    pub fn takes_all(&self, event: &Event) -> bool {
        let is_configuration = match &event.body {
            Body::Document(document) | Body::DocumentChanges { document, .. } => {
                !matches!(document.kind, DocumentKind::Scenario | DocumentKind::Approvals)
            }
            Body::Redaction { .. } => true,
            _ => false,
        };
        !is_configuration && self.before.is_some_and(|before| event.time < before)
    }

    pub fn matches(&self, event: &Event, text: &str) -> bool {
        self.takes_all(event) || self.is_in(text)
    }

    pub fn is_in(&self, text: &str) -> bool {
        let holds = |text: &str| self.strings.iter().any(|string| text.contains(string));
        !self.strings.is_empty() && readings(text).any(|text| holds(&text))
    }

    /// Whether a string is in the chained part of an event, such as a name, which cannot be erased.
    pub fn is_in_body(&self, entry: &Entry) -> bool {
        self.strings
            .iter()
            .any(|string| memchr::memmem::find(entry.body(), string.as_bytes()).is_some())
    }
}

/// The text as it is, and then with one layer of JSON's escapes after another undone.
pub fn readings(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let layers = std::iter::successors(Some(text.into()), |text: &Cow<'_, str>| {
        unescaped(text).map(Cow::Owned)
    });
    layers.take(1 + ESCAPE_DEPTH)
}

/// The text with one layer of JSON's escapes undone, if it has any.
fn unescaped(text: &str) -> Option<String> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((plain, after)) = rest.split_once('\\') {
        out.push_str(plain);
        let unit =
            |at: usize| u16::from_str_radix(after.get(at..at + 5)?.strip_prefix('u')?, 16).ok();
        let (decoded, len) = match (after.as_bytes().first(), unit(0)) {
            (_, Some(first)) => match char::decode_utf16([first].into_iter().chain(unit(6))).next()
            {
                Some(Ok(c)) => (c, 6 * c.len_utf16() - 1),
                _ => ('\\', 0),
            },
            (Some(byte), _) => b"nrtbf\"\\/'"
                .iter()
                .position(|known| known == byte)
                .map_or(('\\', 0), |i| (b"\n\r\t\x08\x0c\"\\/'"[i].into(), 1)),
            (None, _) => ('\\', 0),
        };
        out.push(decoded);
        rest = &after[len..];
    }
    (out.len() + rest.len() < text.len()).then(|| out + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_is_found_under_any_layers_of_escapes() {
        let secret = "p\"a/s\\s<é😀\n";
        let filter = TextFilter { strings: vec![secret.into()], before: None };
        let escape = |text: &str| serde_json::to_string(text).unwrap();
        let ascii = r#"p\"a\/s\\s\u003c\u00E9\ud83d\ude00\n"#;
        for text in [
            secret.into(),
            escape(secret),
            escape(&escape(&escape(secret))),
            ascii.into(),
            escape(ascii),
        ] {
            assert!(filter.is_in(&text), "{text}");
        }
        assert!(!filter.is_in(r#"p\"a\/s\\s\ud83d \u12 \"#));
    }
}
