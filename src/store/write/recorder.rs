//! Writing events: runs, and batches that commit whole.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::batch::Batch;
use super::erased_strings::{ErasedStrings, Fingerprint};
use super::sink::Sink;
use crate::Result;
use crate::ledger::proof::Hash;
use crate::ledger::{Key, Seq, Writer};
use crate::store::{
    Archive, Body, Document, Erasure, OpenRun, Place, RunKind, RunStart, SOFTWARE, Stored, Time,
};
use crate::support::observer::warn;

/// Turns what happened into events. A job takes the default, which works beside a gate as well.
pub struct Recorder<S: ?Sized = dyn Sink> {
    pub(super) documents: HashMap<Document, Seq>,
    pub(super) erased: Option<Arc<ErasedStrings>>,
    /// Each erased string that has been warned of, with the kind of event that held it.
    pub(super) warned: HashSet<(&'static str, Fingerprint)>,
    pub writer: S,
}

/// The recorder of the process that holds the ledger's lock.
pub type OwnRecorder = Recorder<Writer>;

impl<S: Sink> Recorder<S> {
    pub(super) fn new(writer: S) -> Result<Self> {
        let erased = ErasedStrings::load(&writer)?.map(Arc::new);
        Ok(Self { documents: HashMap::new(), erased, warned: HashSet::new(), writer })
    }
}

impl OwnRecorder {
    /// Searches backwards through the events that may have `key`, committed or not, and returns the
    /// first that `pick` accepts.
    pub fn last_near<T>(
        &mut self,
        key: Key,
        mut pick: impl FnMut(Stored) -> Option<T>,
    ) -> Result<Option<T>> {
        self.writer.last_near(key, |entry| Stored::decode(entry).map(&mut pick))
    }
}

impl<S: Sink + ?Sized> Recorder<S> {
    /// Erases texts, with the intent on record first, and gives the number of that event.
    pub fn redact(&mut self, targets: Vec<Erasure>, reason: &str) -> Result<Seq> {
        let mut batch = self.batch(None);
        let seq = batch.push(Body::Redaction { targets }, &[reason])?;
        self.writer.append_and_erase(&batch.unit)?;
        self.documents.clear();
        self.writer.final_number(seq)
    }

    /// From now on, any writer of this ledger warns when it records one of `strings`.
    pub fn watch_for(&mut self, strings: &[String]) -> Result<()> {
        if !strings.is_empty() {
            self.erased = Some(Arc::new(ErasedStrings::extend(&self.writer, strings)?));
            self.writer.announce_erased_strings()?;
        }
        Ok(())
    }

    /// The text is recorded all the same, since the record must say what happened.
    fn warn_of_erased_strings(
        &mut self,
        found: HashMap<(&'static str, Fingerprint), Seq>,
    ) -> Result<()> {
        let mut events = BTreeSet::new();
        for ((kind, string), seq) in found {
            if self.warned.insert((kind, string)) {
                events.insert((seq, kind));
            }
        }
        for (seq, kind) in events {
            let seq = self.writer.final_number(seq)?;
            warn(format_args!(
                "event {seq} ({kind}) records a string again that was redacted, and later events of its kind may too; remove the string at its source, and run `redact` again"
            ));
        }
        Ok(())
    }

    /// The committed events with `key`, and their neighbours.
    pub fn near(&self, key: Key) -> impl Iterator<Item = Result<Stored>> {
        self.writer.entries_near(key).map(|entry| Stored::decode(entry?))
    }

    pub fn archive(&self) -> Result<Archive<'_>> {
        Archive::new(self.writer.reader())
    }

    /// Appends what `fill` adds, as one unit. It is durable after the writer's next commit.
    pub fn record<T>(
        &mut self,
        run: Option<&mut OpenRun>,
        fill: impl FnOnce(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        let mut batch = self.batch(run.as_deref());
        let value = fill(&mut batch)?;
        self.append(run, batch).map(|()| value)
    }

    /// An empty batch. Nothing else may be recorded until it is appended.
    pub fn batch(&self, run: Option<&OpenRun>) -> Batch {
        let place = run.map(|run| Place { run: run.id, index: run.events });
        Batch {
            unit: self.writer.unit(),
            time: Time::now(),
            place,
            trials: 0,
            erased: self.erased.clone(),
            recorded_again: HashMap::new(),
            logged: None,
        }
    }

    pub fn append(&mut self, run: Option<&mut OpenRun>, batch: Batch) -> Result<()> {
        self.writer.append(&batch.unit)?;
        self.warn_of_erased_strings(batch.recorded_again)?;
        if let Some((run, place)) = run.zip(batch.place) {
            run.events = place.index;
            run.trials += batch.trials;
        }
        Ok(())
    }

    /// Appends one event that belongs to no run.
    pub fn record_alone(&mut self, body: Body, texts: &[&str]) -> Result<Seq> {
        self.record(None, |batch| batch.push(body, texts))
    }

    pub fn start_run(
        &mut self,
        name: &str,
        kind: RunKind,
        plan: Hash,
        sources: Vec<Seq>,
        settings: &serde_json::Value,
    ) -> Result<OpenRun> {
        OpenRun::check_name(name)?;
        let mut run =
            OpenRun { id: self.writer.unit().next_seq(), name: name.into(), trials: 0, events: 0 };
        let start = RunStart { name: name.into(), kind, software: SOFTWARE.into(), plan, sources };
        self.record(Some(&mut run), |batch| {
            batch.push(Body::RunStart(start), &[&settings.to_string()])
        })?;
        Ok(run)
    }

    pub fn end_run(&mut self, run: &mut OpenRun) -> Result<()> {
        let end = Body::RunEnd { events: run.events, trials: run.trials };
        self.record(Some(run), |batch| batch.push(end, &[]))?;
        self.writer.commit()
    }
}
