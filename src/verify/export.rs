use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Demands, Verification};
use crate::export::{Manifest, TABLES, file_hash, manifest_paths};
use crate::{Error, Result};

pub fn check(dir: &Path, demands: &Demands, result: &mut Verification) -> Result<()> {
    result.kind = "export";
    demands.refuse_recompute("an export")?;
    let (mut listed, mut manifests) = (BTreeSet::new(), Vec::new());
    for path in manifest_paths(dir)? {
        manifests.extend(
            result.findings.attempt(Manifest::read(&path))?.map(|manifest| (path, manifest)),
        );
    }
    for (path, (manifest, signed)) in &manifests {
        for (name, file) in &manifest.files {
            listed.insert(dir.join(name));
            match dir.join(name).is_file().then(|| file_hash(&dir.join(name))).transpose()? {
                Some(hash) if hash == file.sha256 => {}
                Some(_) => result
                    .findings
                    .problem(format!("{name}: its SHA-256 is not the one in {}", path.display())),
                None => result
                    .findings
                    .problem(format!("{name}: missing, though {} lists it", path.display())),
            }
        }
        // Each ledger in a shared dataset must have one of the keys that were given.
        let own =
            demands.more_keys.iter().find(|key| **key == manifest.key).or(demands.key.as_ref());
        let demands = &Demands { key: own.cloned(), ..demands.clone() };
        if own.is_some_and(|key| *key != manifest.key) {
            result.findings.problem(format!(
                "{} is of the ledger {}, whose key was not given",
                path.display(),
                manifest.key
            ));
            continue;
        }
        let unsigned = format!(
            "{} is unsigned, so it shows only that the files are complete, and not who wrote them",
            path.display()
        );
        match (signed, &demands.key) {
            (true, _) => {}
            (false, None) => result.findings.note(unsigned),
            (false, Some(_)) => result.findings.problem(unsigned),
        }
        let head = &manifest.checkpoint.head;
        result.events += head.size;
        result.check_signatures(&manifest.key, &manifest.checkpoint, demands, |size| {
            Ok((size == head.size).then_some(head.root))
        })?;
    }
    for table in TABLES.map(|table| dir.join(table)).iter().filter(|table| table.is_dir()) {
        let files = walkdir::WalkDir::new(table)
            .sort_by_file_name()
            .into_iter()
            .map(|entry| entry.map(walkdir::DirEntry::into_path));
        let files = files.collect::<Result<Vec<_>, _>>().map_err(Error::io)?;
        let is_parquet = |file: &&PathBuf| {
            file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("parquet"))
        };
        for stray in files.iter().filter(is_parquet).filter(|file| !listed.contains(*file)) {
            result.findings.problem(format!(
                "{}: no manifest lists it: it was added, or an export was cut short",
                stray.display()
            ));
        }
    }
    if manifests.is_empty() {
        Err(Error::damaged(format!("{} has no manifest that can be read", dir.display())))
    } else {
        Ok(())
    }
}
