//! An argument's values, in the form in which they are searched for.

use serde_json::Value;

use super::passage::fold;
use crate::policy::Version;
use crate::support::input::json;

/// The strings and numbers of an argument, each in its [`plain`] form.
pub fn of_argument(argument: &Value, version: Version) -> Vec<String> {
    let mut values = Vec::new();
    each_leaf(argument, version, &mut |leaf| {
        let value = plain(leaf);
        if !value.is_empty() {
            values.push(value);
        }
    });
    values
}

/// Shows `take` each string and number of an argument, as it was written.
pub fn each_leaf(argument: &Value, version: Version, take: &mut dyn FnMut(&str)) {
    walk(argument, version, take);
    // Some servers read such a text as the list that it spells.
    if version > Version::V1
        && let Some(inner) = argument.as_str().and_then(json::parse_container)
    {
        walk(&inner, version, take);
    }
}

fn walk(value: &Value, version: Version, take: &mut dyn FnMut(&str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(item, version, take)),
        Value::Object(fields) => {
            for (key, field) in fields {
                if version >= Version::V4 && is_data(key) {
                    take(key);
                }
                walk(field, version, take);
            }
        }
        Value::Number(number) => take(&digits(number)),
        Value::String(text) => take(text),
        Value::Null | Value::Bool(_) => {}
    }
}

/// Whether a key is a value in its own right, such as an address or a port, and no name of a field.
fn is_data(key: &str) -> bool {
    key.contains(|c: char| c.is_ascii_digit() || "@./:".contains(c))
}

pub fn digits(number: &serde_json::Number) -> String {
    match number.as_f64() {
        // Rust prints the float 50.0 as `50`.
        Some(float) if number.is_f64() => float.to_string(),
        _ => number.to_string(),
    }
}

/// The text folded, and without what a link may or may not begin and end with.
pub fn plain(text: &str) -> String {
    let folded = fold(text);
    let mut bare = folded.as_str();
    for lead in ["http://", "https://", "www."] {
        bare = bare.strip_prefix(lead).unwrap_or(bare);
    }
    bare.strip_suffix('/').unwrap_or(bare).to_owned()
}
