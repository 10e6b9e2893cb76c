//! Files of records: JSON Lines, a JSON array, or a table with a header.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::{FieldError, Table, TableRow, json, spans};
use crate::{Error, Result};

/// One record, and where it stood.
#[derive(Debug)]
pub struct Row<'a> {
    pub line: usize,
    pub value: Value,
    source: &'a str,
}

impl Row<'_> {
    /// Names the line of the field, which in an indented record is not the record's first.
    pub fn error(&self, error: FieldError) -> Error {
        let offset = error.field.split('.').fold(0, |from, part| {
            let key = format!("\"{}\"", part.split('[').next().unwrap_or(part));
            self.source[from..].find(&key).map_or(from, |found| from + found)
        });
        let line = self.line + self.source[..offset].matches('\n').count();
        Error::input(error).within(format_args!("line {line}"))
    }
}

pub type Rows<'a> = Box<dyn Iterator<Item = Result<Row<'a>>> + 'a>;

/// Whether a file of records is JSON, and not a table.
pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

/// The records of a JSON file, or else of a table whose header has the `required` columns. `text`
/// may be a piece of its file, though only JSON Lines has pieces past the first line.
pub fn rows_from<'a>(text: &'a str, first_line: usize, required: &[&str]) -> Result<Rows<'a>> {
    if is_json(text) { json_rows(text, first_line) } else { table_rows(text, required) }
}

/// The records of JSON Lines or of a JSON array. `top` is the number of the first line.
pub fn json_rows(text: &str, top: usize) -> Result<Rows<'_>> {
    Ok(parsed(json_records(text, top)?))
}

/// The JSON values that follow on in a text, even if they are lists.
pub fn json_values(text: &str, top: usize) -> Result<Rows<'_>> {
    Ok(parsed(with_lines(text, top, spans::values(text))))
}

fn parsed<'a>(records: impl Iterator<Item = Result<JsonRecord<'a>>> + 'a) -> Rows<'a> {
    Box::new(records.map(|record| {
        let JsonRecord { line, source } = record?;
        let value = json::parse(source).map_err(|error| json::syntax_error(&error, line))?;
        Ok(Row { line, value, source })
    }))
}

/// A record whose syntax has been checked, and of which nothing has been read yet.
pub struct JsonRecord<'a> {
    pub line: usize,
    pub source: &'a str,
}

/// As [`json_rows`], for a reader that wants only some of each record.
pub fn json_records(
    text: &str,
    top: usize,
) -> Result<impl Iterator<Item = Result<JsonRecord<'_>>>> {
    let sources: Box<dyn Iterator<Item = serde_json::Result<&str>>> =
        if text.trim_start().starts_with('[') {
            serde_json::from_str::<Vec<IgnoredAny>>(text)
                .map_err(|e| json::syntax_error(&e, top))?;
            Box::new(spans::members(text).map(Ok))
        } else {
            Box::new(spans::values(text))
        };
    Ok(with_lines(text, top, sources))
}

/// `sources` are parts of `text`, in order.
fn with_lines<'a>(
    text: &'a str,
    top: usize,
    sources: impl Iterator<Item = serde_json::Result<&'a str>>,
) -> impl Iterator<Item = Result<JsonRecord<'a>>> {
    let mut line = top;
    let mut counted = 0;
    sources.map(move |source| {
        let source = source.map_err(|error| {
            // A record that is cut short is only noticed in the next one.
            let rest = &text[counted..];
            let begins = line + rest[..rest.len() - rest.trim_start().len()].matches('\n').count();
            match json::syntax_error(&error, top) {
                cause if begins + 1 == top + error.line() => cause,
                cause => cause.within(format_args!("the record from line {begins}")),
            }
        })?;
        let start = source.as_ptr().addr() - text.as_ptr().addr();
        let first_line = line + text[counted..start].matches('\n').count();
        line = first_line + source.matches('\n').count();
        counted = start + source.len();
        Ok(JsonRecord { line: first_line, source })
    })
}

fn table_rows<'a>(text: &'a str, required: &[&str]) -> Result<Rows<'a>> {
    let table = Table::with_columns(text, required)?;
    let rows = table.rows().map(move |row| {
        let row = row?;
        match cells(&table, &row) {
            Ok(cells) => Ok(Row { line: row.line, value: cells.into(), source: "" }),
            Err(cause) => Err(Error::input(format!("line {}: {cause}", row.line))),
        }
    });
    // A row may have text only in columns without a name.
    Ok(Box::new(
        rows.filter(|row| !matches!(row, Ok(Row { value: Value::Object(o), .. }) if o.is_empty())),
    ))
}

fn cells(table: &Table<'_>, row: &TableRow<'_>) -> Result<Map<String, Value>, String> {
    table.check_length(row)?;
    let mut cells = Map::new();
    for (name, cell) in table.header.iter().zip(&row.cells).filter(|(name, _)| !name.is_empty()) {
        if cells.insert(name.clone(), cell.into()).is_some() {
            return Err(format!("the header has the column `{name}` twice"));
        }
    }
    Ok(cells)
}
