//! Parquet tables for analytics tools.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::Ledger;
use super::ledger::signed_part;
use crate::Result;
use crate::analyze::export::{self, Dataset};
use crate::ledger::Reader;
use crate::store::{Archive, Selection, keys};
use crate::support::observer::warn;

/// The options of `gateledger export`.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// The trials to export.
    pub selection: Selection,
    /// Also write the table `messages`, which has the conversations.
    pub messages: bool,
    /// How to reach a bucket, under the names of the usual variables, such as `AWS_ACCESS_KEY_ID`.
    pub s3: BTreeMap<String, String>,
}

/// What an export wrote.
#[derive(Debug, Serialize)]
pub struct Exported(export::Exported);

impl Exported {
    /// Each table's name, with the number of its rows.
    pub fn rows(&self) -> impl Iterator<Item = (&'static str, u64)> {
        export::TABLES.into_iter().filter_map(|table| Some((table, *self.0.rows.get(table)?)))
    }

    /// Whether the manifest is signed, which takes the ledger's key.
    pub fn is_signed(&self) -> bool {
        self.0.signed
    }
}

impl Ledger {
    /// Writes Parquet tables and a manifest to a folder, or to `s3://BUCKET/PREFIX`.
    pub fn export(&self, place: impl AsRef<Path>, options: &ExportOptions) -> Result<Exported> {
        let _observed = self.observed();
        let (key, reader) = if self.is_bundle() {
            (None, self.read_bundle()?)
        } else {
            let key = self.keyring.find(&self.layout.read_identity()?)?;
            let reader = Reader::open_caught_up(&self.layout, keys::of_body, key.as_ref())?;
            (key, signed_part(reader))
        };
        let archive = Archive::new(&reader)?;
        let dataset = Dataset::at(place.as_ref(), &options.s3)?;
        let exported =
            export::export(&archive, &options.selection, options.messages, &dataset, key.as_ref())?;
        if !exported.signed {
            warn("the manifest is unsigned, since this user lacks the ledger's signing key");
        }
        Ok(Exported(exported))
    }
}
