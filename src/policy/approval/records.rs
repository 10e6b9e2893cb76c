//! Splitting an approvals file into records.
//!
//! Only the cells that are wanted are parsed. Whatever the others hold, be it half an emoji or a
//! key twice, spoils nothing.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Map, Value};

use super::Mapping;
use super::columns::{Columns, Unread};
use crate::support::input::{self, FieldError, Table, fold, json, spans};
use crate::{Error, Result};

/// The keys under which REST interfaces put their records.
const WRAPPERS: [&str; 3] = ["approvals", "result", "records"];

/// The wanted cells of one record, by the export's names.
pub(super) struct Record<'a> {
    pub cells: Map<String, Value>,
    pub columns: &'a Columns,
}

/// Takes a record's place, and the record or what is wrong with it.
type Take<'a> = dyn FnMut(&dyn fmt::Display, Result<Record<'_>, FieldError>) + 'a;

/// Gives each record to `take`, and returns what was not read. An error is one of the whole file.
pub(super) fn split(text: &str, mapping: &Mapping, take: &mut Take<'_>) -> Result<Unread> {
    if input::is_json(text) {
        split_json(text, mapping, take)
    } else {
        split_table(text, mapping, take)
    }
}

fn split_table(text: &str, mapping: &Mapping, take: &mut Take<'_>) -> Result<Unread> {
    if text.trim().is_empty() {
        return Err(Error::input("it is empty, so it may be cut short"));
    }
    let table = Table::with_columns(text, &mapping.expected_columns())?;
    // Cut within its last cell, a table could approve `mtu 90` for `mtu 9000`.
    if !text.ends_with(['\n', '\r']) {
        return Err(Error::input("it does not end with a line break, so it may be cut short"));
    }
    let mut unread = Unread::default();
    let columns = Columns::of(&table.header, mapping, &mut unread)
        .map_err(|error| Error::input(error).within("the header"))?;
    let mut edges = [table.header.first(), table.header.last()].into_iter().flatten();
    let is_patch_at_an_edge = edges.any(|name| name == mapping.column("patch"));
    let mut nameless = BTreeSet::new();
    for row in table.rows() {
        let row = row?;
        let place = format_args!("line {}", row.line);
        // What follows may be the inside of a cell, written by anyone who can comment on a ticket.
        if row.has_runaway_quote() {
            let cause =
                "a quote is not closed where its cell ends, so the rows cannot be told apart";
            return Err(Error::input(cause).within(place));
        }
        if let Err(cause) = table.check_length(&row) {
            // Then the row next to this one would approve a part of its patch.
            if is_patch_at_an_edge && row.cells.len() < table.header.len() {
                let doubt = "so it may be a line of a patch that lacks its quotes";
                return Err(Error::input(cause).and(doubt).within(place));
            }
            take(&place, Err(FieldError { field: String::new(), cause }));
            continue;
        }
        for (position, (name, cell)) in table.header.iter().zip(&row.cells).enumerate() {
            if name.is_empty() && !cell.trim().is_empty() {
                nameless.insert(position + 1);
            }
        }
        let cell = |(position, name): &(usize, String)| (name.clone(), row.cells[*position].into());
        let cells = columns.wanted.iter().map(cell).collect();
        take(&place, Ok(Record { cells, columns: &columns }));
    }
    for number in nameless {
        unread.add(&format!("column {number} (no name)"));
    }
    Ok(unread)
}

fn split_json(text: &str, mapping: &Mapping, take: &mut Take<'_>) -> Result<Unread> {
    let mut reader = JsonReader::new(mapping);
    let is_list = text.trim_start().starts_with('[');
    for (number, record) in input::json_records(text, 1)?.enumerate() {
        let record = record?;
        let object = Object::parse(record.source);
        let Some((wrapper, items)) = object.as_ref().and_then(Object::wrapped_records) else {
            // A whole export may stand on one line.
            let item = if is_list { format!(", record {}", number + 1) } else { String::new() };
            reader.read(&format_args!("line {}{item}", record.line), object, take);
            continue;
        };
        for name in object.iter().flat_map(|object| &object.names).filter(|name| *name != wrapper) {
            reader.unread.add(name);
        }
        let mut line = record.line;
        let mut counted = 0;
        for (number, item) in items.iter().enumerate() {
            let start = item.as_ptr().addr() - record.source.as_ptr().addr();
            line += record.source[counted..start].matches('\n').count();
            counted = start;
            let place = format_args!("line {line}, {wrapper}[{number}]");
            reader.read(&place, Object::parse(item), take);
        }
    }
    match reader.first_misfit {
        // As with a table's header, it is the file that has the wrong columns.
        Some(error) if reader.last_fit.is_none() => Err(error),
        _ => Ok(reader.unread),
    }
}

struct JsonReader<'a> {
    mapping: &'a Mapping,
    unread: Unread,
    /// The keys of the last record that had the right ones. The next most likely has the same.
    last_fit: Option<(Vec<String>, Columns)>,
    first_misfit: Option<Error>,
}

impl<'a> JsonReader<'a> {
    fn new(mapping: &'a Mapping) -> Self {
        Self { mapping, unread: Unread::default(), last_fit: None, first_misfit: None }
    }

    fn read(&mut self, place: &dyn fmt::Display, object: Option<Object<'_>>, take: &mut Take<'_>) {
        let no_object = || FieldError { field: String::new(), cause: "expected an object".into() };
        let fitted = object.ok_or_else(no_object).and_then(|Object { names, values }| {
            if self.last_fit.as_ref().is_none_or(|(last, _)| *last != names) {
                let columns = Columns::of(&names, self.mapping, &mut self.unread)?;
                self.last_fit = Some((names, columns));
            }
            Ok(values)
        });
        match fitted {
            Ok(values) => {
                let (_, columns) = self.last_fit.as_ref().expect("this record fits");
                take(place, json_cells(&values, columns).map(|cells| Record { cells, columns }));
            }
            Err(error) => {
                self.first_misfit.get_or_insert_with(|| Error::input(&error).within(place));
                take(place, Err(error));
            }
        }
    }
}

fn json_cells(values: &[&str], columns: &Columns) -> Result<Map<String, Value>, FieldError> {
    let mut cells = Map::new();
    for (position, name) in &columns.wanted {
        let source = values[*position];
        let value = json::parse(source).map_err(|error| {
            let cause = if json::without_half_surrogates(source) != source {
                "it has half of a surrogate pair, so its text was cut".into()
            } else {
                format!("{error} of its value")
            };
            FieldError { field: name.clone(), cause }
        })?;
        cells.insert(name.clone(), value);
    }
    Ok(cells)
}

/// A JSON object with its keys folded, and its values not yet parsed.
struct Object<'a> {
    names: Vec<String>,
    values: Vec<&'a str>,
}

impl<'a> Object<'a> {
    /// `None` if the text does not begin with an object.
    fn parse(source: &'a str) -> Option<Self> {
        if !source.trim_start().starts_with('{') {
            return None;
        }
        let mut object = Self { names: Vec::new(), values: Vec::new() };
        let mut members = spans::members(source);
        while let Some(key) = members.next() {
            let key: String = serde_json::from_str(&json::without_half_surrogates(key)).ok()?;
            object.names.push(fold(&key));
            object.values.push(members.next().unwrap_or_default());
        }
        Some(object)
    }

    /// The wrapper's key and its records, if this object only wraps them.
    fn wrapped_records(&self) -> Option<(&'static str, Vec<&'a str>)> {
        WRAPPERS.into_iter().find_map(|wrapper| {
            let mut entries = self.names.iter().zip(&self.values);
            let (_, value) = entries.find(|(name, _)| *name == wrapper)?;
            // Of two lists under one key, neither can be trusted to be the whole.
            if entries.any(|(name, _)| name == wrapper) {
                return None;
            }
            // ServiceNow gives a single change without a list around it.
            if self.names.len() == 1 && value.starts_with('{') {
                return Some((wrapper, vec![*value]));
            }
            value.starts_with('[').then(|| (wrapper, spans::members(value).collect()))
        })
    }
}

/// Whether a file whose first record has these keys is meant as approvals, with or without mistakes.
pub fn are_approval_keys(keys: &[String], mapping: &Mapping) -> bool {
    let expected = mapping.expected_columns();
    let shared = keys.iter().filter(|key| expected.contains(&key.as_str())).count();
    shared >= 2 || keys.iter().any(|key| WRAPPERS.contains(&key.as_str()))
}

/// The folded keys of the first record of a JSON file, as far as it can be read.
pub fn first_keys(text: &str) -> Vec<String> {
    let text = text.trim_start();
    Object::parse(text.strip_prefix('[').unwrap_or(text)).map_or(Vec::new(), |first| first.names)
}
