use std::collections::BTreeSet;
use std::path::Path;

use super::{Checks, Verification};
use crate::analyze::export::{Dataset, Manifest, TABLES};
use crate::{Error, Result};

pub fn check(dir: &Path, options: &Checks, result: &mut Verification) -> Result<()> {
    result.kind = "export";
    options.refuse_recompute("an export")?;
    let dataset = Dataset::at(dir, &options.s3)?;
    let mut listed = BTreeSet::new();
    let mut manifests = Vec::new();
    for name in Manifest::names_in(&dataset)? {
        let read = result.findings.attempt(Manifest::read(&dataset, &name))?.flatten();
        manifests.extend(read.map(|manifest| (dataset.place(&name), manifest)));
    }
    for (path, (manifest, signed)) in &manifests {
        for (name, file) in &manifest.files {
            listed.insert(name);
            match dataset.hash(name)? {
                Some(hash) if hash == file.sha256 => {}
                Some(_) => {
                    result.findings.problem(format!("{name}: its SHA-256 is not the one in {path}"))
                }
                None => result.findings.problem(format!("{name}: missing, though {path} lists it")),
            }
        }
        // Each ledger in a shared dataset must have one of the keys that were given.
        let own =
            options.more_keys.iter().find(|key| **key == manifest.key).or(options.key.as_ref());
        let options = &Checks { key: own.cloned(), ..options.clone() };
        if own.is_some_and(|key| *key != manifest.key) {
            result.findings.problem(format!(
                "{path} is of the ledger {}, whose key was not given",
                manifest.key
            ));
            continue;
        }
        let unsigned = format!(
            "{path} is unsigned, so it shows only that the files are complete, and not who wrote them"
        );
        match (signed, &options.key) {
            (true, _) => {}
            (false, None) => result.findings.note(unsigned),
            (false, Some(_)) => result.findings.problem(unsigned),
        }
        let head = &manifest.checkpoint.head;
        result.events += head.size;
        result.check_signatures(&manifest.key, &manifest.checkpoint, options, |size| {
            Ok((size == head.size).then_some(head.root))
        })?;
    }
    for table in TABLES {
        for stray in dataset.data_files_in(table)?.into_iter().filter(|name| !listed.contains(name))
        {
            result.findings.problem(format!(
                "{}: no manifest lists it: it was added, or an export was cut short",
                dataset.place(&stray)
            ));
        }
    }
    if manifests.is_empty() {
        Err(Error::damaged(format!("{} has no manifest that can be read", dir.display())))
    } else {
        Ok(())
    }
}
