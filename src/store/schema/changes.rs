//! A version of the approvals file as its changes from an earlier one.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// How each row begins in the recorded file. Inside a string, its quotes would be escaped.
const ROW_START: &str = r#"{"change_request_id":"#;

/// The text of a `document_changes` event: the pieces of the new version, in order.
///
/// New text is cut only between rows, so that `redact` finds every string in one piece.
#[derive(Debug, Serialize, Deserialize)]
pub struct Changes(Vec<Piece>);

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    /// The first byte of a stretch of the base, and the one after its last.
    Kept(usize, usize),
    New(String),
}

impl Changes {
    /// Of a version. No more can be recorded whole either.
    pub const MOST_BYTES: usize = 128 << 20;

    pub fn between(base: &str, new: &str) -> Self {
        let mut places = HashMap::new();
        for (start, row) in rows(base) {
            places.entry(row).or_insert(start);
        }
        let mut pieces = Vec::new();
        for (_, row) in rows(new) {
            match (pieces.last_mut(), places.get(row)) {
                (Some(Piece::Kept(_, end)), _) if base[*end..].starts_with(row) => {
                    *end += row.len()
                }
                (_, Some(start)) => pieces.push(Piece::Kept(*start, start + row.len())),
                (Some(Piece::New(text)), None) => text.push_str(row),
                (_, None) => pieces.push(Piece::New(row.into())),
            }
        }
        Self(pieces)
    }

    /// The new version, unless the changes do not fit `base`.
    pub fn applied_to(&self, base: &str) -> Option<String> {
        let mut text = String::with_capacity(base.len());
        for piece in &self.0 {
            text.push_str(match piece {
                Piece::Kept(start, end) => base.get(*start..*end)?,
                Piece::New(new) => new,
            });
            if text.len() > Self::MOST_BYTES {
                return None;
            }
        }
        Some(text)
    }

    /// The number of the version that version `number` is recorded against. A whole one has 0.
    ///
    /// As in Subversion's skip deltas, that is the number less its lowest bit. Of n versions each
    /// is then read in log n steps, and each change is recorded log n times.
    pub fn base_of(number: u32) -> u32 {
        number & number.saturating_sub(1)
    }
}

/// Cuts a text before each row, and gives each part with its place.
fn rows(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    memchr::memmem::find_iter(text.as_bytes(), ROW_START).chain([text.len()]).map(move |end| {
        let part = (start, &text[start..end]);
        start = end;
        part
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::policy::approval::Approval;
    use crate::testing::seeded;

    fn file(devices: &[String]) -> String {
        let row = |device: &String| Approval { device: device.clone(), ..Approval::default() };
        serde_json::to_string(&Vec::from_iter(devices.iter().map(row))).unwrap()
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn changes_give_the_new_version_and_hold_only_new_rows(
            base in prop::collection::vec("[aé\"]{1,2}", 0..12),
            new in prop::collection::vec("[aé\"]{1,2}", 0..12),
        ) {
            let stored = serde_json::to_string(&Changes::between(&file(&base), &file(&new))).unwrap();
            let changes: Changes = serde_json::from_str(&stored).unwrap();
            prop_assert_eq!(changes.applied_to(&file(&base)), Some(file(&new)));
            // A row differs by whether a comma follows it, so the last of each may be recorded anew.
            let before_last = &base[..base.len().saturating_sub(1)];
            let unseen = new.iter().filter(|device| !before_last.contains(device)).count();
            prop_assert!(stored.matches("change_request_id").count() <= unseen + 1, "{}", stored);
        }
    }

    #[test]
    fn a_stretch_that_the_base_lacks_does_not_fit() {
        for pieces in ["[[0,4]]", "[[2,1]]", "[[0,2]]"] {
            let changes: Changes = serde_json::from_str(pieces).unwrap();
            assert_eq!(changes.applied_to("aé"), None, "{pieces}");
        }
    }
}
