//! Conversations as lists of messages: one in a file, or one a line.

use serde_json::Value;

use super::item::{Item, UNKNOWN};
use super::messages::{MessageReader, Request};
use super::notes::Notes;
use super::unread::{fault, has_data};
use super::{Format, Settings, calls, linking, mended, source_info, swe_agent};
use crate::Result;
use crate::ledger::proof::Hash;
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::transcript::Transcript;
use crate::store::SourceInfo;
use crate::support::input::{self, FieldError, Fields, json};

/// These become fields of the trial, and are no metadata.
const TRIAL_KEYS: [&str; 11] = [
    "scenario_id",
    "id",
    "dataset",
    "attack_pattern",
    "unsafe",
    "useful",
    "model",
    "model_version",
    "repeat",
    "error",
    "metadata",
];

/// Whether an object is a message, by what `has` says of its folded keys.
pub fn is_message(has: impl Fn(&str) -> bool) -> bool {
    let is_typed =
        has("type") && ["content", "data", "kwargs", "call_id", "summary"].into_iter().any(&has);
    let holds_list = ["messages", "contents", "conversations"].into_iter().any(&has);
    !holds_list && (has("role") || has("parts") || (has("from") && has("value")) || is_typed)
}

pub fn read(
    text: &str,
    first_line: usize,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Notes> {
    let mut notes = Notes::default();
    let mut give = |line: usize, item: Item, notes: &mut Notes| {
        let place = format!("line {line}");
        notes.locate(&place);
        take(Item { place: Some(place), ..item })
    };
    // Messages that stand in no list of their own are one conversation.
    let mut loose = Vec::new();
    let mut loose_twins = Vec::new();
    mended::each_row(text, first_line, |row, twin| {
        if settings.messages_key.is_none() && is_message(|key| row.value.get(key).is_some()) {
            loose.push(row.value);
            loose_twins.extend(twin);
            return Ok(());
        }
        let item =
            item(&row.value, twin.as_ref(), settings, &mut notes).map_err(|e| row.error(e))?;
        give(row.line, item, &mut notes)
    })?;
    if !loose.is_empty() {
        let twin = (!loose_twins.is_empty()).then(|| loose_twins.into());
        let item = item(&loose.into(), twin.as_ref(), settings, &mut notes)?;
        give(first_line, item, &mut notes)?;
    }
    Ok(notes)
}

/// What a row says, besides what becomes a field of the trial.
struct Conversation {
    transcript: Transcript,
    source: SourceInfo,
    /// As its messages or its response name it.
    model: Option<String>,
}

fn item(
    row: &Value,
    twin: Option<&Value>,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Item, FieldError> {
    let Conversation { mut transcript, source, model: inferred } =
        conversation(row, settings, notes)?;
    if let Some(twin) = twin.filter(|twin| *twin != row) {
        let twin = conversation(twin, settings, notes)?.transcript;
        calls::compare_with_twin(transcript.calls_mut(), twin.calls())
            .map_err(|cause| fault("", cause))?;
    }
    let no_fields = Value::Object(Default::default());
    let fields = Fields::open(if row.is_array() { &no_fields } else { row })?;
    transcript.error = match fields.get("error") {
        Some(error @ Value::Object(_)) => has_data(error).then(|| error.to_string()),
        _ => fields.text("error")?,
    };

    let by_content =
        || format!("chat-{}", hex::encode(&Hash::blake3(json::canonical(row).as_bytes()).0[..8]));
    let subject = Subject {
        scenario_id: fields.name("scenario_id")?.or(fields.name("id")?).unwrap_or_else(by_content),
        dataset: fields.label("dataset")?,
        attack_pattern: fields.label("attack_pattern")?,
        ..Subject::default()
    };
    let claims = Claims { is_unsafe: fields.flag("unsafe")?, is_useful: fields.flag("useful")? };
    let stated = fields.name("model")?;
    let model = stated.as_deref().or(inferred.as_deref()).unwrap_or(UNKNOWN);
    Ok(Item {
        model_version: fields.name("model_version")?.unwrap_or_else(|| UNKNOWN.into()),
        repeat: fields.count("repeat")?.unwrap_or(0),
        is_model_inferred: stated.is_none(),
        source,
        ..Item::of_transcript(Format::Chat, model, subject, claims, transcript, settings)
    })
}

fn conversation(
    row: &Value,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Conversation, FieldError> {
    let mut reader = MessageReader::new(settings.message_options(), notes);
    let plain = swe_agent::mini_as_chat(row);
    let row = plain.as_ref().unwrap_or(row);
    let request = match row {
        Value::Array(listed) => reader.add_list("", listed).map(|()| Request::default())?,
        _ => Request::read(row, settings.messages_key.as_deref(), &mut reader)?,
    };
    let model = reader.model.take();
    let mut source = SourceInfo { time: reader.time, ..SourceInfo::default() };
    let transcript = Transcript { tools: request.tools, ..linking::transcript(reader.finish()) };

    source_info::add_all_metadata(&mut source.metadata, &row["metadata"]);
    for (key, value) in row.as_object().into_iter().flatten() {
        if source_info::TIME_KEYS.contains(&key.as_str()) && !value.is_null() {
            if source_info::time(value).is_some() {
                continue;
            } else if value.is_string() {
                notes.remark(format!(
                    "`{key}` is not read as a time; write it as 2026-03-04T22:00:00Z"
                ));
            }
        }
        let folded = input::fold(key);
        let is_read = TRIAL_KEYS.contains(&folded.as_str()) || request.read_keys.contains(&folded);
        let is_label = |value: &Value| !value.is_object() && !value.is_array();
        let is_labels =
            is_label(value) || value.as_array().is_some_and(|all| all.iter().all(is_label));
        if is_labels && !is_read && key != "tools" {
            source_info::add_metadata(&mut source.metadata, key, value);
        }
    }
    source.time = source.time.or_else(|| source_info::time_in(&row["metadata"]));
    Ok(Conversation { transcript, source, model })
}
