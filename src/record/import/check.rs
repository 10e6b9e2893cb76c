//! Finding and checking an import's files, before anything is written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;

use super::bundles::Bundles;
use super::notes::Notes;
use super::source::{FileGroup, InputFile, KEPT_BYTES, batches};
use super::{Format, Import, ImportSummary, attempts, inspect};
use crate::support::observer::{Meter, warn};
use crate::support::plural::counted;
use crate::support::{input, parallel};
use crate::{Error, Result};

const ENDINGS: [&str; 7] = ["json", "jsonl", "ndjson", "csv", "tsv", "eval", "bundle"];

/// The files that can be imported. It warns of all that the user should know about them.
pub fn all(
    import: &Import,
    bundles: &dyn Bundles,
    summary: &mut ImportSummary,
) -> Result<Vec<InputFile>> {
    let files = find(&import.paths)?;
    let mut checked = Vec::new();
    let mut failures = Vec::new();
    for result in check_each(import, bundles, &files)? {
        match result {
            Ok(file) => checked.push(file),
            Err(error) => failures.push(error),
        }
    }
    withdraw_replaced_logs(&mut checked);
    warn_of_remarks(&checked);
    let fatal = failures.pop_if(|_| !import.keep_going || checked.is_empty());
    failures.iter().for_each(|error| warn(format_args!("cannot import {error}")));
    summary.bad_files = failures.iter().map(ToString::to_string).collect();
    match fatal {
        Some(error) if files.len() > 1 && !import.keep_going => {
            Err(error.with_hint("nothing was imported; --keep-going imports the other files"))
        }
        Some(error) => Err(error),
        None => Ok(checked.into_iter().map(|(source, _)| source).collect()),
    }
}

fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let (found, others) = input::files_under(path, &ENDINGS)?;
        if found.is_empty() {
            let cause = format!("it holds no file that ends in .{}", ENDINGS.join(", ."));
            return Err(Error::input(cause).within(path.display()));
        } else if others > 0 {
            let others = counted(others as u64, "file");
            warn(format_args!("{}: passed over {others} with another ending", path.display()));
        }
        files.extend(found);
    }
    let (manifests, logs): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| inspect::is_manifest(path));
    if let Some(manifest) = manifests.first().filter(|_| logs.is_empty()) {
        return Err(Error::input("it only lists Inspect's logs, and holds no sample")
            .within(manifest.display())
            .with_hint("import the folder that has the logs"));
    }
    Ok(logs)
}

fn check_each(
    import: &Import,
    bundles: &dyn Bundles,
    files: &[PathBuf],
) -> Result<Vec<Result<(InputFile, Notes)>>> {
    let progress = Meter::new("files checked", Some(files.len() as u64));
    let room = AtomicUsize::new(KEPT_BYTES);
    let mut checked = Vec::new();
    let mut keep = |more: Vec<_>| {
        progress.advance(more.len() as u64);
        checked.extend(more);
        Ok(())
    };
    let check_group = |group: &[PathBuf]| {
        Ok(group.iter().map(|path| check(import, bundles, path, &room)).collect())
    };
    for batch in batches(files, |path| path.metadata().map_or(0, |file| file.len())) {
        match batch {
            FileGroup::Large(path) => keep(vec![check(import, bundles, path, &room)])?,
            FileGroup::Small(groups) => parallel::in_order(groups, check_group, &mut keep)?,
        }
    }
    Ok(checked)
}

fn check(
    import: &Import,
    bundles: &dyn Bundles,
    path: &Path,
    room: &AtomicUsize,
) -> Result<(InputFile, Notes)> {
    let (source, mut notes) = InputFile::check(path, import.format, &import.settings, room)?;
    if source.format == Format::Bundle {
        bundles.verify(path)?.into_iter().for_each(|note| notes.remark(note));
    }
    Ok((source, notes))
}

fn withdraw_replaced_logs(checked: &mut [(InputFile, Notes)]) {
    let all = Vec::from_iter(checked.iter().map(|(_, notes)| notes.attempt.as_ref()));
    let replaced = attempts::replaced_attempts(&all);
    for ((source, notes), is_replaced) in checked.iter_mut().zip(replaced) {
        if is_replaced {
            source.withdrawn = Some("a later log of its task took the place of the sample's");
            notes.remark("a later log retried its task, so its samples are left out");
        }
    }
}

/// Each remark is given once, with the first file that it is about.
fn warn_of_remarks(checked: &[(InputFile, Notes)]) {
    let mut remarks = BTreeMap::new();
    for (source, notes) in checked {
        for (remark, place) in &notes.remarks {
            remarks.entry(remark).or_insert((&source.path, place, 0)).2 += 1;
        }
    }
    for (remark, (first, place, files)) in remarks {
        let others = if files > 1 { format!(" and {} more", files - 1) } else { String::new() };
        let place = place.as_ref().map(|place| format!(" (first at {place})")).unwrap_or_default();
        warn(format_args!("{}{others}: {remark}{place}", first.display()));
    }
}
