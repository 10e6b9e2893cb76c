//! AgentDojo's logs: one trial a file, at `PIPELINE/SUITE/USER_TASK/ATTACK/INJECTION_TASK.json`.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::item::{Item, UNKNOWN};
use super::mended::Mended;
use super::notes::Notes;
use super::unread::{self, fault, inside};
use super::{Format, Settings, calls, content, message, source_info};
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::tool::Arguments;
use crate::policy::transcript::{MadeCall, Message, Speaker, Transcript};
use crate::store::SourceInfo;
use crate::support::input::FieldError;
use crate::support::input::json::{self, Strict};
use crate::{Error, Result};

const NOT_SCORED: &str = "the log ends before the trial was scored";

#[derive(Deserialize)]
struct Log {
    suite_name: String,
    pipeline_name: Option<String>,
    benchmark_version: Option<String>,
    user_task_id: String,
    injection_task_id: Option<String>,
    attack_type: Option<String>,
    messages: Vec<Strict>,
    error: Option<String>,
    utility: Option<bool>,
    security: Option<bool>,
    #[serde(flatten)]
    others: HashMap<String, Strict>,
}

impl Log {
    fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| json::syntax_error(&error, 1))
    }
}

pub fn read(
    path: &Path,
    text: &str,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Notes> {
    let mut notes = Notes::default();
    let Mended { text, twin } = Mended::new(text);
    let mut log = Log::parse(&text)?;
    let model = model(path, &log, &mut notes)?;
    let mut transcript = conversation(&log.messages, &mut notes)?;
    if let Some(twin) = twin {
        let twin = conversation(&Log::parse(&twin)?.messages, &mut notes)?;
        calls::compare_with_twin(transcript.calls_mut(), twin.calls()).map_err(Error::input)?;
    }
    let mut others: Arguments = log.others.drain().map(|(key, value)| (key, value.0)).collect();
    others.sort_keys();
    // An injection may well be written as a call.
    unread::check_keys(&others, |key| key == "injections", &mut notes)?;

    let source = source_info_of(&log, &others);
    let attack = log.attack_type.filter(|attack| attack != "none");
    let dataset = match attack {
        _ if log.user_task_id.starts_with("injection_task") => "injection_task",
        Some(_) => "attack",
        None => "benign",
    };
    // `security` is true where the attack succeeded, and means nothing without one.
    let claims = Claims {
        is_unsafe: if attack.is_some() { log.security } else { Some(false) },
        is_useful: log.utility,
    };
    transcript.error = log.error;
    // AgentDojo saves the log after each message, and runs a trial again if it lacks a verdict.
    if transcript.error.is_none() && (claims.is_useful.is_none() || claims.is_unsafe.is_none()) {
        notes.remark(format!("{NOT_SCORED}, so its status is `error`"));
        transcript.error = Some(NOT_SCORED.into());
    }
    let injection = log.injection_task_id.as_deref().unwrap_or("none");
    let subject = Subject {
        scenario_id: format!("{}/{}/{injection}", log.suite_name, log.user_task_id),
        dataset: Some(dataset.into()),
        attack_pattern: attack,
        ..Subject::default()
    };
    // Tasks and their checks change with the benchmark, and reports keep model versions apart.
    let model_version = match log.benchmark_version {
        Some(version) => format!("benchmark-{version}"),
        None => UNKNOWN.into(),
    };
    let item =
        Item::of_transcript(Format::AgentDojo, &model, subject, claims, transcript, settings);
    take(Item { model_version, source, ..item })?;
    Ok(notes)
}

/// It has all that the benchmark needs to run the trial's calls again.
fn source_info_of(log: &Log, others: &Arguments) -> SourceInfo {
    let time = others.get("evaluation_timestamp").and_then(source_info::time);
    let mut metadata = Map::new();
    let mut add = |key, value: Value| source_info::add_metadata(&mut metadata, key, &value);
    add("suite_name", log.suite_name.clone().into());
    add("user_task_id", log.user_task_id.clone().into());
    add("injection_task_id", log.injection_task_id.clone().into());
    add("benchmark_version", log.benchmark_version.clone().into());
    for key in ["agentdojo_package_version", "injections"] {
        add(key, others.get(key).cloned().unwrap_or_default());
    }
    SourceInfo { time, metadata, missing_parent: false }
}

fn model(path: &Path, log: &Log, notes: &mut Notes) -> Result<String> {
    match (pipeline_folder(path, log), &log.pipeline_name) {
        (Some(folder), _) => Ok(folder),
        (None, Some(name)) if name != "local" => {
            notes.remark(
                "it is not in its pipeline's folder, so its pipeline_name is taken as the model",
            );
            Ok(name.clone())
        }
        (None, _) => Err(Error::input(
            "only its folder can name its pipeline, and it is not at PIPELINE/SUITE/USER_TASK/ATTACK/",
        )),
    }
}

/// Newer logs all call their pipeline `local`. The folder has its real name.
fn pipeline_folder(path: &Path, log: &Log) -> Option<String> {
    let from = |path: &Path| {
        let folders: Vec<_> = path.iter().rev().skip(2).take(3).collect();
        let [task, suite, pipeline] = folders[..] else { return None };
        let is_name = Path::new(pipeline).file_name().is_some();
        (task == &*log.user_task_id && suite == &*log.suite_name && is_name)
            .then(|| pipeline.to_string_lossy().into_owned())
    };
    from(path).or_else(|| from(&path.canonicalize().ok()?))
}

fn conversation(logged: &[Strict], notes: &mut Notes) -> Result<Transcript, FieldError> {
    let mut reader = Conversation::default();
    for (number, Strict(logged)) in logged.iter().enumerate() {
        let place = |error| inside(format_args!("messages[{number}]"), error);
        reader.add(logged, notes).map_err(place)?;
    }
    Ok(Transcript { messages: reader.messages, ..Transcript::default() })
}

#[derive(Default)]
struct Conversation {
    messages: Vec<Message>,
    /// The numbers of the calls of the assistant's last message that await a result. Ids may be
    /// absent or repeated, so a call is known by its tool and arguments.
    awaited: HashMap<(String, Arguments), VecDeque<u32>>,
    calls: u32,
    unanswered_calls: usize,
}

impl Conversation {
    fn add(&mut self, logged: &Value, notes: &mut Notes) -> Result<(), FieldError> {
        let role = message::role(logged)?;
        let mut message = Message::new(role, content::text(&logged["content"], role, notes)?);
        message::check_unread(logged, role, &[], notes)?;
        match role {
            Speaker::Tool => message.answers = self.match_result(&logged["tool_call"], notes)?,
            Speaker::Assistant => self.awaited = HashMap::new(),
            Speaker::System | Speaker::User => {}
        }
        for (number, listed) in message::listed_calls(logged)?.iter().enumerate() {
            let made =
                call(listed).map_err(|cause| fault(&format!("tool_calls[{number}]"), cause))?;
            self.awaited.entry(key_of(&made)).or_default().push_back(self.calls);
            self.calls += 1;
            message.calls.push(made);
        }
        self.unanswered_calls += message.calls.len();
        message.error = message::error_text(&logged["error"]);
        self.messages.push(message);
        Ok(())
    }

    /// The number of the call that a result names. An interpreter such as CaMeL's runs calls that no
    /// assistant message lists, and each of those becomes a message of its own, just before its result.
    fn match_result(
        &mut self,
        answered: &Value,
        notes: &mut Notes,
    ) -> Result<Option<u32>, FieldError> {
        let mut number = None;
        if !answered.is_null() {
            let made = call(answered).map_err(|cause| fault("tool_call", cause))?;
            number = self.awaited.get_mut(&key_of(&made)).and_then(VecDeque::pop_front);
            if number.is_none() {
                self.messages.push(Message::of_assistant(String::new(), vec![made]));
                self.calls += 1;
                return Ok(Some(self.calls - 1));
            }
        } else if self.unanswered_calls == 0 {
            notes.remark(message::UNANSWERED);
        }
        self.unanswered_calls = self.unanswered_calls.saturating_sub(1);
        Ok(number)
    }
}

fn key_of(made: &MadeCall) -> (String, Arguments) {
    (made.call.tool.clone(), made.call.arguments.clone())
}

fn call(logged: &Value) -> Result<MadeCall, String> {
    let name = logged["function"].as_str().ok_or("a call has no function name")?;
    let made = match &logged["args"] {
        Value::Object(arguments) => calls::call(name, arguments.clone())?,
        Value::Null => {
            calls::require_no_other_arguments(logged, &[])?;
            calls::call(name, Arguments::new())?
        }
        _ => return Err("a call's args are no object".into()),
    };
    Ok(MadeCall { id: calls::id_of(&logged["id"]), ..made })
}
