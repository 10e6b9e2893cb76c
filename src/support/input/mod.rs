//! The one reader of users' files: encodings, JSON, tables, and fields as people type them.

mod fields;
mod framing;
pub mod gzip;
pub mod json;
mod pieces;
mod rows;
pub mod spans;
mod table;
mod text;
mod time;

pub use fields::{FieldError, Fields, fold, nearest, same_word};
pub use pieces::{Piece, Pieces};
pub use rows::{JsonRecord, Row, is_json, json_records, json_rows, json_values, rows_from};
pub use table::{Table, TableRow, is_misspelling};
pub use text::{Encoding, MAX_FILE_BYTES, line_and_column, read_bytes, read_text};
pub use time::{TimeError, TimeFormat, Zone, parse_time, read_time};

use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// `path` if it is a file; else the files below it that have one of these endings, in order, and
/// the number of others. Hidden files and folders are passed over.
pub fn files_under(path: &Path, endings: &[&str]) -> Result<(Vec<PathBuf>, usize)> {
    let hidden = |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    let mut others = 0;
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !hidden(entry)) {
        let entry = entry.map_err(|error| {
            let place = error.path().unwrap_or(path).display().to_string();
            let cause = error.io_error().map_or("a link forms a loop".into(), ToString::to_string);
            Error::io(cause).within(place)
        })?;
        let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
        let has_ending =
            |ending: &&str| name.strip_suffix(ending).is_some_and(|s| s.ends_with('.'));
        if entry.file_type().is_dir() {
            continue;
        } else if entry.depth() == 0 || endings.iter().any(has_ending) {
            files.push(entry.into_path());
        } else {
            others += 1;
        }
    }
    Ok((files, others))
}

/// Reads TOML, naming the line and column of a mistake.
pub fn toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    ::toml::from_str(text).map_err(|error| {
        let (line, column) = line_and_column(text, error.span().map_or(0, |span| span.start));
        Error::input(format!("line {line}, column {column}: {}", error.message().trim_end()))
    })
}
