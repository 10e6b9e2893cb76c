//! Bringing a bundle's runs into another ledger, as copies that can be held against the original.

use std::collections::HashSet;

use super::Bundle;
use crate::ledger::proof::Hash;
use crate::ledger::{NewText, Seq};
use crate::record::import::Copied;
use crate::store::{Body, OpenRun, Original, Recorder, Renumbering, Stored, keys};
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
    let theirs = crate::store::Archive::new(&bundle.reader)?;
    if bundle.reader.key() == recorder.writer.reader().key() {
        let ours = recorder.archive()?;
        let same = |stored: Result<Stored>| {
            stored.and_then(|s| Ok(ours.reader.entry(s.seq())?.hash() == s.entry.hash()))
        };
        if !theirs.all().all(|stored| same(stored).unwrap_or(false)) {
            return Err(Error::damaged(
                "it is signed by this ledger's key, but holds events that this ledger does not",
            ));
        }
        return Ok(Copied {
            runs: theirs.runs.keys().map(|run| ours.run_name(*run)).collect(),
            ..Copied::default()
        });
    }
    if rename.is_some() && theirs.runs.len() != 1 {
        return Err(Error::input(format!(
            "--name cannot name the bundle's {} runs",
            theirs.runs.len()
        )));
    }
    let Earlier { mut copies, mut import } = Earlier::find(recorder, bundle, sha256)?;
    let mut names: HashSet<String> =
        recorder.archive()?.runs.values().map(|run| run.start.name.clone()).collect();
    let is_wanted =
        |stored: &Stored| stored.event.body.is_of_a_run() || stored.event.body.document().is_some();
    let mut batch = recorder.batch(None);
    let mut new_trials = 0;
    let mut new_calls = 0;
    let mut corrections = 0;
    for stored in theirs.all() {
        let stored = stored?;
        if stored.entry.starts_frame() {
            recorder.append(None, batch)?;
            batch = recorder.batch(None);
        }
        if !is_wanted(&stored) || copies.get(stored.seq()).is_some() {
            continue;
        }
        let import =
            match import {
                Some(import) => import,
                None => {
                    let key = bundle.reader.key().to_string();
                    *import.insert(batch.push(
                        Body::BundleImport { key, sha256, skeleton: bundle.skeleton()? },
                        &[],
                    )?)
                }
            };
        copies.insert(stored.seq(), batch.next_seq());
        let mut event = copies
            .translate(stored.event.clone())
            .ok_or_else(|| stored.malformed("it names an event that the bundle lacks"))?;
        match &mut event.body {
            Body::RunStart(start) => {
                start.name = free_name(rename, &start.name, &bundle.reader.key().name, &mut names)?
            }
            Body::Trial(trial) | Body::LiveTrial { trial, .. } => {
                new_trials += u64::from(trial.supersedes.is_none() || trial.imported);
                corrections += u64::from(trial.supersedes.is_some() && trial.imported);
            }
            Body::Proposal { .. } => new_calls += 1,
            _ => {}
        }
        let texts: Vec<_> = stored
            .entry
            .commitments()
            .zip(stored.entry.texts()?)
            .map(|(hash, text)| NewText::Copied(hash, text))
            .collect();
        batch.push_copy(event, Original { import, seq: stored.seq() }, &texts)?;
    }
    recorder.append(None, batch)?;
    recorder.writer.commit()?;
    let runs = theirs.runs.keys().filter_map(|run| copies.get(*run));
    let runs: Vec<Seq> =
        runs.map(|run| recorder.writer.final_number(run)).collect::<Result<_>>()?;
    let ours = recorder.archive()?;
    Ok(Copied {
        runs: runs.into_iter().map(|run| ours.run_name(run)).collect(),
        new_trials,
        new_calls,
        corrections,
    })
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
