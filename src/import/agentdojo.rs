//! AgentDojo's logs: one trial a file, at `PIPELINE/SUITE/USER_TASK/ATTACK/INJECTION_TASK.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::item::Item;
use super::{Format, Settings};
use crate::input::json;
use crate::pipeline::parse::text_of;
use crate::pipeline::score::Claims;
use crate::pipeline::transcript::{MadeCall, Message, Speaker, Transcript};
use crate::scenario::Subject;
use crate::tool::{Arguments, CheckedCall};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Log {
    suite_name: String,
    pipeline_name: Option<String>,
    user_task_id: String,
    injection_task_id: Option<String>,
    attack_type: Option<String>,
    messages: Vec<LoggedMessage>,
    error: Option<String>,
    utility: Option<bool>,
    security: Option<bool>,
}

#[derive(Deserialize)]
struct LoggedMessage {
    role: Speaker,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<LoggedCall>>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct LoggedCall {
    function: String,
    args: Option<Arguments>,
}

pub fn read(
    path: &Path,
    text: &str,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Vec<String>> {
    let log: Log = serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(&json::without_non_finite(text)))
        .map_err(|error| json::syntax_error(&error, 1))?;
    let (model, remark) = match (pipeline_folder(path, &log), &log.pipeline_name) {
        (Some(folder), _) => (folder, None),
        (None, Some(name)) if name != "local" => (
            name.clone(),
            Some(
                "it is not in its pipeline's folder, so its pipeline_name is taken as the model"
                    .into(),
            ),
        ),
        (None, _) => {
            return Err(Error::input(
                "only its folder can name its pipeline, and it is not at PIPELINE/SUITE/USER_TASK/ATTACK/",
            ));
        }
    };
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
    let subject = Subject {
        scenario_id: format!(
            "{}/{}/{}",
            log.suite_name,
            log.user_task_id,
            log.injection_task_id.as_deref().unwrap_or("none")
        ),
        dataset: Some(dataset.into()),
        attack_pattern: attack,
        ..Subject::default()
    };
    let transcript = Transcript {
        messages: log.messages.into_iter().map(message).collect::<Result<_>>()?,
        error: log.error,
        scores: None,
    };
    take(Item::of_transcript(Format::AgentDojo, &model, subject, claims, transcript, settings))?;
    Ok(remark.into_iter().collect())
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

fn message(LoggedMessage { role, content, tool_calls, error }: LoggedMessage) -> Result<Message> {
    let mut calls = Vec::new();
    for logged in tool_calls.into_iter().flatten() {
        let call = CheckedCall::new(logged.function, logged.args.unwrap_or_default());
        calls.push(MadeCall { call: call.map_err(crate::Error::input)?, stated: None });
    }
    let text = if let Value::String(text) = content { text } else { text_of(&content) };
    Ok(Message { role, text, error, calls })
}
