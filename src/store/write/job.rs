//! A gate's side of a job: numbering the events that it submits, and refusing the gate's own.
//!
//! A job holds the signing key, so this is no defense against it. It keeps the gate's state a
//! function of the gate's own events, whatever mistake a job may make.

use std::collections::HashSet;
use std::sync::Arc;

use super::OwnRecorder;
use super::erased_strings::ErasedStrings;
use super::job_protocol::FIRST_PROVISIONAL;
use super::sink::start_redaction;
use crate::ledger::{NewText, Reader, Seq};
use crate::store::{Body, DocumentKind, Event, Renumbering, ReplyForm, Stored};
use crate::support::task::Pace;
use crate::{Error, Result};

/// What a gate knows of the one job beside it. After a failure it is of no more use.
#[derive(Default)]
pub struct Job {
    numbers: Renumbering,
    /// The starts of runs and of live trials that are known not to be the gate's.
    foreign: HashSet<Seq>,
}

impl Job {
    /// Appends `events` as one unit, or none of them. A redaction among them is carried out in the
    /// background.
    pub fn record(&mut self, recorder: &mut OwnRecorder, events: Vec<Stored>) -> Result<()> {
        let mut batch = recorder.batch(None);
        // The job has looked for erased strings itself.
        batch.erased = None;
        let first = batch.next_seq();
        let mut has_redaction = false;
        for Stored { entry, event } in events {
            let seq = batch.next_seq();
            if entry.seq() < FIRST_PROVISIONAL || !self.numbers.insert(entry.seq(), seq) {
                return Err(refusal(&event, "its provisional number is not new"));
            }
            let event = self.renumbered(event, first)?;
            self.check(recorder.writer.reader(), &event, seq, first)?;
            has_redaction |= matches!(event.body, Body::Redaction { .. });
            let texts = entry.commitments().zip(entry.texts()?);
            let texts = Vec::from_iter(texts.map(|(hash, text)| NewText::Copied(hash, text)));
            batch.push_submitted(event, &texts)?;
        }
        if !has_redaction {
            recorder.append(None, batch)
        } else if recorder.writer.is_busy() {
            Err(Error::input("it takes no redaction while it is still rebuilding sled"))
        } else {
            start_redaction(&mut recorder.writer, &batch.unit, Pace::Background)
        }
    }

    pub fn reload_erased_strings(recorder: &mut OwnRecorder) -> Result<()> {
        recorder.erased = ErasedStrings::load(&recorder.writer)?.map(Arc::new);
        // What it warned of is about to be erased, so the string is news if it comes back.
        recorder.warned.clear();
        Ok(())
    }

    /// `first` is the number of the unit's first event.
    fn renumbered(&self, mut event: Event, first: Seq) -> Result<Event> {
        let mut is_whole = true;
        let mut translate = |named: &mut Seq| match self.numbers.get(*named) {
            Some(number) => *named = number,
            None => is_whole &= *named < first,
        };
        event.each_reference(&mut translate);
        if let Some(original) = &mut event.copy_of {
            translate(&mut original.import);
        }
        if is_whole {
            Ok(event)
        } else {
            Err(refusal(&event, "it names an event that is not there"))
        }
    }

    fn check(&mut self, reader: &Reader, event: &Event, seq: Seq, first: Seq) -> Result<()> {
        if !is_for_jobs(event) || event.place.is_some() != event.body.is_of_a_run() {
            return Err(refusal(event, "only the gate itself records such an event"));
        }
        if let Body::Redaction { targets } = &event.body
            && targets.iter().any(|target| target.events.end > first.0)
        {
            return Err(refusal(event, "it names an event that is not there"));
        }
        if begins_foreign_run_or_live_trial(event) {
            self.foreign.insert(seq);
        }
        // Any trial but a live one comes whole, in one unit.
        let earlier_trial = event.body.trial().filter(|trial| *trial < first);
        for start in event.run().into_iter().chain(earlier_trial) {
            if !self.is_foreign(reader, start)? {
                return Err(refusal(event, "a job cannot add to its run or its trial"));
            }
        }
        Ok(())
    }

    fn is_foreign(&mut self, reader: &Reader, start: Seq) -> Result<bool> {
        if !self.foreign.contains(&start)
            && start.0 < reader.end()
            && begins_foreign_run_or_live_trial(&Stored::decode(reader.entry(start)?)?.event)
        {
            self.foreign.insert(start);
        }
        Ok(self.foreign.contains(&start))
    }
}

/// Of a live gate's events, a job may bring only copies, which are of another ledger's gate.
fn is_for_jobs(event: &Event) -> bool {
    let is_copy = event.copy_of.is_some();
    match &event.body {
        Body::Genesis { .. }
        | Body::SetAside { .. }
        | Body::Repair { .. }
        | Body::Handover { .. }
        | Body::CarriedUses { .. }
        | Body::CarriedAnswer(_)
        | Body::GateConfig(_)
        | Body::GateHealth { .. } => false,
        Body::LiveTrial { .. }
        | Body::Request(_)
        | Body::Outcome { .. }
        | Body::Message { .. }
        | Body::Hold(_)
        | Body::HoldAnswer(_)
        | Body::HoldStep { .. }
        | Body::Span(_)
        | Body::Conversation(_) => is_copy,
        Body::Document(document) | Body::DocumentChanges { document, .. } => {
            is_copy || document.kind != DocumentKind::Approvals
        }
        Body::RunStart(start) => is_copy || !start.kind.is_open_ended(),
        Body::Reply(reply) | Body::Verdict(reply) => is_copy || reply.form != ReplyForm::Live,
        Body::RunEnd { .. }
        | Body::Trial(_)
        | Body::Proposal { .. }
        | Body::Decision(_)
        | Body::Fallback { .. }
        | Body::FinalAction { .. }
        | Body::Score { .. }
        | Body::SourceFile { .. }
        | Body::Redaction { .. }
        | Body::Publication { .. }
        | Body::BundleImport { .. }
        | Body::StressCase(_)
        | Body::Clock {}
        | Body::KeptSummary { .. } => true,
    }
}

fn begins_foreign_run_or_live_trial(event: &Event) -> bool {
    matches!(event.body, Body::RunStart(_) | Body::LiveTrial { .. }) && is_for_jobs(event)
}

fn refusal(event: &Event, cause: &str) -> Error {
    Error::input(format!("it refuses an event of the kind `{}`: {cause}", event.body.kind()))
}
