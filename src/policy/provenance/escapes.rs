//! Undoing the escapes that JSON, YAML and Python's `repr` put into a tool's result.
//!
//! The result need not parse: it may be cut short, or hold JSON among prose. So this takes every
//! backslash that could begin an escape, and the caller searches the text both before and after.

const ESCAPE: char = '\u{1b}';

/// The text with one layer of escapes undone, or `None` if it has none.
pub fn unescaped(text: &str) -> Option<String> {
    let mut plain = String::new();
    let mut copied = 0;
    for at in memchr::memchr3_iter(b'\\', b'\'', ESCAPE as u8, text.as_bytes()) {
        if at < copied {
            continue;
        }
        if let Some((character, len)) = escape(&text[at..]) {
            plain.push_str(&text[copied..at]);
            plain.extend(character);
            copied = at + len;
        }
    }
    (copied > 0).then(|| plain + &text[copied..])
}

/// What the escape at the start of `text` stands for, and its length.
fn escape(text: &str) -> Option<(Option<char>, usize)> {
    // YAML doubles a quote within single quotes.
    if text.starts_with("''") {
        return Some((Some('\''), 2));
    }
    // A terminal's colours, as in ESC `[1m`, end in a letter that would adjoin the next word.
    if let Some(code) = text.strip_prefix(ESCAPE).and_then(|rest| rest.strip_prefix('[')) {
        let end = code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        let rest = end.strip_prefix(|c: char| c.is_ascii_alphabetic())?;
        return Some((None, text.len() - rest.len()));
    }
    let rest = text.strip_prefix('\\')?;
    let character = match rest.chars().next()? {
        // YAML folds a long line with a backslash, even within a word.
        '\n' | '\r' => return Some((None, text.len() - rest.trim_start().len())),
        'x' => return bytes(text).map(|(character, len)| (Some(character), len)),
        'u' => return utf16(text).map(|(character, len)| (Some(character), len)),
        'U' => return Some((Some(char::from_u32(number(text, r"\U", 8)?)?), 10)),
        '0'..='7' => {
            let digits = rest.bytes().take(3).take_while(|b| (b'0'..=b'7').contains(b)).count();
            return Some((
                char::from_u32(u32::from_str_radix(&rest[..digits], 8).ok()?),
                1 + digits,
            ));
        }
        'e' => ESCAPE,
        'n' | 'N' | 'L' | 'P' => '\n',
        'r' => '\r',
        't' => '\t',
        // A control character matters only in that it ends a word.
        'a' | 'b' | 'f' | 'v' | '_' => ' ',
        itself @ ('\\' | '/' | '"' | '\'' | ' ') => itself,
        _ => return None,
    };
    Some((Some(character), 2))
}

/// The number in the `digits` hex digits that follow `prefix`.
fn number(text: &str, prefix: &str, digits: usize) -> Option<u32> {
    u32::from_str_radix(text.strip_prefix(prefix)?.get(..digits)?, 16).ok()
}

/// `\u00e9`, or two such escapes that are a surrogate pair.
fn utf16(text: &str) -> Option<(char, usize)> {
    let unit = |at: usize| Some(number(text.get(at..)?, r"\u", 4)? as u16);
    match char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()? {
        Ok(character) => Some((character, 6 * character.len_utf16())),
        Err(_) => Some((char::REPLACEMENT_CHARACTER, 6)),
    }
}

/// `\xc3\xa9` as Python shows UTF-8 bytes, or else `\xe9` as it and YAML show a character.
fn bytes(text: &str) -> Option<(char, usize)> {
    let byte = |index: usize| Some(number(text.get(4 * index..)?, r"\x", 2)? as u8);
    let bytes: Vec<u8> = (0..4).map_while(byte).collect();
    match bytes.utf8_chunks().next()?.valid().chars().next() {
        Some(character) => Some((character, 4 * character.len_utf8())),
        None => Some((bytes[0].into(), 4)),
    }
}
