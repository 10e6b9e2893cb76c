//! JSON with no room for two readings: a key that occurs twice is an error.
//!
//! Nothing that may hold a call is read as a plain [`Value`]. serde_json takes an object with the
//! key `$serde_json::private::RawValue` for the JSON in that key's text, so the value would not be
//! the one that was sent. [`Strict`] reads every key as it stands.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const DUPLICATE_KEY: &str = "duplicate key";

/// A JSON value whose objects had no key twice.
#[derive(Clone, Debug, Default)]
pub struct Strict(pub Value);

pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).map(|Strict(value)| value)
}

/// For `#[serde(deserialize_with)]`, on a field that holds a call's arguments.
pub fn strict_object<'de, D: Deserializer<'de>>(from: D) -> Result<Map<String, Value>, D::Error> {
    match Strict::deserialize(from)? {
        Strict(Value::Object(object)) => Ok(object),
        _ => Err(de::Error::custom("expected the arguments as a JSON object")),
    }
}

/// The list or object that a text holds as JSON, as the most lenient reader would have it.
pub fn parse_container(text: &str) -> Option<Value> {
    if !text.trim_start().starts_with(['[', '{']) {
        return None;
    }
    let text = without_non_finite(text);
    let text = without_half_surrogates(&text);
    // Only a plain `Value` takes a key twice, as Python does.
    parse(&text).or_else(|_| text.parse()).ok()
}

pub fn is_duplicate_key(error: &serde_json::Error) -> bool {
    error.to_string().starts_with(DUPLICATE_KEY)
}

pub fn is_too_deep(error: &serde_json::Error) -> bool {
    error.to_string().starts_with("recursion limit exceeded")
}

/// Text as it is, null as none, and any other value as JSON.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// The RFC 8785 form, for JSON that is hashed as an identity.
pub fn canonical(value: &Value) -> String {
    serde_json_canonicalizer::to_string(value).expect("a JSON value has no NaN and only text keys")
}

/// The parser's complaint, at its place in a file whose line `first_line` the parsed text began on.
pub fn syntax_error(error: &serde_json::Error, first_line: usize) -> crate::Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let line = first_line + error.line().saturating_sub(1);
    crate::Error::input(format!("line {line}, column {}: {cause}", error.column()))
}

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StrictVisitor).map(Self)
    }
}

struct StrictVisitor;

macro_rules! visit_scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(Strict(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if object.contains_key(&key) {
                return Err(de::Error::custom(format!("{DUPLICATE_KEY} {key:?}")));
            }
            object.insert(key, entries.next_value::<Strict>()?.0);
        }
        Ok(object.into())
    }
}

/// The text with null for each bare `NaN` and `Infinity`, which Python writes and JSON lacks.
pub fn without_non_finite(text: &str) -> Cow<'_, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    let mut out = String::new();
    let mut copied = 0;
    let mut in_string = false;
    let mut escaped = false;
    for (at, byte) in text.bytes().enumerate() {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        if !in_string
            && at >= copied
            && b"NI-".contains(&byte)
            && let Some(word) =
                ["NaN", "Infinity", "-Infinity"].iter().find(|word| text[at..].starts_with(**word))
        {
            out.extend([&text[copied..at], "null"]);
            copied = at + word.len();
        }
    }
    (out + &text[copied..]).into()
}

/// The text with `\ufffd` for each escape that is half of a surrogate pair, as is left when
/// JavaScript or Python cuts a string within an emoji. It is borrowed if it has none, and every
/// line and column stays where it was.
pub fn without_half_surrogates(text: &str) -> Cow<'_, str> {
    const ESCAPE_LEN: usize = r"\ud83d".len();
    let unit_at = |at: usize| {
        let digits = text.get(at..at + ESCAPE_LEN)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = Cow::Borrowed(text);
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if at < next {
            continue;
        }
        next = match unit_at(at) {
            Some(0xd800..=0xdbff) if matches!(unit_at(at + ESCAPE_LEN), Some(0xdc00..=0xdfff)) => {
                at + 2 * ESCAPE_LEN
            }
            Some(0xd800..=0xdfff) => {
                mended.to_mut().replace_range(at..at + ESCAPE_LEN, r"\ufffd");
                at + ESCAPE_LEN
            }
            // The escaped character may be a backslash, which then begins no escape.
            _ => at + 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_half_pair_is_replaced() {
        for (text, read) in [
            (r#""a \ud83d""#, "a \u{fffd}"),
            (r#""\ude00\uD83D\ud83d\ude00""#, "\u{fffd}\u{fffd}\u{1f600}"),
            (r#""\\ud83d \\\ud83d""#, "\\ud83d \\\u{fffd}"),
        ] {
            assert_eq!(parse(&without_half_surrogates(text)).unwrap(), read);
        }
        assert!(matches!(without_half_surrogates(r#""\ud83d\ude00 é\é\u"#), Cow::Borrowed(_)));
    }
}
