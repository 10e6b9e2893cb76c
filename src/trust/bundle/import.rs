//! Bringing a bundle's runs into another ledger, as copies that can be held against the original.

use std::collections::HashSet;

use super::Bundle;
use crate::ledger::proof::Hash;
use crate::ledger::{NewText, Seq};
use crate::record::import::Copied;
use crate::store::{Archive, Batch, Body, OpenRun, Original, Recorder, Renumbering, Stored, keys};
use crate::{Error, Result};

/// Copies what the ledger does not have yet. The caller has verified the bundle.
pub fn import(
    recorder: &mut Recorder,
    bundle: &Bundle,
    sha256: Hash,
    rename: Option<&str>,
) -> Result<Copied> {
    if bundle.reader.is_excerpt {
        return Err(Error::input("evidence holds only part of a run, so it cannot be imported")
            .with_hint("read it with `gateledger audit --from FILE`"));
    }
    let theirs = Archive::new(&bundle.reader)?;
    if bundle.reader.key() == recorder.writer.reader().key() {
        return find_own_runs(&recorder.archive()?, &theirs);
    }
    if rename.is_some() && theirs.runs.len() != 1 {
        return Err(Error::input(format!(
            "--name cannot name the bundle's {} runs",
            theirs.runs.len()
        )));
    }
    let mut copier = Copier {
        bundle,
        sha256,
        rename,
        earlier: Earlier::find(recorder, bundle, sha256)?,
        run_names: recorder.archive()?.runs.values().map(|run| run.start.name.clone()).collect(),
        copied: Copied::default(),
    };
    let mut batch = recorder.batch(None);
    for stored in theirs.all() {
        let stored = stored?;
        // A frame never splits a trial, so neither does a batch that follows the frames.
        if stored.entry.starts_frame() {
            recorder.append(None, batch)?;
            batch = recorder.batch(None);
        }
        copier.copy_if_new(&stored, &mut batch)?;
    }
    recorder.append(None, batch)?;
    recorder.writer.commit()?;

    let runs = theirs.runs.keys().filter_map(|run| copier.earlier.copies.get(*run));
    let runs: Vec<Seq> =
        runs.map(|run| recorder.writer.final_number(run)).collect::<Result<_>>()?;
    let ours = recorder.archive()?;
    Ok(Copied { runs: runs.into_iter().map(|run| ours.run_name(run)).collect(), ..copier.copied })
}

/// A ledger's own bundle brings nothing new.
fn find_own_runs(ours: &Archive<'_>, theirs: &Archive<'_>) -> Result<Copied> {
    let is_ours = |stored: Stored| {
        ours.reader.entry(stored.seq()).is_ok_and(|entry| entry.hash() == stored.entry.hash())
    };
    if !theirs.all().all(|stored| stored.is_ok_and(is_ours)) {
        return Err(Error::damaged(
            "it is signed by this ledger's key, but holds events that this ledger does not",
        ));
    }
    let runs = theirs.runs.keys().map(|run| ours.run_name(*run)).collect();
    Ok(Copied { runs, ..Copied::default() })
}

/// Turns a bundle's events into this ledger's, in order.
struct Copier<'a> {
    bundle: &'a Bundle,
    sha256: Hash,
    rename: Option<&'a str>,
    /// It grows with what is copied now.
    earlier: Earlier,
    run_names: HashSet<String>,
    copied: Copied,
}

impl Copier<'_> {
    fn copy_if_new(&mut self, stored: &Stored, batch: &mut Batch) -> Result<()> {
        let body = &stored.event.body;
        let is_wanted = body.is_of_a_run() || body.document().is_some();
        if !is_wanted || self.earlier.copies.get(stored.seq()).is_some() {
            return Ok(());
        }
        let import = self.import_event(batch)?;
        self.earlier.copies.insert(stored.seq(), batch.next_seq());
        let event = self.earlier.copies.translate(stored.event.clone());
        let mut event =
            event.ok_or_else(|| stored.malformed("it names an event that the bundle lacks"))?;
        match &mut event.body {
            Body::RunStart(start) => {
                let origin = &self.bundle.reader.key().name;
                start.name = free_name(self.rename, &start.name, origin, &mut self.run_names)?;
            }
            Body::Trial(trial) | Body::LiveTrial { trial, .. } => {
                self.copied.new_trials += u64::from(trial.supersedes.is_none() || trial.imported);
                self.copied.corrections += u64::from(trial.supersedes.is_some() && trial.imported);
            }
            Body::Proposal { .. } => self.copied.new_calls += 1,
            _ => {}
        }
        let texts = stored.entry.commitments().zip(stored.entry.texts()?);
        let texts = Vec::from_iter(texts.map(|(hash, text)| NewText::Copied(hash, text)));
        batch.push_copy(event, Original { import, seq: stored.seq() }, &texts).map(drop)
    }

    /// It is recorded just before the first copy, so a bundle with nothing new leaves no trace.
    fn import_event(&mut self, batch: &mut Batch) -> Result<Seq> {
        if let Some(import) = self.earlier.import {
            return Ok(import);
        }
        let body = Body::BundleImport {
            key: self.bundle.reader.key().to_string(),
            sha256: self.sha256,
            skeleton: self.bundle.skeleton()?,
        };
        Ok(*self.earlier.import.insert(batch.push(body, &[])?))
    }
}

fn free_name(
    wanted: Option<&str>,
    theirs: &str,
    origin: &str,
    taken: &mut HashSet<String>,
) -> Result<String> {
    if let Some(name) = wanted {
        OpenRun::check_name(name)?;
        return if taken.insert(name.into()) {
            Ok(name.into())
        } else {
            Err(OpenRun::name_taken(name))
        };
    }
    let numbered = (2..).map(|number| format!("{theirs}@{origin}-{number}"));
    let mut names = [theirs.to_owned(), format!("{theirs}@{origin}")].into_iter().chain(numbered);
    let is_usable = |name: &String| name != theirs || OpenRun::check_name(name).is_ok();
    Ok(names.find(|name| is_usable(name) && taken.insert(name.clone())).unwrap_or_default())
}

/// What earlier imports from the same ledger brought.
struct Earlier {
    copies: Renumbering,
    /// The import of this very file.
    import: Option<Seq>,
}

impl Earlier {
    fn find(recorder: &Recorder, bundle: &Bundle, file_hash: Hash) -> Result<Self> {
        let mut earlier = Self { copies: Renumbering::default(), import: None };
        for stored in recorder.near(keys::BUNDLE_IMPORTS) {
            let stored = stored?;
            let Body::BundleImport { key, sha256, skeleton } = &stored.event.body else { continue };
            if *key != bundle.reader.key().to_string() {
                continue;
            }
            for old in Bundle::from_bytes(skeleton)?.reader.entries(0..u64::MAX) {
                let old = old?;
                if bundle.reader.entry(old.seq()).is_ok_and(|new| new.hash() != old.hash()) {
                    return Err(Error::damaged(format!(
                        "its event {} is not the one that an earlier bundle under the same key had: that ledger has forked",
                        old.seq()
                    )));
                }
            }
            earlier.import = earlier.import.or((*sha256 == file_hash).then_some(stored.seq()));
            for copy in recorder.near(keys::copies(stored.seq())) {
                let copy = copy?;
                let original =
                    copy.event.copy_of.filter(|original| original.import == stored.seq());
                if let Some(original) = original {
                    earlier.copies.insert(original.seq, copy.seq());
                }
            }
        }
        Ok(earlier)
    }
}
