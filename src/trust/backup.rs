//! `backup`: a verified copy of a ledger, made beside whoever writes to it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::verify::{Checks, verify};
use crate::ledger::proof::Checkpoint;
use crate::ledger::{self, Layout, Reader};
use crate::store::{Event, has_texts_as_of, keys};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::ownership::Ownership;
use crate::support::{durable, observer};

/// How long a backup waits for redactions, which change old files, before it gives up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize)]
pub struct Backup {
    pub path: PathBuf,
    pub events: u64,
    pub checkpoint: Checkpoint,
    /// What `verify` noted of the copy.
    pub notes: Vec<String>,
}

/// The copy gets its name only once it is whole and verified.
pub fn backup(layout: &Layout, destination: &Path) -> Result<Backup> {
    Reader::open(layout, keys::of_body, None)?.require_known(Event::vocabulary())?;
    // With a slash at its end, the scratch name would lie inside it.
    let destination = PathBuf::from_iter(destination.components());
    if destination.exists() {
        return Err(Error::input(format!("{} is there already", destination.display()))
            .with_hint("name a new folder; a backup never replaces another"));
    }
    let copy = Layout::new(durable::partial_path(&destination));
    if copy.dir.exists() {
        return Err(Error::input(format!("{} is in the way", copy.dir.display())).with_hint(
            "it is from a backup that is under way or was cut short; if none is, delete it",
        ));
    }
    let made = copy_between_redactions(layout, &copy).and_then(|()| check(layout, &copy));
    match made {
        Ok(backup) => {
            durable::rename(&copy.dir, &destination)?;
            Ok(Backup { path: destination, ..backup })
        }
        Err(error) => {
            // The first error is the one to report.
            let _ = durable::remove(&copy.dir);
            Err(error)
        }
    }
}

fn copy_between_redactions(layout: &Layout, copy: &Layout) -> Result<()> {
    let mut waited = Duration::ZERO;
    while waited < PATIENCE {
        observer::check_cancelled()?;
        let began = Instant::now();
        // In this order, any redaction that the mark does not show is recorded after `size`.
        let size = layout.read_checkpoint()?.head.size;
        if layout.erasing().exists() {
            std::thread::sleep(Duration::from_millis(100));
        } else {
            durable::remove(&copy.dir)?;
            durable::create_dir_owned(&copy.dir, &Ownership::like(&[&layout.dir]))?;
            let copied = ledger::copy(layout, copy, keys::of_body);
            if has_texts_as_of(&Reader::open(layout, keys::of_body, None)?, size)? {
                return copied;
            }
        }
        waited += began.elapsed().min(PATIENCE / 3);
    }
    Err(Error::new(ErrorKind::Locked, "a redaction is not finished, so nothing was copied")
        .with_hint("try again when it is; if it was cut short, `gateledger repair` finishes it"))
}

fn check(layout: &Layout, copy: &Layout) -> Result<Backup> {
    let checks = Checks { key: Some(layout.read_identity()?), ..Checks::default() };
    let found = verify(&copy.dir, &checks)?;
    if let Some(problem) = found.findings.problems.first() {
        return Err(Error::damaged(format!(
            "the copy does not verify, and was not kept: {problem}"
        ))
        .with_hint("`gateledger verify` shows whether the ledger itself is damaged"));
    }
    Ok(Backup {
        path: copy.dir.clone(),
        events: found.events,
        checkpoint: copy.read_checkpoint()?.head,
        notes: found.findings.notes,
    })
}
