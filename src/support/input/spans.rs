//! Finding where JSON values begin and end, without reading them.
//!
//! serde_json's `RawValue` would do this, but it refuses any text that holds its own private key,
//! and so one odd argument would spoil a whole file.

use serde::de::IgnoredAny;

/// The text of each value in a sequence of them, such as JSON Lines.
pub fn values(text: &str) -> impl Iterator<Item = serde_json::Result<&str>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    std::iter::from_fn(move || {
        let start = stream.byte_offset();
        let value = stream.next()?;
        Some(value.map(|_| text[start..stream.byte_offset()].trim_start()))
    })
}

/// The text of each item of a list. Of an object, it gives its keys and values in turn. It stops at
/// a mistake in the syntax, so a caller that needs them all must have checked that.
pub fn members(container: &str) -> impl Iterator<Item = &str> {
    let mut rest = container;
    std::iter::from_fn(move || {
        let next = rest.trim_start().strip_prefix(['[', '{', ',', ':'])?.trim_start();
        let member = values(next).next()?.ok()?;
        rest = &next[member.len()..];
        Some(member)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_given_as_they_were_written() {
        let odd = r#"{"$serde_json::private::RawValue": "\ud83d"}"#;
        let list = format!(" [1,true , \"],\",\n{odd},[[]],-2.5e3]");
        assert_eq!(Vec::from_iter(members(&list)), ["1", "true", "\"],\"", odd, "[[]]", "-2.5e3"]);
        assert_eq!(
            Vec::from_iter(members(r#"{"a":null,"b" : 0}"#)),
            ["\"a\"", "null", "\"b\"", "0"]
        );
        assert_eq!(members("[ ]").chain(members("{}")).count(), 0);
    }
}
