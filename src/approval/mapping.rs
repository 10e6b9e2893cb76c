//! How to read an export whose columns are not ours.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::input::{self, Encoding, Zone, fold, nearest};
use crate::{Error, Result};

pub(super) const REQUIRED: [&str; 7] =
    ["change_request_id", "status", "tool", "device", "patch", "window_start", "window_end"];
pub(super) const OPTIONAL: [&str; 3] = ["max_uses", "arguments", "approved_by"];

#[derive(Clone, Debug, Default)]
pub struct Mapping {
    /// For times that state no zone.
    pub zone: Option<Zone>,
    pub encoding: Encoding,
    /// The export's name for each of our columns that has another.
    columns: BTreeMap<String, String>,
    /// One value for every row, in place of a column.
    pub(super) fixed: BTreeMap<String, String>,
    pub(super) conditions: Vec<Condition>,
}

/// What a column must hold for a row to be approved. Blank never does.
#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub column: String,
    values: Vec<String>,
    must_be_one: bool,
}

impl Condition {
    pub fn holds(&self, value: &str) -> bool {
        let listed = self.values.iter().any(|listed| input::same_word(listed, value));
        !value.is_empty() && listed == self.must_be_one
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    zone: Option<String>,
    encoding: Option<String>,
    columns: BTreeMap<String, String>,
    fixed: BTreeMap<String, String>,
    require: BTreeMap<String, Vec<String>>,
    refuse: BTreeMap<String, Vec<String>>,
}

impl Mapping {
    pub fn parse(text: &str) -> Result<Self> {
        let File { zone, encoding, columns, fixed, require, refuse } = input::toml(text)?;
        let known = || REQUIRED.into_iter().chain(OPTIONAL);
        if let Some(name) = columns.keys().chain(fixed.keys()).find(|n| !known().any(|k| k == *n)) {
            return Err(Error::input(format!("unknown column `{name}`{}", nearest(name, known()))));
        } else if let Some(name) = fixed.keys().find(|name| columns.contains_key(*name)) {
            return Err(Error::input(format!("`{name}` is in both `columns` and `fixed`")));
        }
        let conditions = |lists: BTreeMap<String, Vec<String>>, must_be_one| {
            let condition = move |(column, values): (String, _)| Condition {
                column: fold(&column),
                values,
                must_be_one,
            };
            lists.into_iter().map(condition)
        };
        Ok(Self {
            zone: zone.map(|zone| zone.parse().map_err(Error::input)).transpose()?,
            encoding: encoding
                .map(|label| label.parse().map_err(Error::input))
                .transpose()?
                .unwrap_or_default(),
            columns: columns.into_iter().map(|(ours, theirs)| (ours, fold(&theirs))).collect(),
            conditions: conditions(require, true).chain(conditions(refuse, false)).collect(),
            fixed,
        })
    }

    pub(super) fn column<'a>(&'a self, ours: &'a str) -> &'a str {
        self.columns.get(ours).map_or(ours, String::as_str)
    }

    /// Whether a row's own status counts. `require` takes its place unless `status` is mapped too.
    pub(super) fn reads_status(&self) -> bool {
        self.columns.contains_key("status") || !self.conditions.iter().any(|c| c.must_be_one)
    }

    /// The columns that the export must have. A limit that is mapped and absent must not mean none.
    pub(super) fn expected_columns(&self) -> Vec<&str> {
        let is_read = |ours: &&str| {
            !self.fixed.contains_key(*ours) && (*ours != "status" || self.reads_status())
        };
        let mapped = OPTIONAL.into_iter().filter(|ours| self.columns.contains_key(*ours));
        let ours = REQUIRED.into_iter().filter(is_read).chain(mapped).map(|ours| self.column(ours));
        ours.chain(self.conditions.iter().map(|condition| condition.column.as_str())).collect()
    }
}
