use crate::ledger::{Absence, Entry, Seq};
use crate::policy::parse::Response;
use crate::store::schema::slot;
use crate::store::{Body, Event, Reply, ReplyForm, RunKey, SourceInfo};
use crate::{Error, Result};

/// An event with its link in the chain.
#[derive(Clone, Debug)]
pub struct Stored {
    pub entry: Entry,
    pub event: Event,
}

impl Stored {
    pub fn decode(entry: Entry) -> Result<Self> {
        let event = Event::decode(entry.body())
            .map_err(|e| e.within(format_args!("event {}", entry.seq())))?;
        Ok(Self { entry, event })
    }

    pub fn seq(&self) -> Seq {
        self.entry.seq()
    }

    /// The trial that this event begins or belongs to.
    pub fn trial_id(&self) -> Option<Seq> {
        self.event.body.trial().or_else(|| self.event.body.begun_trial().map(|_| self.seq()))
    }

    /// A text that this kind of event always has, unless it has been erased.
    pub fn text(&self, slot: usize) -> Result<Result<&str, Absence>> {
        let text = self.entry.text(slot)?.ok_or_else(|| self.malformed("it lacks a text"))?;
        Ok(text.content())
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, slot: usize) -> Result<Result<T, Absence>> {
        parse_text(self.seq(), self.text(slot)?)
    }

    pub fn reply(&self) -> Result<&Reply> {
        match &self.event.body {
            Body::Reply(reply) | Body::Verdict(reply) => Ok(reply),
            _ => Err(self.malformed("it is named as a reply but is none")),
        }
    }

    /// Of a `reply`. It is empty if the source said nothing, or if that has been erased.
    pub fn source_info(&self) -> Result<SourceInfo> {
        if self.reply()?.form != ReplyForm::Transcript || self.entry.text(slot::SOURCE)?.is_none() {
            return Ok(SourceInfo::default());
        }
        Ok(self.json(slot::SOURCE)?.unwrap_or_default())
    }

    /// Whether this is a whole answer of `model` to the request with this key.
    pub fn answers(&self, model: &str, key: &RunKey, repeat: u32) -> bool {
        let (Body::Reply(reply) | Body::Verdict(reply)) = &self.event.body else { return false };
        (&*reply.model, &reply.key, reply.repeat) == (model, key, repeat)
            && matches!(reply.form, ReplyForm::Completion(_))
            && !matches!(self.text(slot::CONTENT), Ok(Err(_)))
    }

    /// Whether this is a server's error that is on record as a completion, as version 1 of the
    /// pipeline had it. Its own trials stand, but no new one may rest on it.
    pub fn is_error_in_completion(&self) -> bool {
        let (Body::Reply(reply) | Body::Verdict(reply)) = &self.event.body else { return false };
        let Ok(Ok(body)) = self.text(slot::CONTENT) else { return false };
        matches!(reply.form, ReplyForm::Completion(_))
            && !matches!(Response::read(body), Response::Completion(_))
    }

    pub fn malformed(&self, cause: &str) -> Error {
        Error::damaged(format!("event {}: {cause}", self.seq()))
    }
}

/// Version 1 of the pipeline recorded calls that are nested too deep to read. Such a text is
/// treated as absent, so that it does not keep the rest of its run from being read.
pub(super) fn parse_text<T: serde::de::DeserializeOwned>(
    seq: Seq,
    text: Result<&str, Absence>,
) -> Result<Result<T, Absence>> {
    match text.map(serde_json::from_str) {
        Err(absence) => Ok(Err(absence)),
        Ok(Ok(value)) => Ok(Ok(value)),
        Ok(Err(cause)) if crate::support::input::json::is_too_deep(&cause) => {
            crate::support::observer::warn_once(format!(
                "event {seq}: its call is nested too deep to be read; `log --texts` shows it"
            ));
            Ok(Err(Absence::Unreadable))
        }
        Ok(Err(_)) => {
            Err(Error::damaged(format!("event {seq}: its text is not what its kind holds")))
        }
    }
}
