//! Telling what a file was meant to be, so that its mistakes are named by the right reader.

use std::path::Path;

use serde_json::Value;

use super::files::has_ending;
use crate::Result;
use crate::policy::approval::{self, Mapping};
use crate::policy::tool;
use crate::support::input::{self, Encoding, Pieces, Table};

const RECORD_COLUMNS: [&str; 3] = ["model", "method", "scenario_id"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Policy,
    Prompt,
    Mapping,
    Rules,
    Tools,
    Scenarios,
    Records,
    Approvals,
}

impl FileKind {
    /// `mapping` says what approvals look like. With `expects_approvals`, JSON that shows no sign
    /// of any kind, such as an empty list, is taken for approvals and not for scenarios.
    pub fn of(path: &Path, mapping: &Mapping, expects_approvals: bool) -> Result<Self> {
        if has_ending(path, "cedar") {
            return Ok(Self::Policy);
        }
        if has_ending(path, "toml") {
            return Ok(Self::of_toml(&input::read_text(path)?));
        }
        if path.is_dir() {
            return Ok(Self::Scenarios);
        }
        let start = Pieces::open(path)?.read()?.bytes;
        let text = mapping.encoding.peek(&start);
        let is_tool_file = tool::is_tool_file(&Encoding::default().peek(&start));
        if !input::is_json(&text) && !is_tool_file {
            let is_named_json = ["json", "jsonl", "ndjson"].iter().any(|e| has_ending(path, e));
            return Ok(match is_named_json && !expects_approvals {
                true => Self::Scenarios,
                false => Self::of_table(&text),
            });
        }
        let keys = approval::first_keys(&text);
        let has = |key: &str| keys.iter().any(|found| found == key);
        Ok(if are_record_columns(&keys) {
            Self::Records
        } else if approval::are_approval_keys(&keys, mapping) {
            Self::Approvals
        } else if is_tool_file {
            Self::Tools
        } else if expects_approvals && !has("prompt") {
            Self::Approvals
        } else {
            Self::Scenarios
        })
    }

    fn of_toml(text: &str) -> Self {
        let file = input::toml::<Value>(text).unwrap_or_default();
        let has = |keys: &[&str]| keys.iter().any(|key| file.get(key).is_some());
        if has(&["user", "system"]) {
            Self::Prompt
        } else if has(&Mapping::KEYS) {
            Self::Mapping
        } else {
            Self::Rules
        }
    }

    fn of_table(text: &str) -> Self {
        match Table::nearest(text, &RECORD_COLUMNS) {
            Ok(table) if are_record_columns(&table.header) => Self::Records,
            _ => Self::Approvals,
        }
    }
}

/// One of the three may be missing or misspelled.
fn are_record_columns(names: &[String]) -> bool {
    RECORD_COLUMNS.iter().filter(|column| names.iter().any(|name| name == *column)).count() >= 2
}
