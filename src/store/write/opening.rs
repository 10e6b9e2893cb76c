//! Taking a ledger up to write to it, keeping it in order meanwhile, and closing it.

use std::collections::HashSet;

use super::gate_link::GateLink;
use super::recorder::{OwnRecorder, Recorder};
use super::sink::{Sink, start_erasing_redacted};
use crate::ledger::proof::{KeyUse, SignedCheckpoint, SigningKey, VerifierKey};
use crate::ledger::{Backlog, Keyring, Layout, Milestone, Writer};
use crate::store::{Body, Event, SOFTWARE, keys, side_files};
use crate::support::observer::warn;
use crate::support::task::Pace;
use crate::{ErrorKind, Result};

impl Recorder {
    /// Does `work` as the ledger's writer or, if a gate holds the ledger, as a job beside it.
    pub fn for_job<T>(
        layout: &Layout,
        keyring: &Keyring,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let locked = match open_writer(layout, keyring, Pace::Foreground) {
            Ok(writer) => return OwnRecorder::with_writer(writer, |recorder| work(recorder)),
            Err(error) if error.kind() == ErrorKind::Locked => error,
            Err(error) => return Err(error),
        };
        let mut recorder = Recorder::new(GateLink::connect(layout, keyring)?.ok_or(locked)?)?;
        let done = work(&mut recorder);
        let committed = recorder.writer.commit();
        done.and_then(|value| committed.map(|()| value))
    }
}

impl OwnRecorder {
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

    /// As [`OwnRecorder::with`], with no wait for sled. `work` must call [`OwnRecorder::keep_up`] often.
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
        let mut recorder = Self::new(writer)?;
        if recorder.writer.reader().end() == 0 {
            let key = recorder.writer.reader().key().to_string();
            recorder.record_alone(Body::Genesis { key, software: SOFTWARE.into(), after }, &[])?;
        }
        recorder.record_set_aside()?;
        if recorder.writer.is_erasing() {
            start_erasing_redacted(&mut recorder.writer, Pace::Foreground)?;
            recorder.writer.settle()?;
            warn(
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
                warn(format_args!("after a crash or damage, {} was set aside", path.display()));
                self.record_alone(Body::SetAside { name }, &[])?;
            }
        }
        self.writer.commit()
    }
}

fn open_writer(layout: &Layout, keyring: &Keyring, pace: Pace) -> Result<Writer> {
    Writer::open(layout, keyring, keys::of_body, Event::vocabulary(), pace)
}
