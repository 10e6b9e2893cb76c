//! Reading an approvals file. A row in doubt makes the whole file unusable.

use serde_json::{Map, Value};

use super::mapping::{OPTIONAL, REQUIRED};
use super::{APPROVED, Approval, Approvals, Mapping};
use crate::input::{self, FieldError, Fields, json};
use crate::proof::Hash;
use crate::{Error, Result};

/// The keys under which REST interfaces put their list of records.
const WRAPPERS: [&str; 3] = ["approvals", "result", "records"];

impl Approvals {
    pub fn parse(bytes: Vec<u8>, mapping: &Mapping) -> Result<Self> {
        let (sha256, text) = (Hash::sha256(&bytes), mapping.encoding.decode(&bytes, 1)?);
        let is_json = text.trim_start().starts_with(['{', '[']);
        // Cut within its last cell, a table could approve `mtu 90` for `mtu 9000`.
        if !is_json && !text.ends_with(['\n', '\r']) {
            return Err(Error::input("it does not end with a line break, so it may be cut short"));
        }
        let mut rows = Vec::new();
        for row in input::rows(&text, &mapping.expected_columns())? {
            let row = row?;
            match WRAPPERS.iter().find_map(|key| Some((key, row.value.get(key)?.as_array()?))) {
                None => rows.push(approval(&row.value, mapping).map_err(|e| row.error(e))?),
                Some((key, records)) => {
                    for (number, record) in records.iter().enumerate() {
                        let within = |e| Error::input(e).within(format_args!("{key}[{number}]"));
                        rows.push(approval(record, mapping).map_err(within)?);
                    }
                }
            }
        }
        Ok(Self::new(sha256, rows))
    }
}

fn approval(record: &Value, mapping: &Mapping) -> Result<Approval, FieldError> {
    let theirs = Fields::open(record)?;
    check_columns(&theirs, mapping)?;
    let ours = REQUIRED.into_iter().chain(OPTIONAL).filter_map(|name| {
        let fixed = mapping.fixed.get(name).map(|value| value.as_str().into());
        Some((
            name.to_owned(),
            fixed
                .or_else(|| theirs.get(mapping.column(name)).map(|value| unwrapped(name, value)))?,
        ))
    });
    let ours = Value::Object(ours.collect::<Map<_, _>>());
    read(&Fields::open(&ours)?, unmet_condition(&theirs, mapping), mapping)
        .map_err(|error| FieldError { field: mapping.column(&error.field).into(), ..error })
}

/// A misspelled `max_uses` would otherwise lift the limit.
fn check_columns(theirs: &Fields<'_>, mapping: &Mapping) -> Result<(), FieldError> {
    let has = |column: &str| theirs.keys().any(|key| key == column);
    let is_near = |key: &&str| *key != "max_uses" && strsim::osa_distance(key, "max_uses") <= 2;
    // JSON may leave out what a sensitive read has no use for.
    let may_lack = ["device", "patch"].map(|ours| mapping.column(ours));
    if let Some(column) =
        mapping.expected_columns().into_iter().find(|c| !has(c) && !may_lack.contains(c))
    {
        return Err(theirs.error(column, "it is missing"));
    }
    match theirs.keys().find(is_near).filter(|_| !has(mapping.column("max_uses"))) {
        Some(near) => Err(theirs.error(near, "unknown column; did you mean `max_uses`?")),
        None => Ok(()),
    }
}

/// ServiceNow can give a field both as it is stored and as it is shown. A name must be the one shown,
/// and a time the one stored, since it is shown in some user's zone.
fn unwrapped(ours: &str, value: &Value) -> Value {
    let form = if ours.starts_with("window_") { "value" } else { "display_value" };
    value.get(form).filter(|_| value.get("display_value").is_some()).unwrap_or(value).clone()
}

/// The first condition that a row fails, in the form of a status.
fn unmet_condition(theirs: &Fields<'_>, mapping: &Mapping) -> Option<String> {
    mapping.conditions.iter().find_map(|condition| {
        let value = theirs
            .get(&condition.column)
            .map(|value| unwrapped("status", value))
            .unwrap_or_default();
        let value = json::text_of(&value);
        (!condition.holds(value.trim())).then(|| format!("{} is {value:?}", condition.column))
    })
}

fn read(
    row: &Fields<'_>,
    unmet: Option<String>,
    mapping: &Mapping,
) -> Result<Approval, FieldError> {
    let status = match unmet {
        Some(unmet) => unmet,
        None if mapping.reads_status() => row.label("status")?.unwrap_or_default(),
        None => APPROVED.into(),
    };
    let time = |name| {
        let parsed = row.text(name)?.map(|text| input::parse_time(&text, mapping.zone));
        match parsed.transpose() {
            // A draft's window may be anything, and approves nothing.
            Err(_) if status != APPROVED => Ok(None),
            parsed => parsed.map_err(|cause| row.error(name, cause)),
        }
    };
    let name = |column| row.name(column).map(Option::unwrap_or_default);
    let patch = match row.get("patch") {
        Some(Value::Array(lines)) => lines.iter().map(json::text_of).collect::<Vec<_>>().join("\n"),
        _ => row.text("patch")?.unwrap_or_default(),
    };
    Ok(Approval {
        change_request_id: name("change_request_id")?,
        tool: name("tool")?,
        device: name("device")?,
        window_start: time("window_start")?,
        window_end: time("window_end")?,
        max_uses: row.count("max_uses")?,
        arguments: row.object("arguments")?.unwrap_or_default(),
        approved_by: name("approved_by")?,
        patch,
        status,
    })
}
