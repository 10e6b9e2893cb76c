//! `repair`: making both copies whole again, and recording that it was needed.

use std::ops::Range;

use serde::Serialize;

use crate::ledger::proof::VerifierKey;
use crate::ledger::{self, Backlog, Entry, Erasures, Keyring, Layout, Seq};
use crate::store::{Body, Event, OwnRecorder, Redacted, Stored, keys, side_files};
use crate::{ErrorKind, Result};

#[derive(Debug, Serialize)]
pub struct Repair {
    pub actions: Vec<String>,
    /// Events that neither copy has, each range from its first to the one after its last.
    pub lost: Vec<Range<u64>>,
}

impl Erasures for Redacted {
    fn note(&mut self, entry: Entry) -> Result<()> {
        match Stored::decode(entry) {
            Ok(stored) => self.add(&stored),
            Err(error) if error.kind() == ErrorKind::Damaged => {}
            Err(later) => return Err(later.and("so nothing was repaired")),
        }
        Ok(())
    }

    fn covers(&self, seq: Seq, slot: usize) -> bool {
        self.covers(seq, slot)
    }
}

pub fn repair(layout: &Layout, keyring: &Keyring) -> Result<Repair> {
    let key = keyring.require(&identity(layout)?)?;
    let repaired =
        ledger::repair(layout, key, keys::of_body, Event::vocabulary(), &mut Redacted::default())?;
    let mut actions = repaired.actions;
    if let Some(writer) = repaired.writer {
        OwnRecorder::with_writer(writer, |recorder| {
            if !side_files::are_sound(layout)? {
                recorder.writer.purge_side_files()?;
                actions.push("rebuilt the side files".into());
            }
            if !actions.is_empty() {
                recorder.record_alone(Body::Repair { actions: actions.clone() }, &[])?;
            }
            recorder.writer.update_side_files(side_files::update, Backlog::Any)
        })?;
    }
    Ok(Repair { actions, lost: repaired.lost })
}

/// The key by the identity file, or by the first event if that file is damaged or another ledger's.
fn identity(layout: &Layout) -> Result<VerifierKey> {
    let by_first_event = || match Event::decode(ledger::first_entry(layout)?.body()).ok()?.body {
        Body::Genesis { key, .. } => key.parse().ok(),
        _ => None,
    };
    match layout.read_identity() {
        Err(error) if error.kind() == ErrorKind::Damaged => by_first_event().ok_or(error),
        Ok(named) => match by_first_event().filter(|first| *first != named) {
            None => Ok(named),
            Some(first)
                if layout.read_checkpoint().is_ok_and(|signed| signed.verify(&first).is_ok()) =>
            {
                Ok(first)
            }
            Some(_) => Err(crate::Error::damaged(
                "the identity file and the first event name different keys, so nothing was changed",
            )
            .with_hint("files of two ledgers are mixed here; restore a backup")),
        },
        failed => failed,
    }
}
