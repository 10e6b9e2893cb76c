//! How to read an export whose columns are not ours.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;

use super::cell::Choice;
use crate::support::input::{self, Encoding, TimeFormat, Zone, fold, nearest};
use crate::{Error, Result};

pub(super) const REQUIRED: [&str; 7] =
    ["change_request_id", "status", "tool", "device", "patch", "window_start", "window_end"];
pub(super) const OPTIONAL: [&str; 5] =
    ["max_uses", "arguments", "approved_by", "device_pattern", "patch_template"];

pub(super) fn our_columns() -> impl Iterator<Item = &'static str> {
    REQUIRED.into_iter().chain(OPTIONAL)
}

/// Which of a ticket system's columns is which field of an approval, and how to read its times.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    /// For times that state no zone.
    pub zone: Option<Zone>,
    pub encoding: Encoding,
    pub(super) time_format: Option<TimeFormat>,
    /// The export's name for each of our columns that has another.
    columns: BTreeMap<String, String>,
    /// One value for every row, in place of a column.
    pub(super) fixed: BTreeMap<String, String>,
    pub(super) conditions: Vec<Condition>,
    /// The columns of conditions that an export may lack.
    pub(super) optional: Vec<String>,
    /// The export's columns that are known to be of no use, however they are spelled.
    pub(super) ignored: Vec<String>,
}

/// What a column must hold for a row to be approved. Blank never does.
#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub column: String,
    values: Vec<String>,
    must_be_one: bool,
}

impl Condition {
    pub fn holds(&self, Choice { value, label }: &Choice) -> bool {
        let is_listed =
            |text: &str| self.values.iter().any(|listed| input::same_word(listed, text));
        if value.is_empty() || label.is_empty() {
            return false;
        }
        if !self.must_be_one {
            return !is_listed(value) && !is_listed(label);
        }
        // A site can give a state's value another label, and its label another value. So both must
        // be listed, unless the list has only numbers and one is a word, or the other way round.
        let counts =
            |text: &str| self.values.iter().any(|listed| is_number(listed) == is_number(text));
        (is_listed(value) || is_listed(label))
            && [value, label].into_iter().all(|text| is_listed(text) || !counts(text))
    }
}

fn is_number(text: &str) -> bool {
    text.trim().parse::<i64>().is_ok()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    zone: Option<String>,
    encoding: Option<String>,
    time_format: Option<String>,
    optional: Vec<String>,
    ignore: Vec<String>,
    columns: BTreeMap<String, String>,
    fixed: BTreeMap<String, String>,
    require: BTreeMap<String, Vec<String>>,
    refuse: BTreeMap<String, Vec<String>>,
}

impl Mapping {
    /// The keys by which a TOML file is known for a mapping.
    pub const KEYS: [&str; 9] = [
        "zone",
        "encoding",
        "time_format",
        "optional",
        "ignore",
        "columns",
        "fixed",
        "require",
        "refuse",
    ];

    pub fn parse(text: &str) -> Result<Self> {
        let file: File = input::toml(text)?;
        for name in file.columns.keys().chain(file.fixed.keys()) {
            if !our_columns().any(|ours| ours == name) {
                let near = nearest(name, our_columns());
                return Err(Error::input(format!("unknown column `{name}`{near}")));
            }
            if file.columns.contains_key(name) && file.fixed.contains_key(name) {
                return Err(Error::input(format!("`{name}` is in both `columns` and `fixed`")));
            }
        }
        let mut conditions = Vec::new();
        for (lists, must_be_one) in [(file.require, true), (file.refuse, false)] {
            for (column, values) in lists {
                conditions.push(Condition { column: fold(&column), values, must_be_one });
            }
        }
        let mapping = Self {
            zone: setting("zone", file.zone)?,
            encoding: setting("encoding", file.encoding)?.unwrap_or_default(),
            time_format: setting("time_format", file.time_format)?,
            columns: file.columns.into_iter().map(|(ours, theirs)| (ours, fold(&theirs))).collect(),
            fixed: file.fixed,
            conditions,
            optional: file.optional.iter().map(|column| fold(column)).collect(),
            ignored: file.ignore.iter().map(|column| fold(column)).collect(),
        };
        mapping.check_lists().map_err(Error::input)?;
        Ok(mapping)
    }

    fn check_lists(&self) -> Result<(), String> {
        for column in &self.optional {
            if !self.conditions.iter().any(|condition| condition.column == *column) {
                return Err(format!(
                    "`{column}` is in `optional`, but not in `require` or `refuse`"
                ));
            }
        }
        let read = self.read_columns();
        if let Some(column) = self.ignored.iter().find(|column| read.contains(&column.as_str())) {
            return Err(format!("`{column}` is in `ignore`, but it is read"));
        }
        Ok(())
    }

    /// The export's name for one of our columns.
    pub(super) fn column<'a>(&'a self, ours: &'a str) -> &'a str {
        self.columns.get(ours).map_or(ours, String::as_str)
    }

    /// Whether the export is another system's, with words of its own.
    pub(super) fn renames_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Whether a row's own status counts. `require` takes its place unless `status` is mapped too.
    /// A condition that an export may lack cannot, or such an export would approve every row.
    pub(super) fn reads_status(&self) -> bool {
        let replaces_it = |c: &Condition| c.must_be_one && !self.optional.contains(&c.column);
        self.columns.contains_key("status") || !self.conditions.iter().any(replaces_it)
    }

    /// Those of our columns that come from the export, by our names.
    pub(super) fn taken_from_export(&self) -> impl Iterator<Item = &'static str> {
        our_columns().filter(|ours| {
            !self.fixed.contains_key(*ours) && (*ours != "status" || self.reads_status())
        })
    }

    /// The columns that are read where the export has them, by its names.
    pub(super) fn read_columns(&self) -> Vec<&str> {
        let ours = self.taken_from_export().map(|ours| self.column(ours));
        without_repeats(ours.chain(self.conditions.iter().map(|c| c.column.as_str())))
    }

    /// The columns that the export must have. A limit that is mapped and absent must not mean none.
    pub fn expected_columns(&self) -> Vec<&str> {
        let is_expected = |ours: &&str| REQUIRED.contains(ours) || self.columns.contains_key(*ours);
        let ours = self.taken_from_export().filter(is_expected).map(|ours| self.column(ours));
        let conditions = self.conditions.iter().filter(|c| !self.optional.contains(&c.column));
        without_repeats(ours.chain(conditions.map(|c| c.column.as_str())))
    }
}

fn setting<T: FromStr<Err = String>>(key: &str, text: Option<String>) -> Result<Option<T>> {
    text.map(|text| text.parse().map_err(|cause| Error::input(cause).within(key))).transpose()
}

fn without_repeats<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    names.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
