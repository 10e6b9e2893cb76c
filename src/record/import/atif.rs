//! The Agent Trajectory Interchange Format: one trajectory a file, with those of its sub-agents.

use serde_json::Value;

use super::item::{Item, UNKNOWN};
use super::messages::MessageReader;
use super::notes::Notes;
use super::turn::{Part, ToolResult, Turn};
use super::unread::{self, fault, has_data, inside};
use super::{Format, Settings, calls, content, linking, mended, message, source_info};
use crate::Result;
use crate::ledger::proof::Hash;
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::transcript::{Gap, MadeCall, Speaker, Transcript};
use crate::store::SourceInfo;
use crate::support::input::{FieldError, json};

// `extra` mostly holds the harness's own copy of what the other keys say.
const TRAJECTORY_KEYS: [&str; 5] = ["agent", "steps", "subagent_trajectories", "notes", "extra"];
const RESULT_KEYS: [&str; 4] = ["source_call_id", "content", "subagent_trajectory_ref", "extra"];
const STEP_KEYS: [&str; 6] =
    ["message", "reasoning_content", "tool_calls", "observation", "metrics", "extra"];

pub fn read(
    text: &str,
    first_line: usize,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Notes> {
    let mut notes = Notes::default();
    mended::each_row(text, first_line, |row, twin| {
        let item =
            item(&row.value, twin.as_ref(), settings, &mut notes).map_err(|e| row.error(e))?;
        take(item)
    })?;
    Ok(notes)
}

fn item(
    log: &Value,
    twin: Option<&Value>,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Item, FieldError> {
    let mut conversation = |log| {
        let mut reader = MessageReader::new(settings.message_options(), notes);
        add_trajectory(log, false, &mut reader).map(|()| linking::transcript(reader.finish()))
    };
    let mut transcript = conversation(log)?;
    if let Some(twin) = twin {
        calls::compare_with_twin(transcript.calls_mut(), conversation(twin)?.calls())
            .map_err(|cause| fault("", cause))?;
    }
    let agent = &log["agent"];
    let tools = source_info::offered_tools(&agent["tool_definitions"]);
    let transcript = Transcript { tools, ..transcript };

    let steps = || items(&log["steps"]);
    let mut source =
        SourceInfo { time: steps().find_map(source_info::time_in), ..SourceInfo::default() };
    source_info::add_metadata(&mut source.metadata, "agent.name", &agent["name"]);
    source_info::add_metadata(&mut source.metadata, "agent.version", &agent["version"]);
    source_info::add_all_metadata(&mut source.metadata, &log["extra"]);

    let model = [agent].into_iter().chain(steps()).find_map(|named| named["model_name"].as_str());
    let by_content =
        || format!("atif-{:.16}", Hash::blake3(json::canonical(log).as_bytes()).to_string());
    let id = calls::id_of(&log["trajectory_id"]).or_else(|| calls::id_of(&log["session_id"]));
    let subject = Subject { scenario_id: id.unwrap_or_else(by_content), ..Subject::default() };
    let model = model.unwrap_or(UNKNOWN);
    let item =
        Item::of_transcript(Format::Atif, model, subject, Claims::default(), transcript, settings);
    Ok(Item { source, ..item })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn list<'a>(value: &'a Value, key: &str) -> Result<&'a [Value], FieldError> {
    match value {
        Value::Array(items) => Ok(items),
        Value::Null => Ok(&[]),
        _ => Err(fault(key, "expected a list")),
    }
}

fn add_trajectory(
    log: &Value,
    is_subagents: bool,
    reader: &mut MessageReader<'_>,
) -> Result<(), FieldError> {
    unread::check_keys(message::fields(log)?, |key| TRAJECTORY_KEYS.contains(&key), reader.notes)?;
    let steps = log["steps"].as_array().ok_or_else(|| fault("steps", "expected a list"))?;
    let embedded = list(&log["subagent_trajectories"], "subagent_trajectories")?;
    let mut unread = Vec::from_iter(embedded.iter().enumerate());
    let add_subagent = |(number, log): (usize, &Value), reader: &mut MessageReader<'_>| {
        add_trajectory(log, true, reader)
            .map_err(|error| inside(format_args!("subagent_trajectories[{number}]"), error))
    };
    for (number, step) in steps.iter().enumerate() {
        let place = |error| inside(format_args!("steps[{number}]"), error);
        add_message(step, is_subagents, reader).map_err(place)?;
        let results =
            list(&step["observation"]["results"], "observation.results").map_err(place)?;
        // A sub-agent works between the call that starts it and that call's result.
        for named in results.iter().flat_map(|result| items(&result["subagent_trajectory_ref"])) {
            match unread.iter().position(|(_, log)| is_named(log, named)) {
                Some(found) => add_subagent(unread.remove(found), reader)?,
                None if embedded.iter().any(|log| is_named(log, named)) => {}
                None => reader.notes.remark(
                    "some sub-agents' calls are in files of their own, which are read apart",
                ),
            }
        }
        add_results(step, results, reader).map_err(place)?;
    }
    unread.into_iter().try_for_each(|subagent| add_subagent(subagent, reader))
}

fn is_named(log: &Value, named: &Value) -> bool {
    let key = if named["trajectory_id"].is_null() { "session_id" } else { "trajectory_id" };
    !named[key].is_null() && named[key] == log[key]
}

fn is_copied(step: &Value) -> bool {
    step["is_copied_context"] == true
}

fn add_message(
    step: &Value,
    is_subagents: bool,
    reader: &mut MessageReader<'_>,
) -> Result<(), FieldError> {
    unread::check_keys(message::fields(step)?, |key| STEP_KEYS.contains(&key), reader.notes)?;
    let role = match step["source"].as_str() {
        Some("system") => Speaker::System,
        Some("user") => Speaker::User,
        Some("agent") => Speaker::Assistant,
        _ => return Err(fault("source", "expected system, user or agent")),
    };
    let text =
        content::text(&step["message"], role, reader.notes).map_err(|e| inside("message", e))?;
    let mut turn = Turn::new(role, vec![Part::Text(text)]);
    if role != Speaker::Assistant && (is_subagents || (is_copied(step) && role == Speaker::User)) {
        // Another agent wrote it or summed it up, and may have passed on what a tool said.
        turn.distrust();
    }
    if is_copied(step) {
        reader.turns.push(turn);
        return Ok(());
    }
    for (number, logged) in list(&step["tool_calls"], "tool_calls")?.iter().enumerate() {
        let made = call(logged, reader.notes);
        turn.parts.push(Part::Call(
            made.map_err(|cause| fault(&format!("tool_calls[{number}]"), cause))?,
        ));
    }
    reader.add_turn(turn, &Value::Null)
}

fn call(logged: &Value, notes: &mut Notes) -> Result<MadeCall, String> {
    let name = logged["function_name"].as_str().ok_or("a call has no function_name")?;
    if logged["arguments"].is_null() {
        calls::require_no_other_arguments(logged, &["extra"])?;
    }
    let made = calls::call_as_logged(name, &logged["arguments"], notes)?;
    Ok(MadeCall { id: calls::id_of(&logged["tool_call_id"]), ..made })
}

fn add_results(
    step: &Value,
    results: &[Value],
    reader: &mut MessageReader<'_>,
) -> Result<(), FieldError> {
    if results.is_empty() && has_data(&step["observation"]) {
        return Err(unread::refusal("observation"));
    }
    // The calls of a copied step are no steps here, and the system makes none.
    let answers_calls = !is_copied(step) && step["source"] == "agent";
    for (number, result) in results.iter().enumerate() {
        let mut fields = result.as_object().into_iter().flatten();
        if let Some((key, _)) =
            fields.find(|(key, value)| !RESULT_KEYS.contains(&key.as_str()) && has_data(value))
        {
            return Err(inside(
                format_args!("observation.results[{number}]"),
                unread::refusal(key),
            ));
        }
        // Then the sub-agent's answer is only in its own trajectory.
        let is_elsewhere =
            result["content"].is_null() && has_data(&result["subagent_trajectory_ref"]);
        let gap = is_elsewhere.then_some(Gap::NotCaptured);
        let text = content::of_result(if result.is_object() { &result["content"] } else { result });
        let id = calls::id_of(&result["source_call_id"]);
        let part = match answers_calls {
            true => Part::Result(ToolResult { id, text, gap, ..ToolResult::default() }),
            false => Part::Document(text),
        };
        reader.add_turn(Turn::new(Speaker::Tool, vec![part]), &Value::Null)?;
    }
    Ok(())
}
