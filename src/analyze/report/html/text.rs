//! Users' and models' text, as a page shows it.

use crate::support::escape;

/// Text with what could reorder or hide it spelled out.
pub fn plain(text: &str) -> String {
    text.lines().map(escape::terminal).collect::<Vec<_>>().join("\n")
}
