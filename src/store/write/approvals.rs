//! Recording each version of the approvals file, in room that follows the size of the change.

use super::OwnRecorder;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::store::{Archive, Body, Changes, Document, DocumentKind, Time};
use crate::{Error, Result};

/// A smaller file is always recorded whole.
const LEAST_BYTES: usize = 16 << 10;
/// Erasing a version makes those that rest on it unreadable. So that `redact --before` costs at
/// most a day of the versions that it keeps, none rests on one that is older than that.
const OLDEST_BASE_MICROSECONDS: i64 = 24 * 60 * 60 * 1_000_000;

impl OwnRecorder {
    /// The event that holds this version. It is recorded unless the ledger has it whole already.
    ///
    /// `last` is this gate's version before. A bundle brings every base along, so a version rests on
    /// none that was in force only under another gate.
    pub fn approvals(&mut self, name: &str, text: &str, last: Option<Seq>) -> Result<Seq> {
        let hash = Hash::blake3(text.as_bytes());
        let document = Document { kind: DocumentKind::Approvals, name: name.into(), hash };
        if let Some(seq) = self.find_document(&document, &[text])? {
            return Ok(seq);
        }
        if (LEAST_BYTES..=Changes::MOST_BYTES).contains(&text.len())
            && let Some(last) = last
            && let Some(Base { seq, next_number, text: base }) = self.base_after(last)?
        {
            let changes =
                serde_json::to_string(&Changes::between(&base, text)).map_err(Error::io)?;
            if changes.len() < text.len() / 2 {
                let body = Body::DocumentChanges { document, base: seq, number: next_number };
                return self.record_alone(body, &[&changes]);
            }
        }
        self.record_alone(Body::Document(document), &[text])
    }

    /// The version that the one after `last` is to be recorded against, if one can be.
    fn base_after(&self, last: Seq) -> Result<Option<Base>> {
        let archive = Archive::without_runs(self.writer.reader());
        let versions = archive.versions_under(last)?;
        let Some(number) = versions[0].version_number() else { return Ok(None) };
        let next_number = number + 1;

        let oldest = Time(Time::now().0 - OLDEST_BASE_MICROSECONDS);
        let is_recent = versions.iter().all(|version| version.event.time >= oldest);
        let due = Some(Changes::base_of(next_number));
        let base = versions.iter().find(|version| version.version_number() == due);
        let Some(base) = base.filter(|_| is_recent) else { return Ok(None) };
        let seq = base.seq();
        Ok(archive.document_text(seq)?.ok().map(|text| Base { seq, next_number, text }))
    }
}

struct Base {
    seq: Seq,
    next_number: u32,
    text: String,
}
