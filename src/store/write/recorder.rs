//! Writing events: the ledger's start, runs, and batches that commit whole.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::batch::Batch;
use super::erased_strings::{ErasedStrings, Fingerprint};
use crate::Result;
use crate::ledger::proof::{Hash, KeyUse, SignedCheckpoint, SigningKey, VerifierKey};
use crate::ledger::{Backlog, Key, Keyring, Layout, Milestone, Seq, Writer};
use crate::store::{
    Archive, Body, Document, Event, OpenRun, Place, RunKind, RunStart, SOFTWARE, Stored, Time,
    keys, side_files,
};
use crate::support::task::Pace;

pub struct Recorder {
    pub writer: Writer,
    pub(super) documents: HashMap<Document, Seq>,
    pub(super) erased: Option<Arc<ErasedStrings>>,
    /// Each erased string that has been warned of, with the kind of event that held it.
    warned: HashSet<(&'static str, Fingerprint)>,
}

impl Recorder {
    /// Makes a ledger and its key. `after` names a ledger that the new one takes over from.
    pub fn create(
        layout: &Layout,
        keyring: &Keyring,
        origin: &str,
        after: Option<(VerifierKey, SignedCheckpoint)>,
    ) -> Result<VerifierKey> {
        let key = SigningKey::generate(origin, KeyUse::Log)?;
        Writer::create(layout, keyring, &key)?;
        let after = after.map(|(key, checkpoint)| (key.to_string(), checkpoint.to_string()));
        Self::start(open_writer(layout, keyring, Pace::Foreground)?, after)?.close()?;
        Ok(key.public().clone())
    }

    /// Does `work` as the ledger's writer, and closes the ledger cleanly even if the work fails.
    pub fn with<T>(
        layout: &Layout,
        keyring: &Keyring,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Self::with_writer(open_writer(layout, keyring, Pace::Foreground)?, work)
    }

    /// As [`Recorder::with`], with no wait for sled. `work` must call [`Recorder::keep_up`] often.
    pub fn for_gate<T>(
        layout: &Layout,
        keyring: &Keyring,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Self::with_writer(open_writer(layout, keyring, Pace::Background)?, work)
    }

    pub fn with_writer<T>(writer: Writer, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut recorder = Self::start(writer, None)?;
        let done = work(&mut recorder);
        let closed = recorder.close();
        done.and_then(|value| closed.map(|()| value))
    }

    fn close(mut self) -> Result<()> {
        if self.writer.settle()? {
            self.record_set_aside()?;
        }
        self.writer.update_side_files(side_files::update, Backlog::Small)?;
        self.writer.close().map(drop)
    }

    /// Signs if that is due, and takes up what has been finished in the background.
    pub fn keep_up(&mut self) -> Result<Option<Milestone>> {
        self.writer.tick()?;
        let milestone = self.writer.advance()?;
        match milestone {
            Some(Milestone::SledOpen) => self.record_set_aside()?,
            Some(Milestone::TextsErased) => self.documents.clear(),
            None => {}
        }
        self.writer.update_side_files_if_due(side_files::update);
        Ok(milestone)
    }

    fn start(writer: Writer, after: Option<(String, String)>) -> Result<Self> {
        let erased = ErasedStrings::load(&writer)?.map(Arc::new);
        let mut recorder =
            Self { writer, documents: HashMap::new(), erased, warned: HashSet::new() };
        if recorder.writer.reader().end() == 0 {
            let key = recorder.writer.reader().key().to_string();
            recorder.record_alone(Body::Genesis { key, software: SOFTWARE.into(), after }, &[])?;
        }
        recorder.record_set_aside()?;
        if recorder.writer.is_erasing() {
            recorder.finish_redactions()?;
            crate::support::observer::warn(
                "finished a redaction that was cut short; run it again to list set-aside copies with its text",
            );
        }
        Ok(recorder)
    }

    /// Records whatever has been set aside and not yet recorded, which survives a crash in between.
    fn record_set_aside(&mut self) -> Result<()> {
        let mut recorded = HashSet::new();
        for stored in self.near(keys::SET_ASIDE) {
            if let Body::SetAside { name } = stored?.event.body {
                recorded.insert(name);
            }
        }
        for name in self.writer.layout().set_aside_names()? {
            if !recorded.contains(&name) {
                let path = self.writer.layout().set_aside().join(&name);
                crate::support::observer::warn(format_args!(
                    "after a crash or damage, {} was set aside",
                    path.display()
                ));
                self.record_alone(Body::SetAside { name }, &[])?;
            }
        }
        self.writer.commit()
    }

    /// Erases every text that a recorded redaction names.
    pub fn finish_redactions(&mut self) -> Result<()> {
        let erased = crate::store::Redacted::read(self.near(keys::REDACTIONS))?;
        self.documents.clear();
        self.writer.start_erasure(Pace::Foreground, move |seq, slot| erased.covers(seq, slot))?;
        self.writer.settle().map(drop)
    }

    /// From now on, any writer of this ledger warns when it records one of `strings`.
    pub fn watch_for(&mut self, strings: &[String]) -> Result<()> {
        if !strings.is_empty() {
            self.erased = Some(Arc::new(ErasedStrings::extend(&self.writer, strings)?));
        }
        Ok(())
    }

    /// The text is recorded all the same, since the record must say what happened.
    fn warn_of_erased_strings(&mut self, found: HashMap<(&'static str, Fingerprint), Seq>) {
        let mut events = BTreeSet::new();
        for ((kind, string), seq) in found {
            if self.warned.insert((kind, string)) {
                events.insert((seq, kind));
            }
        }
        for (seq, kind) in events {
            crate::support::observer::warn(format_args!(
                "event {seq} ({kind}) records a string again that was redacted, and later events of its kind may too; remove the string at its source, and run `redact` again"
            ));
        }
    }

    /// The committed events with `key`, and their neighbours.
    pub fn near(&self, key: Key) -> impl Iterator<Item = Result<Stored>> {
        self.writer.entries_near(key).map(|entry| Stored::decode(entry?))
    }

    /// What `pick` makes of the last event near `key` that it makes anything of, committed or not.
    pub fn last_near<T>(
        &mut self,
        key: Key,
        mut pick: impl FnMut(Stored) -> Option<T>,
    ) -> Result<Option<T>> {
        self.writer.last_near(key, |entry| Stored::decode(entry).map(&mut pick))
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
        self.warn_of_erased_strings(batch.recorded_again);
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

fn open_writer(layout: &Layout, keyring: &Keyring, pace: Pace) -> Result<Writer> {
    Writer::open(layout, keyring, keys::of_body, Event::vocabulary(), pace)
}
