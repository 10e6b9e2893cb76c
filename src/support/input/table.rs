//! Tables: finding the header and the separator, and telling the rows apart.

use csv::StringRecord;

use super::fold;
use crate::{Error, Result};

/// A title and notes may stand above a table's header.
const HEADER_WITHIN_ROWS: usize = 20;
const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Table<'a> {
    /// The columns' names, folded. A name may be blank, or occur twice.
    pub header: Vec<String>,
    /// How many records, the header among them, stand above the first row.
    records_above: usize,
    separator: u8,
    text: &'a str,
}

pub struct TableRow<'a> {
    pub line: usize,
    pub cells: StringRecord,
    /// The text from this row on.
    rest: &'a str,
}

impl<'a> Table<'a> {
    /// The table whose header has the `required` columns.
    pub fn with_columns(text: &'a str, required: &[&str]) -> Result<Self> {
        let table = Self::nearest(text, required)?;
        let lacking = table.lacking(required);
        if lacking.is_empty() {
            return Ok(table);
        }
        let mut cause = format!("no header row has the columns {}", lacking.join(", "));
        for name in table.header.iter().filter(|name| !required.contains(&name.as_str())) {
            if let Some(meant) = lacking.iter().find(|meant| is_misspelling(name, meant)) {
                cause += &format!("; for `{name}`, did you mean `{meant}`?");
                break;
            }
        }
        Err(Error::input(cause))
    }

    /// Takes for the header the first row that has the most of the `wanted` columns.
    pub fn nearest(text: &'a str, wanted: &[&str]) -> Result<Self> {
        let candidates = SEPARATORS.into_iter().flat_map(|separator| {
            let top = records(text, separator).take(HEADER_WITHIN_ROWS).map_while(Result::ok);
            top.enumerate().map(move |(number, record)| Self {
                header: record.iter().map(fold).collect(),
                records_above: number + 1,
                separator,
                text,
            })
        });
        candidates
            .min_by_key(|table| (table.lacking(wanted).len(), table.records_above))
            .ok_or_else(|| Error::input("the file is empty"))
    }

    fn lacking<'n>(&self, wanted: &[&'n str]) -> Vec<&'n str> {
        wanted.iter().copied().filter(|name| !self.header.iter().any(|has| has == name)).collect()
    }

    /// The rows that are not blank. An error is one of the whole file.
    pub fn rows(&self) -> impl Iterator<Item = Result<TableRow<'a>>> + use<'a> {
        let Self { text, separator, .. } = *self;
        let mut body = records(text, separator).skip(self.records_above).peekable();
        let mut line = 1;
        let mut counted = 0;
        let rows = std::iter::from_fn(move || {
            let cells = match body.next()? {
                Ok(cells) => cells,
                Err(cause) => return Some(Err(Error::input(cause))),
            };
            // The reader's own position points at any blank lines before a record.
            let position = cells.position().map_or(0, csv::Position::byte) as usize;
            let rest = text[position..].trim_start_matches(['\r', '\n']);
            let start = text.len() - rest.len();
            line += text[counted..start].matches('\n').count();
            counted = start;
            if body.peek().is_none() && ends_inside_quotes(rest, separator) {
                let cause = format!("line {line}: the file ends inside quotes");
                return Some(Err(Error::input(cause)));
            }
            Some(Ok(TableRow { line, cells, rest }))
        });
        rows.filter(|row| !row.as_ref().is_ok_and(|row| row.cells.iter().all(is_blank)))
    }

    /// Whether the row has a cell for each column, and no more.
    pub fn check_length(&self, row: &TableRow<'_>) -> Result<(), String> {
        let named = self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
        if row.cells.len() < named || !row.cells.iter().skip(self.header.len()).all(is_blank) {
            return Err(format!("{} cells, where the header has {named}", row.cells.len()));
        }
        Ok(())
    }
}

impl TableRow<'_> {
    /// Whether a cell of several lines has text after its closing quote. Then a stray quote has
    /// most likely paired up with one of a later row, and where rows begin is in doubt.
    pub fn has_runaway_quote(&self) -> bool {
        let mut rest = self.rest;
        for cell in &self.cells {
            let written = match rest.starts_with('"') {
                true => format!("\"{}\"", cell.replace('"', "\"\"")),
                false => cell.to_owned(),
            };
            let Some(after) = rest.strip_prefix(&written) else {
                return cell.contains(['\n', '\r']) && !is_padded(rest, cell);
            };
            // Past the separator.
            rest = after.get(1..).unwrap_or_default();
        }
        false
    }
}

/// Whether nothing but spaces follows the closing quote of the cell that `text` begins with.
fn is_padded(text: &str, cell: &str) -> bool {
    let quoted = cell.trim_end_matches(' ').replace('"', "\"\"");
    let after = text.strip_prefix('"').and_then(|text| text.strip_prefix(&quoted));
    after.is_some_and(|after| after.trim_start_matches(' ').starts_with('"'))
}

/// Whether `name` is `meant` but for a slip of the fingers, or two in a long name.
pub fn is_misspelling(name: &str, meant: &str) -> bool {
    let slips = if meant.len() < 8 { 1 } else { 2 };
    name.len().abs_diff(meant.len()) <= slips && strsim::osa_distance(name, meant) <= slips
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

fn records(text: &str, separator: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder.from_reader(text.as_bytes()).into_records()
}

/// Whether more text after the last record would become part of it.
fn ends_inside_quotes(last: &str, separator: u8) -> bool {
    records(&format!("{last}\nx"), separator).count() == 1
}
