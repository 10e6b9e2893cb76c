//! Recording for others beside the gate: a job, or the receiver of traces.

use super::Engine;
use crate::Result;
use crate::ledger::Seq;
use crate::store::job_protocol::Receipt;
use crate::store::{Job, OwnRecorder, Stored};

impl Engine<'_> {
    /// Forgets the job before.
    pub fn begin_job(&mut self) -> Receipt {
        self.job = Job::default();
        self.receipt(self.next_seq())
    }

    /// With `sign`, no event of the gate's comes between `events` and the checkpoint.
    pub fn record_for_job(&mut self, events: Option<Vec<Stored>>, sign: bool) -> Result<Receipt> {
        let first = self.next_seq();
        if let Some(events) = events {
            self.job.record(self.recorder, events)?;
        }
        if sign {
            self.recorder.writer.sign()?;
        }
        Ok(self.receipt(first))
    }

    pub fn reload_erased_strings(&mut self) -> Result<Receipt> {
        Job::reload_erased_strings(self.recorder)?;
        Ok(self.receipt(self.next_seq()))
    }

    /// For recording received traces, which no decision rests on.
    pub fn recorder(&mut self) -> &mut OwnRecorder {
        self.recorder
    }

    fn next_seq(&self) -> Seq {
        self.recorder.writer.unit().next_seq()
    }

    fn receipt(&self, first: Seq) -> Receipt {
        let writer = &self.recorder.writer;
        let checkpoint = writer.reader().checkpoint().to_string();
        Receipt { first, checkpoint, is_busy: writer.is_busy() }
    }
}
