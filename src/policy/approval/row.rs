//! From one record to one approval. Nothing here looks at any other record.

use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

use super::cell::Cell;
use super::columns::{self, Lookalike};
use super::mapping::our_columns;
use super::records::Record;
use super::template::{self, Template};
use super::{APPROVED, Approval, Mapping};
use crate::policy::tool::{Arguments, CheckedCall, patch_form};
use crate::support::input::{self, FieldError, Fields, TimeError, Zone, json};

const ASK_FOR_BOTH_FORMS: &str = "export from ServiceNow with sysparm_display_value=all";

/// Why a record is no approval.
pub(super) struct RowError {
    pub error: FieldError,
    /// The remedy is a flag or an export setting, and not a correction of this row.
    pub needs_setting: bool,
}

impl From<FieldError> for RowError {
    fn from(error: FieldError) -> Self {
        Self { error, needs_setting: false }
    }
}

pub(super) fn read(record: &Record<'_>, mapping: &Mapping) -> Result<Approval, RowError> {
    check_lookalikes(record)?;
    read_under_our_names(record, mapping).map_err(|mut fault| {
        fault.error.field = mapping.column(&fault.error.field).into();
        fault
    })
}

fn check_lookalikes(record: &Record<'_>) -> Result<(), FieldError> {
    let is_filled = |name: &str| !json::text_of(&record.cells[name]).trim().is_empty();
    for Lookalike { name, ours } in &record.columns.lookalikes {
        if is_filled(name) && !is_filled(ours) {
            return Err(columns::misspelled(name, ours));
        }
    }
    Ok(())
}

fn read_under_our_names(record: &Record<'_>, mapping: &Mapping) -> Result<Approval, RowError> {
    let ours = Value::Object(our_cells(record, mapping)?);
    let row = Fields::open(&ours)?;
    let status = match unmet_condition(record, mapping) {
        Some(unmet) => unmet,
        None if mapping.reads_status() => row.label("status")?.unwrap_or_default(),
        None => APPROVED.into(),
    };
    let window = |name| match time(&row, name, record, mapping) {
        // A draft's window may be anything, and approves nothing.
        Err(_) if status != APPROVED => Ok(None),
        time => time,
    };
    let name = |column| row.name(column).map(Option::unwrap_or_default);
    let lines = |column| match row.get(column) {
        Some(Value::Array(lines)) => Ok(Vec::from_iter(lines.iter().map(json::text_of)).join("\n")),
        _ => row.text(column).map(Option::unwrap_or_default),
    };
    let approval = Approval {
        change_request_id: name("change_request_id")?,
        tool: name("tool")?,
        device: name("device")?,
        window_start: window("window_start")?,
        window_end: window("window_end")?,
        max_uses: row.count("max_uses")?,
        arguments: arguments(&row)?,
        approved_by: name("approved_by")?,
        patch: lines("patch")?,
        device_pattern: lines("device_pattern")?.trim().into(),
        patch_template: patch_form(&lines("patch_template")?),
        status,
    };
    check_standard_change(&approval, &row)?;
    Ok(approval)
}

fn check_standard_change(approval: &Approval, row: &Fields<'_>) -> Result<(), FieldError> {
    if !approval.device_pattern.is_empty() {
        if !approval.device.is_empty() {
            return Err(row.error("device_pattern", "the row has a `device` too; leave one blank"));
        }
        template::check_device_patterns(&approval.device_pattern)
            .map_err(|cause| row.error("device_pattern", cause))?;
    }
    if !approval.patch_template.is_empty() {
        if !approval.patch.trim().is_empty() {
            return Err(row.error("patch_template", "the row has a `patch` too; leave one blank"));
        }
        Template::parse(&approval.patch_template)
            .map_err(|cause| row.error("patch_template", cause))?;
    }
    Ok(())
}

/// The record by our names, with each cell in the one form that counts.
fn our_cells(record: &Record<'_>, mapping: &Mapping) -> Result<Map<String, Value>, RowError> {
    let mut ours = Map::new();
    for name in our_columns() {
        if let Some(fixed) = mapping.fixed.get(name) {
            ours.insert(name.into(), fixed.as_str().into());
            continue;
        }
        let Some(value) = record.cells.get(mapping.column(name)) else { continue };
        let cell = Cell::of(value);
        let form = match name {
            // What is shown depends on some user's zone and language.
            "window_start" | "window_end" | "max_uses" => cell.stored.or(cell.shown),
            "arguments" => Cell::of_arguments(value).shown,
            // What is stored for a reference is an internal id.
            _ if value.get("link").is_some() => cell.shown,
            _ => cell.shown.or(cell.stored),
        };
        let Some(form) = form else {
            let cause = format!("it is a link, where a name is needed; {ASK_FOR_BOTH_FORMS}");
            let error = FieldError { field: name.into(), cause };
            return Err(RowError { error, needs_setting: true });
        };
        ours.insert(name.into(), form.clone());
    }
    Ok(ours)
}

/// The first condition that a row fails, in the form of a status.
fn unmet_condition(record: &Record<'_>, mapping: &Mapping) -> Option<String> {
    for condition in &mapping.conditions {
        let value = record.cells.get(&condition.column);
        if value.is_none() && mapping.optional.contains(&condition.column) {
            continue;
        }
        let choice = Cell::of(value.unwrap_or(&Value::Null)).choice();
        if !condition.holds(&choice) {
            return Some(format!("{} is {choice}", condition.column));
        }
    }
    None
}

fn time(
    row: &Fields<'_>,
    name: &str,
    record: &Record<'_>,
    mapping: &Mapping,
) -> Result<Option<DateTime<Utc>>, RowError> {
    let Some(text) = row.text(name)? else { return Ok(None) };
    let is_stored = !mapping.fixed.contains_key(name)
        && record.cells.get(mapping.column(name)).is_some_and(|v| Cell::of(v).stored.is_some());
    let time = if is_stored {
        // ServiceNow stores every time in UTC and year first, whatever it shows.
        input::read_time(&text, None, Some(Zone::UTC))
    } else {
        input::read_time(&text, mapping.time_format.as_ref(), mapping.zone)
    };
    time.map(Some).map_err(|cause| {
        let remedy = match cause {
            TimeError::Unreadable | TimeError::DayOrMonthFirst => {
                "write the year first, or state the export's date format as a mapping's `time_format`"
            }
            TimeError::OtherFormat => "the mapping's `time_format` must be the export's date format",
            TimeError::ClockChange => "add its offset",
            TimeError::NoZone => &format!(
                "add one, name the zone of whoever exported it with --zone, or {ASK_FOR_BOTH_FORMS}"
            ),
        };
        let error = row.error(name, format!("{text:?} {cause}; {remedy}"));
        RowError { error, needs_setting: cause == TimeError::NoZone }
    })
}

/// They are bounded like a call's, so that the file and each citation read back from the ledger.
fn arguments(row: &Fields<'_>) -> Result<Arguments, FieldError> {
    let checked = CheckedCall::new("", row.object("arguments")?.unwrap_or_default());
    Ok(checked.map_err(|cause| row.error("arguments", cause))?.into_call().arguments)
}
