//! An event as the gate's state takes it in, whether it was just written or has been read back.

use serde::de::DeserializeOwned;

use super::stored::parse_text;
use crate::ledger::{Absence, Seq};
use crate::store::{Body, Stored};
use crate::{Error, Result};

/// All that an event says, and nothing of where it is stored.
#[derive(Clone, Debug)]
pub struct Logged {
    pub seq: Seq,
    pub body: Body,
    pub texts: Vec<Result<String, Absence>>,
}

impl Logged {
    pub fn of(stored: &Stored) -> Result<Self> {
        let texts = stored.entry.texts()?.into_iter().map(|text| text.content().map(Into::into));
        Ok(Self { seq: stored.seq(), body: stored.event.body.clone(), texts: texts.collect() })
    }

    /// As [`Stored::text`].
    pub fn text(&self, slot: usize) -> Result<Result<&str, Absence>> {
        let text = self.texts.get(slot).ok_or_else(|| self.malformed("it lacks a text"))?;
        Ok(text.as_deref().map_err(|absence| *absence))
    }

    /// As [`Stored::json`].
    pub fn json<T: DeserializeOwned>(&self, slot: usize) -> Result<Result<T, Absence>> {
        parse_text(self.seq, self.text(slot)?)
    }

    pub fn malformed(&self, cause: &str) -> Error {
        Error::damaged(format!("event {}: {cause}", self.seq))
    }
}
