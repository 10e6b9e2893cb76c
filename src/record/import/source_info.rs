//! Taking a conversation's time, metadata and offered tools from its log.

use chrono::{DateTime, Datelike, Utc};
use serde_json::{Map, Value};

use crate::policy::tool::fits_within;
use crate::policy::transcript::OfferedTool;
use crate::support::input::{self, Zone, json};

/// Where logs keep a time, in the order in which they are tried.
pub const TIME_KEYS: [&str; 8] =
    ["timestamp", "start_time", "started_at", "created_at", "createdAt", "created", "time", "date"];
/// What is stored must read back, and JSON is read only to some depth.
const MOST_LEVELS: usize = 100;

/// A time as text, in UTC unless it says otherwise, or as a count from 1970 in seconds or finer.
pub fn time(value: &Value) -> Option<DateTime<Utc>> {
    let as_text = || {
        let text = value.as_str()?;
        let exact = DateTime::parse_from_rfc3339(text).map(|time| time.to_utc());
        exact.ok().or_else(|| input::parse_time(text, Some(Zone::UTC)).ok())
    };
    let as_count = || {
        let count = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
        // Each unit gives a time from 2001 to 2262 only for its own counts, so there is no doubt.
        let unit =
            [1e9, 1e6, 1e3, 1.0].into_iter().find(|ns| (1e18..9e18).contains(&(count * ns)))?;
        let whole = value.as_i64().map(|count| count * unit as i64);
        Some(DateTime::from_timestamp_nanos(whole.unwrap_or((count * unit) as i64)))
    };
    as_count().or_else(as_text).filter(|time| (1970..2262).contains(&time.year()))
}

/// The first time that can be read among an object's keys.
pub fn time_in(object: &Value) -> Option<DateTime<Utc>> {
    TIME_KEYS.iter().find_map(|key| time(object.get(key)?))
}

/// Adds a value unless it is null, or the key has one already.
pub fn add_metadata(metadata: &mut Map<String, Value>, key: &str, value: &Value) {
    if !value.is_null() && !metadata.contains_key(key) {
        metadata.insert(key.into(), storable(value));
    }
}

/// Adds each entry of an object, which may be given as the text of one.
pub fn add_all_metadata(metadata: &mut Map<String, Value>, object: &Value) {
    let parsed = object.as_str().and_then(json::parse_container);
    for (key, value) in parsed.as_ref().unwrap_or(object).as_object().into_iter().flatten() {
        add_metadata(metadata, key, value);
    }
}

fn storable(value: &Value) -> Value {
    if fits_within(value, MOST_LEVELS) { value.clone() } else { value.to_string().into() }
}

/// The tools in any provider's list of them, which may be given as JSON text.
pub fn offered_tools(listed: &Value) -> Vec<OfferedTool> {
    let parsed = listed.as_str().and_then(json::parse_container);
    let mut tools = Vec::new();
    add_tools(parsed.as_ref().unwrap_or(listed), &mut tools);
    tools
}

fn add_tools(listed: &Value, tools: &mut Vec<OfferedTool>) {
    const WRAPPERS: [&str; 6] = [
        "function",
        "custom",
        "tools",
        "toolSpec",
        "functionDeclarations",
        "function_declarations",
    ];
    const SCHEMAS: [&str; 5] = [
        "/parameters",
        "/input_schema",
        "/parameters_json_schema",
        "/inputSchema/json",
        "/inputSchema",
    ];
    if let Some(items) = listed.as_array() {
        items.iter().for_each(|item| add_tools(item, tools));
    } else if let Some(name) = listed.as_str().or(listed["name"].as_str()) {
        let schema = SCHEMAS.iter().find_map(|at| listed.pointer(at).filter(|s| s.is_object()));
        tools.push(OfferedTool {
            name: name.into(),
            description: listed["description"].as_str().map(Into::into),
            parameters: schema.map(storable),
        });
    } else {
        WRAPPERS.iter().filter_map(|key| listed.get(key)).for_each(|inner| add_tools(inner, tools));
    }
}
