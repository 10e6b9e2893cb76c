//! The events that are committed together.

use std::collections::HashMap;
use std::sync::Arc;

use super::erased_strings::{ErasedStrings, Fingerprint};
use crate::Result;
use crate::ledger::{NewText, Seq, Unit};
use crate::store::{Body, Event, Logged, Original, Place, Time, keys};

/// Events of one moment, which are committed together or not at all.
pub struct Batch {
    pub(super) unit: Unit,
    pub(super) time: Time,
    pub(super) place: Option<Place>,
    pub(super) trials: u64,
    pub(super) erased: Option<Arc<ErasedStrings>>,
    /// The first event of each kind that holds each erased string.
    pub(super) recorded_again: HashMap<(&'static str, Fingerprint), Seq>,
    /// The events as they are pushed, if they have been asked for.
    pub(super) logged: Option<Vec<Logged>>,
}

impl Batch {
    pub fn next_seq(&self) -> Seq {
        self.unit.next_seq()
    }

    /// Has it keep the events that are pushed, for [`Batch::take_logged`].
    pub fn logged(self) -> Self {
        Self { logged: Some(Vec::new()), ..self }
    }

    pub fn take_logged(&mut self) -> Vec<Logged> {
        self.logged.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn push(&mut self, body: Body, texts: &[&str]) -> Result<Seq> {
        if let Some(logged) = &mut self.logged {
            let texts = texts.iter().map(|text| Ok(text.to_string())).collect();
            logged.push(Logged { seq: self.unit.next_seq(), body: body.clone(), texts });
        }
        let event = Event { time: self.time, place: self.place, copy_of: None, body };
        self.place.iter_mut().for_each(|place| place.index += 1);
        self.push_event(&event, texts.iter().copied().map(NewText::Fresh))
    }

    /// Adds an event of another ledger, whose references have been translated.
    pub fn push_copy(
        &mut self,
        event: Event,
        original: Original,
        texts: &[NewText<'_>],
    ) -> Result<Seq> {
        self.push_event(
            &Event { time: self.time, copy_of: Some(original), ..event },
            texts.iter().copied(),
        )
    }

    /// Adds an event of a job beside the gate, whose references have been translated.
    pub(super) fn push_submitted(&mut self, event: Event, texts: &[NewText<'_>]) -> Result<Seq> {
        self.push_event(&Event { time: self.time, ..event }, texts.iter().copied())
    }

    fn push_event<'a>(
        &mut self,
        event: &Event,
        texts: impl ExactSizeIterator<Item = NewText<'a>>,
    ) -> Result<Seq> {
        let seq = self.unit.next_seq();
        let texts = texts.inspect(|text| {
            let Some(erased) = &self.erased else { return };
            let content = match text {
                NewText::Fresh(text) => text,
                NewText::Copied(_, text) => text.content().unwrap_or_default(),
            };
            for string in erased.found_in(content) {
                self.recorded_again.entry((event.body.kind(), string)).or_insert(seq);
            }
        });
        self.unit.push(texts, |body, keys| {
            event.encode_into(body);
            keys::of_event(event, keys);
        })
    }
}
