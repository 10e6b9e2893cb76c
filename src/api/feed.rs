//! Following a gate's calls, holds and health as they go on record.

use std::time::SystemTime;

use super::{AuditOptions, Ledger};
use crate::Result;
use crate::ledger::Seq;
use crate::store::{Archive, CallFilter};
use crate::support::{durable, socket};
use crate::trust::audit::{Audit, Notice};

/// A place in a ledger, from which it is read on.
pub struct Feed {
    ledger: Ledger,
    runs: Vec<String>,
    filter: CallFilter,
    with_answers: bool,
    /// The last segment's name, length and time, as of the last reading.
    journal: Option<(String, u64, SystemTime)>,
}

impl Ledger {
    /// With options that choose by more than time, it leaves out the answers to holds.
    pub(crate) fn feed(&self, options: &AuditOptions) -> Result<Feed> {
        Ok(Feed {
            ledger: self.clone(),
            runs: options.runs.clone(),
            filter: options.filter()?,
            with_answers: !options.is_narrowed(),
            journal: None,
        })
    }

    pub(crate) fn has_running_gate(&self) -> bool {
        socket::connect(&self.layout.gate_socket()).is_ok()
    }
}

impl Feed {
    pub(super) fn with_answers(self) -> Self {
        Self { with_answers: true, ..self }
    }

    /// Shows `take` what is new, of the events before number `end`. After an error it goes on with
    /// the notice that was not taken.
    pub fn read_on(&mut self, end: u64, mut take: impl FnMut(Notice) -> Result<()>) -> Result<()> {
        let journal = self.last_segment();
        if journal.is_some() && journal == self.journal {
            return Ok(());
        }
        let reader = self.ledger.read_all()?;
        let archive = Archive::new(&reader)?;
        let filter = self.filter.clone();
        Audit::new(&archive, &self.runs, &filter)?.each_notice(self.with_answers, |notice| {
            let Some(seq) = notice.seq().filter(|seq| seq.0 < end) else { return Ok(()) };
            take(notice)?;
            self.filter.after = Some(seq);
            Ok(())
        })?;
        let last_read = reader.end().min(end).checked_sub(1).map(Seq);
        self.filter.after = self.filter.after.max(last_read);
        self.journal = journal.filter(|_| reader.end() <= end);
        Ok(())
    }

    fn last_segment(&self) -> Option<(String, u64, SystemTime)> {
        let folder = self.ledger.layout.journal();
        let name =
            durable::names_in(&folder).ok()?.into_iter().filter(|it| it.ends_with(".seg")).max()?;
        let file = folder.join(&name).metadata().ok()?;
        Some((name, file.len(), file.modified().ok()?))
    }
}
