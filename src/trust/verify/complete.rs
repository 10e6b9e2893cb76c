//! That evidence has every call of a period, each with its texts.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::ledger::{Findings, Seq};
use crate::store::{Archive, Body, Redacted, Stored, Time, keys};
use crate::support::plural::counted;
use crate::trust::bundle::{Bundle, Period, events_needed};
use crate::{Error, Result};

#[derive(Debug, Serialize)]
pub struct CompletePeriod {
    /// `None` stands for the ledger's beginning.
    pub since: Option<String>,
    pub until: String,
    pub calls: u64,
    /// Those of the calls' trials that a redaction on record has erased.
    pub redacted_texts: u64,
}

impl CompletePeriod {
    pub fn note(&self, findings: &mut Findings) {
        findings.note("the period is the one that the file states, and its times are by the writer's own clock; see that it is the period that you asked for");
        if self.redacted_texts > 0 {
            let texts = counted(self.redacted_texts, "text");
            findings.note(format!(
                "the ledger's redactions have erased {texts} of these calls' trials"
            ));
        }
    }
}

/// Gives the trials that have a call in the period too.
pub fn check(
    bundle: &Bundle,
    archive: &Archive<'_>,
    period: Period,
) -> Result<(CompletePeriod, BTreeSet<Seq>)> {
    let hidden = archive.reader.end() - bundle.events;
    if hidden > 0 {
        return Err(Error::damaged(format!(
            "it claims to be complete, but leaves out {}, which may be calls of the period",
            counted(hidden, "event")
        )));
    }
    let mut calls = 0;
    let mut trials = BTreeSet::new();
    let mut latest = Time(i64::MIN);
    for stored in archive.all() {
        let event = stored?.event;
        latest = event.time;
        if let Body::Request(request) = &event.body
            && period.has(request.time)
        {
            calls += 1;
            trials.insert(request.trial);
        }
    }
    if latest < period.until {
        return Err(Error::damaged(format!(
            "its checkpoint ends at {latest}, before its period does, so later calls may be left out"
        )));
    }

    let redacted = Redacted::read(archive.near(&[keys::REDACTIONS]))?;
    let mut redacted_texts = 0;
    for seq in events_needed(archive, &trials)? {
        let stored = archive.get(seq)?;
        for slot in absent_texts(&stored)? {
            if !redacted.covers(seq, slot) {
                return Err(stored
                    .malformed("it belongs to a call of the period, but its text is withheld"));
            }
            redacted_texts += 1;
        }
    }
    let since = period.since.map(|time| time.to_string());
    Ok((CompletePeriod { since, until: period.until.to_string(), calls, redacted_texts }, trials))
}

/// The approvals file is always withheld, and a copy lacks what its bundle did.
fn absent_texts(stored: &Stored) -> Result<Vec<usize>> {
    if stored.is_approvals_file() || stored.event.copy_of.is_some() {
        return Ok(Vec::new());
    }
    let texts = stored.entry.texts()?.into_iter().enumerate();
    Ok(texts.filter(|(_, text)| text.content().is_err()).map(|(slot, _)| slot).collect())
}
