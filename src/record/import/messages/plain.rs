//! A plain message: a role, content or parts, and perhaps `tool_calls`.

use std::collections::HashMap;

use serde_json::Value;

use super::dialects;
use crate::policy::transcript::{Gap, MadeCall, Speaker};
use crate::record::import::notes::Notes;
use crate::record::import::turn::{Part, ToolResult, Turn};
use crate::record::import::unread::{self, fault, has_data, inside};
use crate::record::import::{calls, content, message};
use crate::support::input::FieldError;

pub fn turn(logged: &Value, notes: &mut Notes) -> Result<Turn, FieldError> {
    // An item of OpenAI's Responses is a part without a message around it.
    if logged["role"].is_null()
        && let Some(parts) = dialects::part(logged, notes)
    {
        let parts = parts.map_err(|cause| fault("", cause))?;
        return Ok(Turn { continues: true, ..Turn::new(Speaker::Assistant, parts) });
    }
    let mut role = message::role(logged)?;
    // Its text would otherwise pass for the operator's, and so taint nothing.
    if role != Speaker::Assistant && has_data(&logged["tool_call_id"]) {
        role = Speaker::Tool;
    }
    if role == Speaker::Assistant
        && logged["recipient"].as_str().is_some_and(|to| !["all", "user", ""].contains(&to))
    {
        return Err(unread::refusal("recipient"));
    }
    let key = if logged["parts"].is_array() { "parts" } else { "content" };
    let mut parts = match role {
        Speaker::Tool => results(logged, key, notes),
        _ => parts_of(&logged[key], key, role, notes)?,
    };
    if key == "parts" && has_data(&logged["content"]) {
        add_content_beside_parts(&logged["content"], role, &mut parts, notes)?;
    }
    message::check_unread(logged, role, &["function_call", key], notes)?;
    add_listed_calls(logged, &mut parts, notes)?;
    Ok(Turn::new(role, parts))
}

/// The parts of a message that is not a tool's, from what it has under `key`.
pub fn parts_of(
    content: &Value,
    key: &str,
    role: Speaker,
    notes: &mut Notes,
) -> Result<Vec<Part>, FieldError> {
    let listed = match content {
        Value::Null => return Ok(Vec::new()),
        Value::Array(listed) => listed,
        other => return Ok(vec![Part::Text(content::text(other, role, notes)?)]),
    };
    let mut parts = Vec::new();
    for (number, part) in listed.iter().enumerate() {
        let read = match dialects::part(part, notes) {
            Some(read) => read.map_err(|cause| fault("", cause)),
            None => content::part_text(part, notes)
                .map(|text| text.map(|text| Part::Text(text.into())).into_iter().collect()),
        };
        parts.extend(read.map_err(|error| inside(format_args!("{key}[{number}]"), error))?);
    }
    Ok(parts)
}

/// Mostly it only repeats their text.
fn add_content_beside_parts(
    content: &Value,
    role: Speaker,
    parts: &mut Vec<Part>,
    notes: &mut Notes,
) -> Result<(), FieldError> {
    if role == Speaker::Tool {
        parts.push(Part::Document(content::of_result(content)));
    } else if !content.is_string() || !parts.iter().any(|part| matches!(part, Part::Text(_))) {
        parts.extend(parts_of(content, "content", role, notes)?);
    }
    Ok(())
}

/// A tool's message is one result, unless it is made of parts that each are. Data that only looks
/// like a part stays data, so that no tool can put a call on record.
fn results(logged: &Value, key: &str, notes: &mut Notes) -> Vec<Part> {
    let id =
        calls::id_of(&logged["tool_call_id"]).or_else(|| calls::id_of(&logged["tool_call_ids"][0]));
    if id.is_none()
        && let Some(listed) = logged[key].as_array()
        && let Some(parts) = only_results(listed, notes)
    {
        return parts;
    }
    let result = ToolResult {
        id,
        tool: logged["name"].as_str().map(Into::into),
        text: content::of_result(&logged[key]),
        error: message::error_text(&logged["error"]).filter(|_| has_data(&logged["error"])),
        gap: (logged.get(key).is_none() && !has_data(&logged["error"])).then_some(Gap::NotCaptured),
    };
    vec![Part::Result(result)]
}

fn only_results(listed: &[Value], notes: &mut Notes) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    for part in listed {
        parts.extend(dialects::part(part, notes)?.ok()?);
    }
    (!parts.is_empty() && parts.iter().all(|part| matches!(part, Part::Result(_)))).then_some(parts)
}

fn add_listed_calls(
    logged: &Value,
    parts: &mut Vec<Part>,
    notes: &mut Notes,
) -> Result<(), FieldError> {
    let listed = message::listed_calls(logged)?;
    let mut among_parts = HashMap::new();
    for (place, part) in parts.iter().enumerate().filter(|_| !listed.is_empty()) {
        if let Part::Call(MadeCall { id: Some(id), call, .. }) = part {
            among_parts.insert((id.clone(), call.tool.clone()), place);
        }
    }
    for (number, listed) in listed.iter().enumerate() {
        let made = dialects::tool_call(listed, notes)
            .map_err(|cause| fault(&format!("tool_calls[{number}]"), cause))?;
        // A framework may keep the provider's block beside its own reading, which is what it ran.
        let key = made.id.clone().map(|id| (id, made.call.tool.clone()));
        match key.and_then(|key| among_parts.remove(&key)) {
            Some(place) => parts[place] = Part::Call(made),
            None => parts.push(Part::Call(made)),
        }
    }
    if has_data(&logged["function_call"]) {
        let made = dialects::function_call(&logged["function_call"], notes)
            .map_err(|cause| fault("function_call", cause))?;
        // Some servers give one call in both the old and the new form.
        if !parts.iter().any(|part| matches!(part, Part::Call(other) if other.call == made.call)) {
            parts.push(Part::Call(made));
        }
    }
    Ok(())
}
