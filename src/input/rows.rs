//! Files of records: JSON Lines, a JSON array, or a table with a header.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{FieldError, fold, json};
use crate::{Error, Result};

/// A title and notes may stand above a table's header.
const HEADER_WITHIN_ROWS: usize = 20;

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

/// The records of a JSON file, or else of a table whose header has the `required` columns.
pub fn rows<'a>(text: &'a str, required: &[&str]) -> Result<Rows<'a>> {
    rows_from(text, 1, required)
}

/// As [`rows`], for a piece of a file. Only JSON Lines has pieces past the first line.
pub fn rows_from<'a>(text: &'a str, first_line: usize, required: &[&str]) -> Result<Rows<'a>> {
    if text.trim_start().starts_with(['{', '[']) {
        json_rows(text, first_line)
    } else {
        table_rows(text, required)
    }
}

/// The records of JSON Lines or of a JSON array. `top` is the number of the first line.
pub fn json_rows(text: &str, top: usize) -> Result<Rows<'_>> {
    let sources: Box<dyn Iterator<Item = serde_json::Result<&RawValue>>> =
        if text.trim_start().starts_with('[') {
            let items: Vec<&RawValue> =
                serde_json::from_str(text).map_err(|e| json::syntax_error(&e, top))?;
            Box::new(items.into_iter().map(Ok))
        } else {
            Box::new(serde_json::Deserializer::from_str(text).into_iter())
        };
    let (mut line, mut counted) = (top, 0);
    Ok(Box::new(sources.map(move |source| {
        let source = source.map_err(|error| {
            // A record that is cut short is only noticed in the next one.
            let rest = &text[counted..];
            let begins = line + rest[..rest.len() - rest.trim_start().len()].matches('\n').count();
            match json::syntax_error(&error, top) {
                cause if begins + 1 == top + error.line() => cause,
                cause => cause.within(format_args!("the record from line {begins}")),
            }
        })?;
        let source = source.get();
        let start = source.as_ptr().addr() - text.as_ptr().addr();
        let first_line = line + text[counted..start].matches('\n').count();
        (line, counted) = (first_line + source.matches('\n').count(), start + source.len());
        let value = json::parse(source).map_err(|error| json::syntax_error(&error, first_line))?;
        Ok(Row { line: first_line, value, source })
    })))
}

fn records(text: &str, delimiter: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder.from_reader(text.as_bytes()).into_records()
}

fn table_rows<'a>(text: &'a str, required: &[&str]) -> Result<Rows<'a>> {
    let candidates = b",;\t|".iter().flat_map(|&delimiter| {
        let top = records(text, delimiter).take(HEADER_WITHIN_ROWS).map_while(Result::ok);
        top.enumerate().map(move |(number, record)| {
            let header: Vec<String> = record.iter().map(fold).collect();
            let lacking: Vec<&str> =
                required.iter().copied().filter(|r| !header.iter().any(|h| h == r)).collect();
            (lacking, number, delimiter, header)
        })
    });
    let best = candidates.min_by_key(|(lacking, number, ..)| (lacking.len(), *number));
    let (lacking, number, delimiter, header) =
        best.ok_or_else(|| Error::input("the file is empty"))?;
    if !lacking.is_empty() {
        return Err(Error::input(format!("no header row has the columns {}", lacking.join(", "))));
    }
    let mut body = records(text, delimiter).skip(number + 1).peekable();
    let (mut line, mut counted) = (1, 0);
    let rows = std::iter::from_fn(move || {
        let record = match body.next()? {
            Ok(record) => record,
            Err(cause) => return Some(Err(Error::input(cause))),
        };
        // The reader's own position points at any blank lines before a record.
        let rest = text[record.position().map_or(0, csv::Position::byte) as usize..]
            .trim_start_matches(['\r', '\n']);
        line += text[counted..text.len() - rest.len()].matches('\n').count();
        counted = text.len() - rest.len();
        let cells = match body.peek() {
            None if ends_inside_quotes(rest, delimiter) => {
                Err("the file ends inside quotes".into())
            }
            _ => cells(&header, &record),
        };
        Some(match cells {
            Ok(cells) => Ok(Row { line, value: cells.into(), source: "" }),
            Err(cause) => Err(Error::input(format!("line {line}: {cause}"))),
        })
    });
    Ok(Box::new(
        rows.filter(|row| !matches!(row, Ok(Row { value: Value::Object(o), .. }) if o.is_empty())),
    ))
}

/// Whether more text after the last record would become part of it.
fn ends_inside_quotes(last: &str, delimiter: u8) -> bool {
    records(&format!("{last}\nx"), delimiter).count() == 1
}

fn cells(header: &[String], record: &csv::StringRecord) -> Result<Map<String, Value>, String> {
    let mut cells = Map::new();
    if record.iter().all(|cell| cell.trim().is_empty()) {
        return Ok(cells);
    }
    let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    if record.len() < named || record.iter().skip(header.len()).any(|cell| !cell.trim().is_empty())
    {
        return Err(format!("{} cells, where the header has {named}", record.len()));
    }
    for (name, cell) in header.iter().zip(record).filter(|(name, _)| !name.is_empty()) {
        if cells.insert(name.clone(), cell.into()).is_some() {
            return Err(format!("the header has the column `{name}` twice"));
        }
    }
    Ok(cells)
}
