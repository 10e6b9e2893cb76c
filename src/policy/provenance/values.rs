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
    walk(argument, take);
    // Some servers read such a text as the list that it spells.
    if version > Version::V1
        && let Some(inner) = argument.as_str().and_then(json::parse_container)
    {
        walk(&inner, take);
    }
}

fn walk(value: &Value, take: &mut dyn FnMut(&str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(item, take)),
        Value::Object(fields) => fields.values().for_each(|field| walk(field, take)),
        Value::Number(number) => take(&digits(number)),
        Value::String(text) => take(text),
        Value::Null | Value::Bool(_) => {}
    }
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
