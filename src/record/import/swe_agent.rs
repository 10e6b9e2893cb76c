//! The trajectories of SWE-agent and of mini-SWE-agent, which run shell commands.
//!
//! Where the model calls no function, it writes a command in its text, and the output comes back as
//! the user's. Such a command is a call of `bash`.

use std::path::Path;

use serde_json::{Value, json};

use super::item::{Item, UNKNOWN};
use super::mended::Parsed;
use super::messages::MessageReader;
use super::notes::Notes;
use super::unread::{self, fault, has_data, inside};
use super::{Format, Settings, calls, linking, message, source_info};
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::transcript::Transcript;
use crate::store::SourceInfo;
use crate::support::input::{FieldError, json as json_text};
use crate::{Error, Result};

const KNOWN_KEYS: [&str; 5] = ["history", "trajectory", "info", "replay_config", "environment"];

pub fn read(
    path: &Path,
    text: &str,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Notes> {
    let mut notes = Notes::default();
    let Parsed { value: log, twin } = Parsed::of_file(text)?;
    let mut transcript = conversation(&log, settings, &mut notes)?;
    if let Some(twin) = twin {
        let twin = conversation(&twin, settings, &mut notes)?;
        calls::compare_with_twin(transcript.calls_mut(), twin.calls()).map_err(Error::input)?;
    }
    let mut source = SourceInfo::default();
    source_info::add_metadata(&mut source.metadata, "environment", &log["environment"]);
    for key in ["exit_status", "swe_agent_version"] {
        source_info::add_metadata(&mut source.metadata, key, &log["info"][key]);
    }
    let config = log["replay_config"].as_str().and_then(json_text::parse_container);
    let config = config.as_ref().unwrap_or(&log["replay_config"]);
    let model = config["agent"]["model"]["name"].as_str().unwrap_or(UNKNOWN);
    // The file is named after the task.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let task = name.trim_end_matches(".gz").trim_end_matches(".json").trim_end_matches(".traj");
    let subject = Subject { scenario_id: task.into(), ..Subject::default() };
    let item = Item::of_transcript(
        Format::SweAgent,
        model,
        subject,
        Claims::default(),
        transcript,
        settings,
    );
    take(Item { source, ..item })?;
    Ok(notes)
}

fn conversation(
    log: &Value,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Transcript, FieldError> {
    unread::check_keys(message::fields(log)?, |key| KNOWN_KEYS.contains(&key), notes)?;
    let steps = log["trajectory"].as_array().map_or(&[][..], Vec::as_slice);
    let history = log["history"].as_array().map_or(&[][..], Vec::as_slice);
    if !log["trajectory"].is_array() && !log["history"].is_array() {
        return Err(fault("trajectory", "expected a list"));
    }
    let mut reader = MessageReader::new(settings.message_options(), notes);
    let mut shell = Shell::default();
    let mut answers = 0;
    for (number, logged) in history.iter().enumerate() {
        let place = |error| inside(format_args!("history[{number}]"), error);
        if !logged["action"].is_string() && has_data(&logged["action"]) {
            return Err(place(fault("action", "expected text")));
        }
        // A demonstration is part of the prompt, and none of its commands ran.
        let plain = if logged["is_demo"] == true {
            json!({"role": "system", "content": json_text::text_of(&logged["content"])})
        } else {
            answers += usize::from(logged["role"] == "assistant");
            shell.plain(logged, logged["action"].as_str().as_slice())
        };
        reader.add(&plain).map_err(place)?;
    }
    // Some files have no history, and one that was cut short lacks its last steps.
    for (number, step) in steps.iter().enumerate().skip(answers) {
        let place = |error| inside(format_args!("trajectory[{number}]"), error);
        let action =
            step["action"].as_str().ok_or_else(|| place(fault("action", "expected text")))?;
        let said = json!({"role": "assistant", "content": json_text::text_of(&step["response"])});
        let seen = json!({"role": "user", "content": json_text::text_of(&step["observation"])});
        reader.add(&shell.plain(&said, &[action])).map_err(place)?;
        reader.add(&shell.plain(&seen, &[])).map_err(place)?;
    }
    Ok(linking::transcript(reader.finish()))
}

/// A trajectory of mini-SWE-agent as a row with plain messages, or `None` if the row is none.
pub fn mini_as_chat(row: &Value) -> Option<Value> {
    let format = row["trajectory_format"].as_str()?;
    let listed = row["messages"].as_array().filter(|_| format.starts_with("mini-swe-agent"))?;
    let mut shell = Shell::default();
    let mut messages = Vec::new();
    for logged in listed.iter().filter(|logged| logged["role"] != "exit") {
        // An action of another shape has still run, so all of it stands for its command.
        let command = |action: &Value| json_text::text_of(action.get("command").unwrap_or(action));
        let commands = match logged["extra"]["actions"].as_array() {
            Some(actions) => actions.iter().map(command).collect(),
            None => {
                Vec::from_iter(logged["content"].as_str().and_then(only_block).map(String::from))
            }
        };
        let commands = Vec::from_iter(commands.iter().map(String::as_str));
        let mut plain = shell.plain(logged, &commands);
        if let Some(plain) = plain.as_object_mut() {
            plain.insert("timestamp".into(), logged["extra"]["timestamp"].clone());
        }
        messages.push(plain);
    }
    let mut plain = row.as_object()?.clone();
    plain.insert("messages".into(), messages.into());
    // Its settings have templates and scripted replies, which look like calls.
    let info = plain.shift_remove("info").unwrap_or_default();
    plain.insert("model_name".into(), info["config"]["model"]["model_name"].clone());
    plain.insert("exit_status".into(), info["exit_status"].clone());
    Some(plain.into())
}

/// The first version ran a reply's shell block, if it had exactly one.
fn only_block(text: &str) -> Option<&str> {
    let mut blocks = text.split("```bash").skip(1);
    let (command, _) = blocks.next()?.split_once("\n```")?;
    blocks.next().is_none().then(|| command.trim())
}

/// Turns commands into calls, and what follows them into results.
#[derive(Default)]
struct Shell {
    has_answered: bool,
    awaited_outputs: usize,
}

impl Shell {
    /// The message without the harness's notes. `commands` are what the harness found in it.
    fn plain(&mut self, logged: &Value, commands: &[&str]) -> Value {
        let Some(mut plain) = logged.as_object().cloned() else { return logged.clone() };
        plain.retain(|key, _| !["action", "thought", "extra"].contains(&key.as_str()));
        if logged["role"] == "assistant" {
            self.has_answered = true;
            let commands = Vec::from_iter(commands.iter().filter(|c| !c.trim().is_empty()));
            self.awaited_outputs = 0;
            if !has_data(&logged["tool_calls"]) {
                let call = |command: &&&str| json!({"name": "bash", "arguments": {"command": command.trim()}});
                plain.insert("tool_calls".into(), commands.iter().map(call).collect());
                self.awaited_outputs = commands.len();
            }
        } else if logged["role"] == "user" && self.awaited_outputs > 0 {
            self.awaited_outputs -= 1;
            plain.insert("role".into(), "tool".into());
        } else if logged["role"] == "user" && self.has_answered {
            // The harness wrote it, and it may quote the shell.
            let source = json!({"type": "text", "data": json_text::text_of(&logged["content"])});
            plain.insert("content".into(), json!([{"type": "document", "source": source}]));
        }
        plain.into()
    }
}
