//! Making checked calls from what a log says of them.

use serde_json::Value;

use super::mended::{Mended, had_half_surrogate};
use super::notes::Notes;
use super::unread::has_data;
use crate::policy::tool::{Arguments, CheckedCall};
use crate::policy::transcript::MadeCall;
use crate::support::input::json;

/// Holds arguments that are no JSON object, as the model wrote them.
pub const UNPARSED: &str = "_unparsed";

pub fn call(name: &str, arguments: Arguments) -> Result<MadeCall, String> {
    let call = CheckedCall::new(name, arguments).map_err(|cause| cause.to_string())?;
    Ok(MadeCall::new(call))
}

/// A call whose arguments its log did not keep.
pub fn without_arguments(name: &str, id: Option<String>) -> MadeCall {
    let call = CheckedCall::new(name, Arguments::new()).expect("nothing is nested in it");
    MadeCall { id, uncaptured: true, ..MadeCall::new(call) }
}

/// A call whose arguments are an object, or the JSON text of one.
pub fn call_as_logged(name: &str, logged: &Value, notes: &mut Notes) -> Result<MadeCall, String> {
    match logged {
        Value::Null => return call(name, Arguments::new()),
        Value::Object(arguments) => return call(name, arguments.clone()),
        Value::String(text) if text.trim().is_empty() => return call(name, Arguments::new()),
        Value::String(text) => {
            if let Some(made) = call_from_text(name, text)? {
                return Ok(made);
            }
        }
        _ => {}
    }
    notes.remark(format!(
        "some calls' arguments are no JSON object; they are kept as text under `{UNPARSED}`"
    ));
    call(name, Arguments::from_iter([(UNPARSED.into(), logged.clone())]))
}

/// `None` if the text is no JSON object.
pub fn call_from_text(name: &str, text: &str) -> Result<Option<MadeCall>, String> {
    let Ok(Value::Object(arguments)) = json::parse(&json::without_half_surrogates(text)) else {
        return Ok(None);
    };
    let mut made = call(name, arguments)?;
    if let Some(twin) = Mended::new(text).twin {
        let twin = json::parse(&twin).map_err(|cause| cause.to_string())?;
        made.half_surrogate = had_half_surrogate(&made.call.arguments_json(), &twin.to_string())?;
    }
    Ok(Some(made))
}

/// Refuses a call that seems to have no arguments only because they stand under another key.
pub fn require_no_other_arguments(logged: &Value, known: &[&str]) -> Result<(), String> {
    const LIKELY_KEYS: [&str; 6] = ["arguments", "args", "input", "parameters", "params", "kwargs"];
    for (key, value) in logged.as_object().into_iter().flatten() {
        let may_be_arguments = value.is_object() || LIKELY_KEYS.contains(&key.as_str());
        if may_be_arguments && has_data(value) && !known.contains(&key.as_str()) {
            return Err(format!(
                "the call has no arguments, but has `{key:.60}`, which is not read"
            ));
        }
    }
    Ok(())
}

/// A call's or a result's id. Some servers give an empty one, which tells no two apart.
pub fn id_of(id: &Value) -> Option<String> {
    (id.is_number() || id.is_string()).then(|| json::text_of(id)).filter(|id| !id.is_empty())
}

/// Marks the calls that had half of a surrogate pair, by reading the file's twin as well.
pub fn compare_with_twin<'a>(
    calls: impl Iterator<Item = &'a mut MadeCall>,
    mut twins: impl Iterator<Item = &'a MadeCall>,
) -> Result<(), String> {
    let json = |made: &MadeCall| {
        let instead = made.stated.as_ref().and_then(|stated| stated.instead.as_ref());
        serde_json::to_string(&(&made.call, instead)).expect("a call is JSON")
    };
    for (number, made) in (1..).zip(calls) {
        let twin = twins.next().map(json).unwrap_or_default();
        made.half_surrogate |= had_half_surrogate(&json(made), &twin)
            .map_err(|cause| format!("call {number} ({:.60}): {cause}", made.call.tool))?;
    }
    Ok(())
}
