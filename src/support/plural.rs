//! Counts in messages.

/// `1 trial`, `2 trials`: for a noun that takes an `s`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// The form of a verb or pronoun that goes with `count`.
pub fn agreeing<'a>(count: u64, one: &'a str, several: &'a str) -> &'a str {
    if count == 1 { one } else { several }
}
