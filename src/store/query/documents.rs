//! A document's text, which may be recorded as changes from an earlier version.

use super::{Archive, Stored};
use crate::Result;
use crate::ledger::{Absence, Seq};
use crate::store::{Body, Changes, DocumentKind, slot};

impl Archive<'_> {
    /// The event `seq`, its base, and so on to the version that is recorded whole.
    pub fn versions_under(&self, seq: Seq) -> Result<Vec<Stored>> {
        let mut versions = vec![self.get(seq)?];
        while let Some(newer) = versions.last()
            && let Body::DocumentChanges { base, number, .. } = newer.event.body
        {
            let older = self.get(base)?;
            // The numbers fall, so this ends within 32 steps.
            if number == 0 || older.version_number() != Some(Changes::base_of(number)) {
                return Err(newer.malformed("its base is not the version that it must be"));
            }
            versions.push(older);
        }
        Ok(versions)
    }

    /// The text of the document in `seq`, unless a text that it is made from is absent.
    pub fn document_text(&self, seq: Seq) -> Result<Result<String, Absence>> {
        let mut text = String::new();
        for version in self.versions_under(seq)?.iter().rev() {
            let stored = match version.text(slot::CONTENT)? {
                Ok(stored) => stored,
                Err(absence) => return Ok(Err(absence)),
            };
            text = match version.event.body {
                Body::DocumentChanges { .. } => serde_json::from_str::<Changes>(stored)
                    .ok()
                    .and_then(|changes| changes.applied_to(&text))
                    .ok_or_else(|| version.malformed("its changes do not fit their base"))?,
                _ => stored.into(),
            };
        }
        Ok(Ok(text))
    }
}

impl Stored {
    pub fn is_approvals_file(&self) -> bool {
        self.event.body.document().is_some_and(|it| it.kind == DocumentKind::Approvals)
    }

    /// For a document: how many versions it is from the last that was recorded whole.
    pub fn version_number(&self) -> Option<u32> {
        match self.event.body {
            Body::Document(_) => Some(0),
            Body::DocumentChanges { number, .. } => Some(number),
            _ => None,
        }
    }
}
