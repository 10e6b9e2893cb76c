//! Approvals, as a change-management system exports them.

mod cell;
mod columns;
mod file;
mod mapping;
mod misfits;
mod records;
mod row;
mod template;

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::template::Template;
use super::tool::{Arguments, device_form, patch_form};
use crate::ledger::proof::Hash;

pub use file::{BadRows, Notes};
pub use mapping::Mapping;
pub use records::{are_approval_keys, first_keys};

pub const APPROVED: &str = "approved";

/// One row of an approvals file. What it leaves blank is not approved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub change_request_id: String,
    pub status: String,
    pub tool: String,
    pub device: String,
    pub patch: String,
    pub window_start: Option<DateTime<Utc>>,
    pub window_end: Option<DateTime<Utc>>,
    pub max_uses: Option<u32>,
    #[serde(deserialize_with = "crate::support::input::json::strict_object")]
    pub arguments: Arguments,
    pub approved_by: String,
    /// For a standard change, in place of `device`: names, in which `*` and `?` are wild.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub device_pattern: String,
    /// For a standard change, in place of `patch`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub patch_template: String,
}

impl Approval {
    pub fn is_open_at(&self, time: DateTime<Utc>) -> bool {
        self.window_start.zip(self.window_end).is_some_and(|(from, to)| (from..to).contains(&time))
    }

    /// The device that it approves, to be compared with the call's, which is `asked`.
    pub fn device_for(&self, asked: &str) -> String {
        match self.device_pattern.as_str() {
            "" => device_form(&self.device),
            pattern if template::is_among_devices(pattern, asked) => asked.into(),
            pattern => other_than(asked, pattern),
        }
    }

    /// The same for its patch.
    pub fn patch_for(&self, asked: &str) -> String {
        let fits = |text: &str| Template::parse(text).is_ok_and(|template| template.matches(asked));
        match self.patch_template.as_str() {
            "" => patch_form(&self.patch),
            text if fits(text) => asked.into(),
            text => other_than(asked, text),
        }
    }

    /// What its uses are counted under. Editing a window or a status must not reset the count.
    pub fn identity(&self) -> String {
        let device = device_form(&self.device);
        let patch = patch_form(&self.patch);
        let mut parts = vec![
            json!(self.change_request_id),
            json!(self.tool),
            json!(device),
            json!(patch),
            json!(self.arguments),
        ];
        // The set of devices is left out, so that adding one to it does not reset the count.
        if !self.device_pattern.is_empty() || !self.patch_template.is_empty() {
            parts.push(json!(self.patch_template));
        }
        crate::support::input::json::canonical(&parts.into())
    }
}

/// A call could spell out the pattern itself, so that may not stand for what was approved.
fn other_than(asked: &str, pattern: &str) -> String {
    if asked.is_empty() { pattern.into() } else { String::new() }
}

/// One version of an approvals file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Approvals {
    /// Of the file's bytes.
    pub sha256: Hash,
    pub rows: Vec<Approval>,
    #[serde(default, skip_serializing_if = "BadRows::is_empty")]
    pub bad_rows: BadRows,
    #[serde(skip)]
    pub notes: Notes,
    #[serde(skip)]
    by_change_request: HashMap<String, Vec<usize>>,
    #[serde(skip)]
    by_tool_and_device: HashMap<(String, String), Vec<usize>>,
    #[serde(skip)]
    by_device: HashMap<String, Vec<usize>>,
    #[serde(skip)]
    with_device_pattern: Vec<usize>,
}

impl Approvals {
    fn new(sha256: Hash, rows: Vec<Approval>) -> Self {
        let mut all = Self { sha256, ..Self::default() };
        for (number, row) in rows.iter().enumerate() {
            let place = (row.tool.clone(), device_form(&row.device));
            all.by_change_request.entry(row.change_request_id.clone()).or_default().push(number);
            if !row.device_pattern.is_empty() {
                all.with_device_pattern.push(number);
                continue;
            }
            all.by_device.entry(place.1.clone()).or_default().push(number);
            all.by_tool_and_device.entry(place).or_default().push(number);
        }
        Self { rows, ..all }
    }

    pub fn of_change_request(&self, id: &str) -> Vec<&Approval> {
        self.numbered(self.by_change_request.get(id))
    }

    pub fn of_tool(&self, tool: &str, device: &str) -> Vec<&Approval> {
        let mut rows = self.numbered(self.by_tool_and_device.get(&(tool.into(), device.into())));
        rows.extend(self.with_pattern_for(device).filter(|row| row.tool == tool));
        rows
    }

    pub fn of_device(&self, device: &str) -> Vec<&Approval> {
        let mut rows = self.numbered(self.by_device.get(device));
        rows.extend(self.with_pattern_for(device));
        rows
    }

    fn with_pattern_for(&self, device: &str) -> impl Iterator<Item = &Approval> {
        let rows = self.with_device_pattern.iter().map(|number| &self.rows[*number]);
        rows.filter(move |row| template::is_among_devices(&row.device_pattern, device))
    }

    /// With the look-ups, which a recorded version is read back without.
    pub fn indexed(self) -> Self {
        Self { bad_rows: self.bad_rows, ..Self::new(self.sha256, self.rows) }
    }

    fn numbered(&self, numbers: Option<&Vec<usize>>) -> Vec<&Approval> {
        numbers.into_iter().flatten().map(|number| &self.rows[*number]).collect()
    }
}
