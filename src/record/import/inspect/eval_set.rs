//! The folder of an evaluation set: its lists of logs, and the logs of tasks that were tried again.

use std::path::Path;

use chrono::DateTime;
use serde_json::Value;

use super::Log;
use crate::record::import::attempts::Attempt;
use crate::support::input::{self, json};

/// Whether this is one of the files in which Inspect lists a folder's logs. A user's own log may
/// have the same name, so the content decides.
pub fn is_manifest(path: &Path) -> bool {
    let fits: fn(&Value) -> bool = match path.file_name().and_then(|name| name.to_str()) {
        Some("eval-set.json") => |set| set["eval_set_id"].is_string() && set["tasks"].is_array(),
        Some("logs.json" | "listing.json") => {
            |logs| logs.as_object().is_some_and(|logs| logs.values().all(is_header))
        }
        _ => return false,
    };
    let Ok(bytes) = input::read_bytes(path) else { return false };
    let text = String::from_utf8_lossy(&bytes);
    let text = json::without_half_surrogates(&text);
    json::parse(&json::without_non_finite(&text)).is_ok_and(|value| fits(&value))
}

fn is_header(log: &Value) -> bool {
    let has_samples = log["samples"].as_array().is_some_and(|samples| !samples.is_empty());
    (log["eval"].is_object() || log["task_id"].is_string()) && !has_samples
}

impl Attempt {
    pub(super) fn of(log: &Log<'_>) -> Option<Self> {
        Some(Self {
            task_id: log.eval.task_id.clone().filter(|id| !id.is_empty())?,
            created: DateTime::parse_from_rfc3339(log.eval.created.as_deref()?).ok()?,
            is_final: log.status.as_deref() == Some("success") && log.invalidated != Some(true),
        })
    }
}
