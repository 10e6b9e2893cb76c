//! Writing rows to one Parquet file, in bounded batches.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{
    BooleanBuilder, Float64Builder, Int64Builder, StringBuilder, TimestampMicrosecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use crate::ledger::FORMAT_VERSION;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::store::Time;
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};

const BATCH_ROWS: usize = 1024;
const BATCH_TEXT_BYTES: usize = 8 << 20;
const ROW_GROUP_ROWS: usize = 1 << 17;
const ROW_GROUP_BYTES: usize = 12 << 20;
/// Hardly two rows share a value of these, so a dictionary would only cost.
const MOSTLY_DISTINCT: [&str; 6] = ["seq", "time", "hash", "trial", "source_trial", "reply_id"];

pub trait Row: Sized {
    const TABLE: &'static str;

    fn columns() -> Vec<(&'static str, Get<Self>)>;
}

/// A column's type, with how to get its value from a row.
pub enum Get<R> {
    Text(fn(&R) -> Option<Cow<'_, str>>),
    /// As text, in hex.
    Digest(fn(&R) -> Option<Hash>),
    /// As text, in decimal.
    Id(fn(&R) -> Option<Seq>),
    Flag(fn(&R) -> Option<bool>),
    Integer(fn(&R) -> Option<u64>),
    Real(fn(&R) -> Option<f64>),
    Time(fn(&R) -> Option<Time>),
}

enum Column<R> {
    Text(fn(&R) -> Option<Cow<'_, str>>, StringBuilder),
    Digest(fn(&R) -> Option<Hash>, StringBuilder, Option<(Hash, String)>),
    Id(fn(&R) -> Option<Seq>, StringBuilder, Option<(Seq, String)>),
    Flag(fn(&R) -> Option<bool>, BooleanBuilder),
    Integer(fn(&R) -> Option<u64>, Int64Builder),
    Real(fn(&R) -> Option<f64>, Float64Builder),
    Time(fn(&R) -> Option<Time>, TimestampMicrosecondBuilder),
}

/// A value as text. Most repeat the `last`.
fn shown<T: Display + PartialEq>(value: Option<T>, last: &mut Option<(T, String)>) -> Option<&str> {
    let value = value?;
    if last.as_ref().is_none_or(|(other, _)| *other != value) {
        let mut text = last.take().map(|(_, text)| text).unwrap_or_default();
        text.clear();
        write!(text, "{value}").ok()?;
        *last = Some((value, text));
    }
    last.as_ref().map(|(_, text)| text.as_str())
}

impl<R> Column<R> {
    fn new(get: Get<R>) -> Self {
        match get {
            Get::Text(get) => Self::Text(get, StringBuilder::new()),
            Get::Digest(get) => Self::Digest(get, StringBuilder::new(), None),
            Get::Id(get) => Self::Id(get, StringBuilder::new(), None),
            Get::Flag(get) => Self::Flag(get, BooleanBuilder::new()),
            Get::Integer(get) => Self::Integer(get, Int64Builder::new()),
            Get::Real(get) => Self::Real(get, Float64Builder::new()),
            Get::Time(get) => {
                Self::Time(get, TimestampMicrosecondBuilder::new().with_timezone("+00:00"))
            }
        }
    }

    /// Adds the row's value, and gives the bytes of text that the column now holds.
    fn push(&mut self, row: &R) -> usize {
        match self {
            Self::Text(get, values) => {
                values.append_option(get(row));
                return values.values_slice().len();
            }
            Self::Digest(get, values, last) => values.append_option(shown(get(row), last)),
            Self::Id(get, values, last) => values.append_option(shown(get(row), last)),
            Self::Flag(get, values) => values.append_option(get(row)),
            Self::Integer(get, values) => values.append_option(get(row).map(u64::cast_signed)),
            Self::Real(get, values) => values.append_option(get(row)),
            Self::Time(get, values) => values.append_option(get(row).map(|time| time.0)),
        }
        0
    }

    fn take(&mut self) -> ArrayRef {
        match self {
            Self::Text(_, values) | Self::Digest(_, values, _) | Self::Id(_, values, _) => {
                Arc::new(values.finish())
            }
            Self::Flag(_, values) => Arc::new(values.finish()),
            Self::Integer(_, values) => Arc::new(values.finish()),
            Self::Real(_, values) => Arc::new(values.finish()),
            Self::Time(_, values) => Arc::new(values.finish()),
        }
    }
}

pub struct TableFile<R> {
    name: String,
    path: PathBuf,
    columns: Vec<(&'static str, Column<R>)>,
    writer: ArrowWriter<File>,
    rows: usize,
}

fn batch_of<R>(columns: &mut [(&str, Column<R>)]) -> Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(
        columns.iter_mut().map(|(name, column)| (*name, column.take(), true)),
    )
    .map_err(Error::io)
}

impl<R: Row> TableFile<R> {
    pub fn create(dir: &Path, name: String) -> Result<Self> {
        let path = dir.join(&name);
        path.parent().map_or(Ok(()), durable::create_dir)?;
        let mut columns: Vec<_> =
            R::columns().into_iter().map(|(name, get)| (name, Column::new(get))).collect();
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_key_value_metadata(Some(vec![KeyValue::new(
                "gateledger.schema_version".into(),
                FORMAT_VERSION.to_string(),
            )]));
        let properties = MOSTLY_DISTINCT
            .into_iter()
            .fold(properties, |all, name| all.set_column_dictionary_enabled(name.into(), false));
        // The Arrow schema would only carry the zone's spelling, where Parquet's own says UTC.
        let options = parquet::arrow::arrow_writer::ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(
            File::create(&path).at(&path)?,
            batch_of(&mut columns)?.schema(),
            options,
        );
        Ok(Self {
            writer: writer.map_err(|cause| Error::io(cause).within(path.display()))?,
            name,
            path,
            columns,
            rows: 0,
        })
    }

    pub fn push(&mut self, row: &R) -> Result<()> {
        let text_bytes: usize = self.columns.iter_mut().map(|(_, column)| column.push(row)).sum();
        self.rows += 1;
        if self.rows.is_multiple_of(BATCH_ROWS) || text_bytes > BATCH_TEXT_BYTES {
            self.write_batch()
        } else {
            Ok(())
        }
    }

    fn write_batch(&mut self) -> Result<()> {
        let written = self.writer.write(&batch_of(&mut self.columns)?);
        let flushed = written.and_then(|()| {
            if self.writer.memory_size() > ROW_GROUP_BYTES { self.writer.flush() } else { Ok(()) }
        });
        flushed.map_err(|cause| Error::io(cause).within(self.path.display()))
    }

    /// The file's name and its number of rows.
    pub fn finish(mut self) -> Result<(String, u64)> {
        self.write_batch()?;
        let file = self
            .writer
            .into_inner()
            .map_err(|cause| Error::io(cause).within(self.path.display()))?;
        file.sync_all().at(&self.path)?;
        Ok((self.name, self.rows as u64))
    }
}
