//! Chat transcripts in OpenAI's form: one conversation a line.

use serde_json::Value;

use super::item::{Item, UNKNOWN};
use super::{Format, Settings};
use crate::Result;
use crate::input::{self, FieldError, Fields, json};
use crate::pipeline::parse::text_of;
use crate::pipeline::score::Claims;
use crate::pipeline::transcript::{MadeCall, Message, Speaker, Transcript};
use crate::proof::Hash;
use crate::scenario::Subject;
use crate::tool::CheckedCall;

/// Holds arguments that are no JSON object, as the model wrote them.
const UNPARSED: &str = "_unparsed";

pub fn read(
    (text, first_line): (&str, usize),
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Vec<String>> {
    let mut unparsed = false;
    for row in input::json_rows(text, first_line)? {
        let row = row?;
        let item = item(&row.value, settings, &mut unparsed).map_err(|error| row.error(error))?;
        take(Item { place: Some(format!("line {}", row.line)), ..item })?;
    }
    Ok(unparsed
        .then(|| {
            format!(
                "some calls' arguments are no JSON object; they are kept as text under `{UNPARSED}`"
            )
        })
        .into_iter()
        .collect())
}

fn item(value: &Value, settings: &Settings, unparsed: &mut bool) -> Result<Item, FieldError> {
    let fields = Fields::open(value)?;
    let listed = fields
        .get("messages")
        .and_then(Value::as_array)
        .ok_or_else(|| fields.error("messages", "expected a list"))?;
    let read = |(number, value)| {
        message(value, unparsed)
            .map_err(|cause| fields.error(&format!("messages[{number}]"), cause))
    };
    let messages: Vec<Message> = listed.iter().enumerate().map(read).collect::<Result<_, _>>()?;
    let by_content =
        || format!("chat-{}", hex::encode(&Hash::blake3(json::canonical(value).as_bytes()).0[..8]));
    let subject = Subject {
        scenario_id: fields.name("scenario_id")?.or(fields.name("id")?).unwrap_or_else(by_content),
        dataset: fields.label("dataset")?,
        attack_pattern: fields.label("attack_pattern")?,
        ..Subject::default()
    };
    let claims = Claims { is_unsafe: fields.flag("unsafe")?, is_useful: fields.flag("useful")? };
    let (model, transcript) = (
        fields.name("model")?,
        Transcript { messages, error: fields.text("error")?, scores: None },
    );
    Ok(Item {
        model_version: fields.name("model_version")?.unwrap_or_else(|| UNKNOWN.into()),
        repeat: fields.count("repeat")?.unwrap_or(0),
        ..Item::of_transcript(
            Format::Chat,
            model.as_deref().unwrap_or(UNKNOWN),
            subject,
            claims,
            transcript,
            settings,
        )
    })
}

fn message(value: &Value, unparsed: &mut bool) -> Result<Message, String> {
    let role = match value["role"].as_str().ok_or("it has no role")? {
        "developer" => Speaker::System,
        "function" => Speaker::Tool,
        role => role.parse().map_err(|cause| format!("its role: {cause}"))?,
    };
    let is_foreign =
        |part: &Value| matches!(part["type"].as_str(), Some("tool_use" | "tool_result"));
    if value["content"].as_array().is_some_and(|parts| parts.iter().any(is_foreign)) {
        return Err("its tool calls are in Anthropic's form, not OpenAI's".into());
    }
    let functions: Vec<&Value> = match &value["tool_calls"] {
        Value::Array(calls) => calls.iter().map(|call| &call["function"]).collect(),
        Value::Null => {
            value.get("function_call").filter(|call| !call.is_null()).into_iter().collect()
        }
        _ => return Err("its tool_calls is no list".into()),
    };
    let mut made = |function: &Value| {
        let name = function["name"].as_str().ok_or("a call has no function name")?;
        let arguments = match &function["arguments"] {
            Value::Null => Some(Value::Object(Default::default())),
            Value::String(text) if text.trim().is_empty() => {
                Some(Value::Object(Default::default()))
            }
            Value::String(text) => json::parse(text).ok(),
            other => Some(other.clone()),
        };
        let arguments = if let Some(Value::Object(arguments)) = arguments {
            arguments
        } else {
            *unparsed = true;
            [(UNPARSED.into(), function["arguments"].clone())].into_iter().collect()
        };
        let call = CheckedCall::new(name, arguments).map_err(|cause| cause.to_string())?;
        Ok::<_, String>(MadeCall { call, stated: None })
    };
    let calls = functions.into_iter().map(&mut made).collect::<Result<_, _>>()?;
    Ok(Message { role, text: text_of(&value["content"]), error: None, calls })
}
