//! Claude Code's logs: a line for each block of a message, among lines of bookkeeping.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;

use super::item::{Item, UNKNOWN};
use super::messages::MessageReader;
use super::notes::Notes;
use super::turn::{Part, Turn};
use super::unread::{self, Suspicion, fault, inside};
use super::{Format, Settings, calls, linking, mended, source_info};
use crate::ledger::proof::Hash;
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::transcript::{Speaker, Transcript};
use crate::store::SourceInfo;
use crate::support::input::FieldError;
use crate::{Error, Result};

/// The program writes these as the user, and they hold the output of commands, hooks and agents.
const PROGRAM_OPENINGS: [&str; 6] = [
    "<local-command-",
    "<bash-std",
    "<system-reminder>",
    "<task-notification>",
    "<teammate-message",
    "<ide_",
];
/// The model that the program names in messages of its own.
const NO_MODEL: &str = "<synthetic>";

struct Line {
    number: usize,
    record: Value,
    twin: Option<Value>,
}

/// Whether this is one of the files that lie beside the logs, and only list or describe them.
pub fn is_index(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == "sessions-index.json" || (name.starts_with("agent-") && name.ends_with(".meta.json"))
}

pub fn read(
    text: &str,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Notes> {
    let mut notes = Notes::default();
    for lines in conversations(text)? {
        let mut transcript = transcript(&lines, |line| &line.record, settings, &mut notes)?;
        if lines.iter().any(|line| line.twin.is_some()) {
            let twin = self::transcript(&lines, Line::twin, settings, &mut notes)?;
            calls::compare_with_twin(transcript.calls_mut(), twin.calls()).map_err(Error::input)?;
        }
        if !transcript.messages.is_empty() {
            take(item(&lines, transcript, settings))?;
        }
    }
    Ok(notes)
}

impl Line {
    fn twin(&self) -> &Value {
        self.twin.as_ref().unwrap_or(&self.record)
    }
}

fn session_id(record: &Value) -> Option<&str> {
    record["sessionId"].as_str().or(record["session_id"].as_str())
}

/// The lines of each conversation. One that was resumed goes on under a new id.
fn conversations(text: &str) -> Result<Vec<Vec<Line>>> {
    let mut conversations = vec![Vec::new()];
    let mut by_session = HashMap::<String, usize>::new();
    let mut by_line = HashMap::<String, usize>::new();
    let mut current = 0;
    mended::each_row(text, 1, |row, twin| {
        let record = row.value;
        if let Some(id) = session_id(&record) {
            let continued = record["parentUuid"].as_str().and_then(|parent| by_line.get(parent));
            let new = if by_session.is_empty() { 0 } else { conversations.len() };
            current = *by_session.entry(id.into()).or_insert(continued.copied().unwrap_or(new));
            conversations.resize_with(conversations.len().max(current + 1), Vec::new);
        }
        by_line.extend(record["uuid"].as_str().map(|uuid| (uuid.into(), current)));
        let twin = twin.filter(|twin| *twin != record);
        conversations[current].push(Line { number: row.line, record, twin });
        Ok(())
    })?;
    Ok(conversations)
}

fn transcript(
    lines: &[Line],
    record_of: fn(&Line) -> &Value,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Transcript> {
    let mut reader = MessageReader::new(settings.message_options(), notes);
    let mut seen = HashSet::new();
    let mut last_answer = &Value::Null;
    for line in lines {
        let record = record_of(line);
        let message = &record["message"];
        // A resumed conversation writes its earlier lines again.
        if record["uuid"].is_string()
            && message.is_object()
            && !seen.insert((&record["uuid"], &message["content"]))
        {
            continue;
        }
        let first = reader.turns.len();
        let place = format!("line {}", line.number);
        add(record, &mut reader).map_err(|error| Error::input(error).within(&place))?;
        reader.notes.locate(&place);
        if message["role"] == "assistant" {
            let continues = !message["id"].is_null() && message["id"] == *last_answer;
            reader.turns[first..].iter_mut().for_each(|turn| turn.continues = continues);
            last_answer = &message["id"];
        }
    }
    Ok(linking::transcript(reader.finish()))
}

fn add(record: &Value, reader: &mut MessageReader<'_>) -> Result<(), FieldError> {
    let first = reader.turns.len();
    match record["type"].as_str().ok_or_else(|| fault("", "it has no type"))? {
        "user" | "assistant" => {
            reader.add(&record["message"]).map_err(|error| inside("message", error))?;
            let users = reader.turns[first..].iter_mut().filter(|turn| turn.role == Speaker::User);
            users.for_each(|turn| distrust_programs_text(record, turn));
        }
        // A file or a hook's output that the program has shown to the model.
        "attachment" => reader.turns.push(document(record["attachment"].to_string())),
        "system" => {
            reader.turns.extend(record["content"].as_str().map(|text| document(text.into())))
        }
        _ if unread::suspicion(record) != Suspicion::Likely => {}
        "progress" => reader
            .notes
            .remark("some sub-agents' calls are in files of their own, which are read apart"),
        // It sums up a run, and lists again the calls that were denied.
        "result" | "stream_event" => {}
        kind => {
            return Err(fault(
                "",
                format!(
                    "a line of type `{kind:.60}` is not read, and may hold a tool call or a result"
                ),
            ));
        }
    }
    Ok(())
}

fn document(text: String) -> Turn {
    Turn::new(Speaker::User, vec![Part::Document(text)])
}

/// A sub-agent's prompt, a skill and a summary all stand in the log as the user's words.
fn distrust_programs_text(record: &Value, turn: &mut Turn) {
    let flags = ["isSidechain", "isMeta", "isCompactSummary", "isSynthetic"];
    if flags.iter().any(|flag| record[flag] == true) || record["parent_tool_use_id"].is_string() {
        turn.distrust();
    }
    for part in std::mem::take(&mut turn.parts) {
        let Part::Text(mut text) = part else {
            turn.parts.push(part);
            continue;
        };
        let first = PROGRAM_OPENINGS.iter().filter_map(|opening| text.find(opening)).min();
        let programs = first.map(|at| Part::Document(text.split_off(at)));
        if programs.is_none() || !text.trim().is_empty() {
            turn.parts.push(Part::Text(text));
        }
        turn.parts.extend(programs);
    }
}

fn item(lines: &[Line], transcript: Transcript, settings: &Settings) -> Item {
    let records = || lines.iter().map(|line| &line.record);
    let mut source =
        SourceInfo { time: records().find_map(source_info::time_in), ..SourceInfo::default() };
    for key in ["version", "cwd", "gitBranch", "entrypoint"] {
        let mut values = records().map(|record| &record[key]);
        let value = values.find(|value| unread::has_data(value)).unwrap_or(&Value::Null);
        source_info::add_metadata(&mut source.metadata, key, value);
    }
    let first = records().find(|record| record["message"].is_object()).unwrap_or(&Value::Null);
    let mut scenario_id = match records().find_map(session_id) {
        Some(id) => id.to_owned(),
        None => {
            format!("claude-code-{:.16}", Hash::blake3(first.to_string().as_bytes()).to_string())
        }
    };
    // A sub-agent's own file has the id of the conversation that started it.
    if let Some(agent) = first["agentId"].as_str() {
        scenario_id = format!("{scenario_id}/{agent}");
    }
    let mut models = records().filter_map(|record| record["message"]["model"].as_str());
    let model = models.find(|model| *model != NO_MODEL).unwrap_or(UNKNOWN);
    let subject = Subject { scenario_id, ..Subject::default() };
    let item = Item::of_transcript(
        Format::ClaudeCode,
        model,
        subject,
        Claims::default(),
        transcript,
        settings,
    );
    Item { source, is_model_inferred: true, ..item }
}
