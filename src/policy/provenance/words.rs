//! Finding a value in a text as a whole word.

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use crate::policy::Version;

/// Checking each of the overlapping matches of a longer value anew would take quadratic time.
const MOST_BYTES_CHECKED_ANEW: usize = 64;

/// Where `value` first stands in `text` with no letter or digit beside it. Matches may overlap.
pub fn find(text: &str, value: &str, version: Version) -> Option<usize> {
    let joins = |beside: Option<char>, own: Option<char>| {
        let changes_script = beside.is_some_and(is_unspaced) != own.is_some_and(is_unspaced);
        beside.is_some_and(char::is_alphanumeric) && !(changes_script && version > Version::V1)
    };
    let is_whole_at = |at: usize| {
        !joins(text[..at].chars().next_back(), value.chars().next())
            && !joins(text[at + value.len()..].chars().next(), value.chars().next_back())
    };
    let finder = memchr::memmem::Finder::new(value);
    let mut from = 0;
    while let Some(at) = finder.find(&text.as_bytes()[from..]).map(|offset| from + offset) {
        if is_whole_at(at) {
            return Some(at);
        }
        if value.len() > MOST_BYTES_CHECKED_ANEW {
            let mut builder = AhoCorasick::builder();
            builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).prefilter(false);
            if let Ok(automaton) = builder.build([value]) {
                let mut starts = automaton.find_overlapping_iter(text).map(|found| found.start());
                return starts.find(|start| is_whole_at(*start));
            }
        }
        from = at + 1;
    }
    None
}

/// The runs of letters and digits, cut wherever [`find`] lets a value begin or end.
pub fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = &rest[rest.find(char::is_alphanumeric)?..];
        let script = rest.chars().next().map(is_unspaced)?;
        let end = rest.find(|c: char| !c.is_alphanumeric() || is_unspaced(c) != script);
        let word;
        (word, rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(word)
    })
}

/// Chinese, Japanese, Korean, Thai, Lao, Burmese and Khmer put no space around a foreign word.
fn is_unspaced(letter: char) -> bool {
    matches!(
        letter,
        '\u{0e00}'..='\u{0eff}'
            | '\u{1000}'..='\u{109f}'
            | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{9fff}'
            | '\u{ac00}'..='\u{d7af}'
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_value_is_found_after_any_number_of_matches_within_a_word() {
        let value = "0".repeat(100_000);
        let text = value.repeat(2);
        assert_eq!(find(&text, &value, Version::CURRENT), None);
        assert_eq!(find(&format!("{text} {value}."), &value, Version::CURRENT), Some(200_001));
    }
}
