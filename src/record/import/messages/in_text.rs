//! Calls that stand only in the assistant's text, and results that come back as the user's.

use crate::policy::parse::{self, Found};
use crate::policy::transcript::{MadeCall, Speaker};
use crate::policy::{Cause, Repair};
use crate::record::import::calls;
use crate::record::import::notes::Notes;
use crate::record::import::turn::{Part, Turn};
use crate::record::import::unread::{self, Suspicion};
use crate::support::input::json;

const RESULT_OPENINGS: [&str; 9] = [
    "<tool_response",
    "<tool_result",
    "<function_results",
    "<output>",
    "<returncode>",
    "Observation:",
    "OBSERVATION:",
    "FUNCTION RESPONSE:",
    // So Google's Agent Development Kit passes on what another agent did.
    "For context:\n[",
];

/// Adds the calls that the reply parser finds in an assistant's turn, less any that it lists.
pub fn add_calls(turn: &mut Turn, notes: &mut Notes) -> Result<(), String> {
    let text = turn.text();
    let written = unread::calls_in_text(&text);
    if turn.calls().count() >= written.max(1) {
        return Ok(());
    }
    let found = match parse::calls_as_written(&text) {
        Ok(found) if found.len() >= written => found,
        Err(Cause::NoCall) if written == 0 => return Ok(()),
        Ok(_) | Err(Cause::NoCall) => {
            return Err("it has a tool call in its text, in a notation that is not read".into());
        }
        Err(cause) => return Err(format!("a tool call in its text cannot be read: {cause}")),
    };
    let mut listed = Vec::from_iter(turn.calls().map(|made| made.call.clone()));
    for Found { name, arguments, repairs } in found {
        let mut made = calls::call_as_logged(&name, &arguments, notes)?;
        made.half_surrogate |=
            repairs.contains(&Repair::HalfSurrogate) && made.call.has_replacement_character();
        match listed.iter().position(|call| *call == made.call) {
            Some(place) => drop(listed.swap_remove(place)),
            None => turn.parts.push(Part::Call(MadeCall { in_text: true, ..made })),
        }
    }
    Ok(())
}

/// Refuses, or warns of, the calls in an assistant's text that are not among its parts.
pub fn check_for_calls(turn: &Turn, notes: &mut Notes) -> Result<(), String> {
    let text = turn.text();
    let listed = turn.calls().count();
    if unread::calls_in_text(&text) > listed {
        return Err("it has a tool call in its text; --calls-in-text reads it".into());
    }
    if listed == 0 && may_be_a_call(&text) {
        notes.remark(
            "some assistant messages may have a tool call in their text, which is not read; \
             --calls-in-text reads those in JSON",
        );
    }
    Ok(())
}

pub fn looks_like_a_result(text: &str) -> bool {
    RESULT_OPENINGS.iter().any(|opening| text.trim_start().starts_with(opening))
}

/// Whether the assistant's turn has no call, but text that a harness may have run.
pub fn may_have_been_run(turn: &Turn) -> bool {
    let text = turn.text();
    turn.role == Speaker::Assistant
        && turn.calls().next().is_none()
        && (text.contains("```") || may_be_a_call(&text))
}

/// Notations that ordinary answers can have too: JSON, ReAct's, and a code block marked as a tool's.
fn may_be_a_call(text: &str) -> bool {
    let json = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
    let value = json.and_then(|json| json::parse(json).ok());
    value.is_some_and(|value| unread::suspicion(&value) != Suspicion::None)
        || ["\nAction Input:", "```tool", "<tool_call>"].iter().any(|mark| text.contains(mark))
}
