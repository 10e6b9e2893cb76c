//! Which of an export's columns are read, and what to say of the others.
//!
//! A limit or an argument in a column that is not read would widen its row. So a column that looks
//! like one of ours is an error, and every other is named in a warning.

use std::collections::{BTreeSet, HashSet};

use super::Mapping;
use super::mapping::{OPTIONAL, our_columns};
use crate::support::input::{FieldError, is_misspelling};

/// A real export has about a hundred columns.
const MOST_NAMED: usize = 300;
const LONGEST_NAME: usize = 80;

/// The columns of a table, or the keys of one JSON record.
pub(super) struct Columns {
    /// The position and the name of each column whose cells are looked at.
    pub wanted: Vec<(usize, String)>,
    /// Columns that look like an optional one of ours, which is there as well. Each is a mistake
    /// only in a row that has filled in the wrong one of the two.
    pub lookalikes: Vec<Lookalike>,
}

pub(super) struct Lookalike {
    pub name: String,
    pub ours: &'static str,
}

/// What was passed over in a whole file.
#[derive(Default)]
pub(super) struct Unread {
    /// Columns with one of our names, for which the mapping has another source.
    ours: BTreeSet<String>,
    others: BTreeSet<String>,
    has_more: bool,
    /// The columns of conditions that could not be checked.
    absent: BTreeSet<String>,
}

impl Columns {
    /// `names` are folded. A name that is not read may occur any number of times.
    pub fn of(
        names: &[String],
        mapping: &Mapping,
        unread: &mut Unread,
    ) -> Result<Self, FieldError> {
        let present: HashSet<&str> = names.iter().map(String::as_str).collect();
        let has = |column: &str| present.contains(column);
        let read = mapping.read_columns();
        let mut columns = Self { wanted: Vec::new(), lookalikes: Vec::new() };
        for (position, name) in names.iter().enumerate() {
            if read.contains(&name.as_str()) {
                if columns.wanted.iter().any(|(_, earlier)| earlier == name) {
                    return Err(fault(name, "it is given twice"));
                }
                columns.wanted.push((position, name.clone()));
                continue;
            }
            if name.is_empty() || mapping.ignored.contains(name) {
                continue;
            }
            unread.add(name);
            // A condition that an export may lack must not lapse for a slip in its column's name.
            let is_meant =
                |column: &&String| !has(column) && strsim::osa_distance(name, column) <= 1;
            if let Some(column) = mapping.optional.iter().find(is_meant) {
                return Err(misspelled(name, column));
            }
            for ours in mapping.taken_from_export().filter(|ours| looks_like(name, ours, mapping)) {
                if !has(mapping.column(ours)) {
                    return Err(misspelled(name, mapping.column(ours)));
                }
                if OPTIONAL.contains(&ours) && mapping.column(ours) == ours {
                    columns.wanted.push((position, name.clone()));
                    columns.lookalikes.push(Lookalike { name: name.clone(), ours });
                }
            }
        }
        // JSON may leave out what a sensitive read has no use for.
        let may_lack = ["device", "patch"].map(|ours| mapping.column(ours));
        let expected = mapping.expected_columns();
        if let Some(column) = expected.iter().find(|c| !has(c) && !may_lack.contains(c)) {
            return Err(fault(column, "it is missing"));
        }
        unread.absent.extend(mapping.optional.iter().filter(|column| !has(column)).cloned());
        Ok(columns)
    }
}

fn fault(column: &str, cause: &str) -> FieldError {
    FieldError { field: column.into(), cause: cause.into() }
}

pub(super) fn misspelled(name: &str, meant: &str) -> FieldError {
    let remedy = "If it is something else, list it under `ignore` in a mapping";
    fault(name, &format!("unknown column; did you mean `{meant}`? {remedy}"))
}

fn looks_like(name: &str, ours: &str, mapping: &Mapping) -> bool {
    // Without `(s)`, `#` and the like.
    let letters: String = name.chars().filter(|c| c.is_alphanumeric()).collect();
    let is_among = |names: &[&str]| names.contains(&letters.as_str());
    // Another system has its own uses for everyday words, and its approvers widen no row.
    let is_in_our_words = !mapping.renames_columns();
    match ours {
        "max_uses" => {
            is_misspelling(name, ours)
                || is_among(&["uses", "maxuse", "maxuses", "maximumuses", "usesmax", "maxusage"])
                || is_among(&["uselimit", "useslimit", "usagelimit", "numberofuses", "numuses"])
                || is_among(&["alloweduses", "usesallowed", "maxcalls", "maxruns", "maxcount"])
                || is_in_our_words && is_among(&["use", "usage", "limit", "max"])
        }
        "arguments" => {
            is_misspelling(name, ours)
                || is_among(&["arg", "args", "approvedarguments", "approvedargs"])
                || is_among(&["extraarguments", "extraargs", "furtherarguments", "toolarguments"])
                || is_in_our_words && is_among(&["params", "parameter", "parameters"])
        }
        // `approved_at` and `approved_on` are two slips away, and mean something else.
        "approved_by" => {
            letters.len() <= ours.len() && strsim::osa_distance(&letters, "approvedby") <= 1
                || is_in_our_words && is_among(&["approver", "approvers", "approvalby"])
        }
        // Leaving these unread approves less, and older files may have columns that look like them.
        "device_pattern" | "patch_template" => false,
        _ => is_misspelling(name, mapping.column(ours)),
    }
}

impl Unread {
    pub fn add(&mut self, name: &str) {
        if our_columns().any(|ours| ours == name) {
            self.ours.insert(name.into());
        } else if self.others.len() < MOST_NAMED {
            self.others.insert(name.chars().take(LONGEST_NAME).collect());
        } else if !self.others.contains(name) {
            self.has_more = true;
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let listed = |names: &BTreeSet<String>| Vec::from_iter(names.clone()).join(", ");
        let mut warnings = Vec::new();
        if !self.ours.is_empty() {
            warnings.push(format!(
                "these columns of ours are not read, so rows may approve more than they say: {}",
                listed(&self.ours)
            ));
        }
        if !self.absent.is_empty() {
            warnings.push(format!(
                "the mapping's conditions on these columns are not checked, since the export lacks them: {}",
                listed(&self.absent)
            ));
        }
        if !self.others.is_empty() {
            let more = if self.has_more { ", and more" } else { "" };
            warnings.push(format!("these columns are not read: {}{more}", listed(&self.others)));
        }
        warnings
    }
}
