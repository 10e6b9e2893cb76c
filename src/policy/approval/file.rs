//! Reading an approvals file.
//!
//! Any one row is enough to approve a call, and no row takes back what another approves. So leaving
//! out a bad row can only approve less, and the others stand, even those that share its count of
//! uses. Only a file whose rows or columns are in doubt is refused as a whole.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::row::{self, RowError};
use super::{APPROVED, Approvals, Mapping, records};
use crate::Result;
use crate::ledger::proof::Hash;

const MOST_BAD_ROWS_LISTED: usize = 1000;
/// A cause quotes its cell, which may be of any length.
const LONGEST_CAUSE: usize = 400;

/// The rows that could not be read. They approve nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BadRows {
    pub count: usize,
    /// The place and the cause of each, up to a limit.
    pub listed: Vec<String>,
}

/// What the operator should hear about a file. It is not recorded.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    pub(super) warnings: Vec<String>,
    /// Set if no row approves anything, and a flag or an export setting would change that.
    pub missing_setting: Option<String>,
}

impl Approvals {
    pub fn parse(bytes: Vec<u8>, mapping: &Mapping) -> Result<Self> {
        let sha256 = Hash::sha256(&bytes);
        let mut warnings = Vec::from_iter(mapping.encoding.doubt(&bytes));
        let text = mapping.encoding.decode(&bytes, 1).map_err(|error| {
            error.with_hint(
                "a mapping's `encoding` does the same. ServiceNow writes CSV in windows-1252, \
                 unless its property glide.export.csv.charset says otherwise",
            )
        })?;
        drop(bytes);

        let mut rows = Vec::new();
        let mut bad_rows = BadRows::default();
        let mut missing_setting = None;
        let unread = records::split(&text, mapping, &mut |place, record| match record
            .map_err(RowError::from)
            .and_then(|record| row::read(&record, mapping))
        {
            Ok(row) => rows.push(row),
            Err(RowError { error, needs_setting }) => {
                if needs_setting && missing_setting.is_none() {
                    missing_setting = Some(describe(place, &error));
                }
                bad_rows.count += 1;
                if bad_rows.listed.len() < MOST_BAD_ROWS_LISTED {
                    bad_rows.listed.push(describe(place, &error));
                }
            }
        })?;
        if rows.iter().any(|row| row.status == APPROVED) {
            missing_setting = None;
        }
        warnings.extend(unread.warnings());
        Ok(Self { bad_rows, notes: Notes { warnings, missing_setting }, ..Self::new(sha256, rows) })
    }
}

/// A long cause loses its middle, since the remedy stands at its end.
fn describe(place: &dyn Display, cause: &dyn Display) -> String {
    let mut cause = cause.to_string();
    if cause.len() > LONGEST_CAUSE {
        let from = cause.floor_char_boundary(LONGEST_CAUSE / 2);
        let to = cause.ceil_char_boundary(cause.len() - LONGEST_CAUSE / 2);
        cause.replace_range(from..to, "...");
    }
    format!("{place}: {cause}")
}

impl BadRows {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// A message for each of the first `most`, and one for the rest.
    pub fn messages(&self, most: usize) -> Vec<String> {
        let first = self.listed.iter().take(most);
        let mut messages: Vec<_> =
            first.map(|row| format!("{row} (this row approves nothing)")).collect();
        if self.count > messages.len() {
            messages.push(format!("{} more bad rows approve nothing", self.count - messages.len()));
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "change_request_id,status,tool,device,patch,window_start,window_end\n";

    #[test]
    fn a_file_without_bad_rows_is_recorded_as_the_first_release_recorded_it() {
        let text = format!("{HEADER}C,approved,t,r1,p,2026-03-14T22:00Z,\n");
        let earlier = r#"{"sha256":"c2826fa7eba15b51cd0a7a638825e9850158e60c6391b0669c3602adb9473a4d","rows":[{"change_request_id":"C","status":"approved","tool":"t","device":"r1","patch":"p","window_start":"2026-03-14T22:00:00Z","window_end":null,"max_uses":null,"arguments":{},"approved_by":""}]}"#;
        let approvals = Approvals::parse(text.into(), &Mapping::default()).unwrap();
        assert_eq!(serde_json::to_string(&approvals).unwrap(), earlier);
        assert_eq!(serde_json::from_str::<Approvals>(earlier).unwrap().rows, approvals.rows);
    }

    #[test]
    fn the_record_of_bad_rows_is_bounded() {
        let long = format!("C,approved,t,r1,p,{},\n", "é".repeat(100_000));
        let text = [HEADER, &long, &"x\n".repeat(2000)].concat();
        let bad_rows = Approvals::parse(text.into(), &Mapping::default()).unwrap().bad_rows;
        assert_eq!((bad_rows.count, bad_rows.listed.len()), (2001, MOST_BAD_ROWS_LISTED));
        assert!(bad_rows.listed[0].len() < 500 && bad_rows.listed[0].ends_with("`time_format`"));
        assert_eq!(bad_rows.messages(1)[1], "2000 more bad rows approve nothing");
    }
}
