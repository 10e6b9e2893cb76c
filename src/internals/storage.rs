//! The ledger's writer by itself, to hold against another store.

use std::path::Path;

use crate::Result;
use crate::ledger::proof::{KeyUse, SigningKey};
use crate::ledger::{Key, Keyring, Layout, NewText, Reader, Writer};
use crate::store::{Archive, Body, keys};
use crate::support::task::Pace;

/// What a store is given of an event.
pub struct Event {
    pub body: Vec<u8>,
    pub texts: Vec<String>,
    pub keys: Vec<u64>,
}

/// A ledger's events, in groups that each end with a trial.
pub fn trials_of(dir: &Path) -> Result<Vec<Vec<Event>>> {
    let reader = Reader::open(&Layout::new(dir), keys::of_body, None)?;
    let mut trials = Vec::new();
    let mut open = Vec::new();
    for stored in Archive::without_runs(&reader).all() {
        let stored = stored?;
        let mut keys = Vec::new();
        keys::of_event(&stored.event, &mut keys);
        let texts = stored.entry.texts()?;
        open.push(Event {
            body: stored.entry.body().into(),
            texts: texts.iter().filter_map(|text| text.content().ok().map(Into::into)).collect(),
            keys: keys.into_iter().map(|key| key.0).collect(),
        });
        if let Body::Score { .. } = stored.event.body {
            trials.push(std::mem::take(&mut open));
        }
    }
    Ok(trials)
}

pub struct Appender(Writer);

impl Appender {
    pub fn create(dir: &Path, keys: &Path) -> Result<Self> {
        let layout = Layout::new(dir);
        let keyring = Keyring::at(keys);
        Writer::create(
            &layout,
            &keyring,
            &SigningKey::generate("benchmark.invalid", KeyUse::Log)?,
        )?;
        Writer::open(
            &layout,
            &keyring,
            keys::of_body,
            crate::store::Event::vocabulary(),
            Pace::Foreground,
        )
        .map(Self)
    }

    pub fn append(&mut self, events: &[Event]) -> Result<()> {
        let mut unit = self.0.unit();
        for event in events {
            unit.push(event.texts.iter().map(|text| NewText::Fresh(text)), |body, keys| {
                body.extend_from_slice(&event.body);
                keys.extend(event.keys.iter().copied().map(Key));
            })?;
        }
        self.0.append(&unit)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.0.commit()
    }

    pub fn close(self) -> Result<()> {
        self.0.close().map(drop)
    }
}
