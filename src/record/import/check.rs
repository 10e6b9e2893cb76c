//! Finding and checking an import's files, before anything is written.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;

use super::bundles::Bundles;
use super::notes::Notes;
use super::otel::{Conversations, SpanCollector};
use super::source::{Checking, FileGroup, InputFile, KEPT_BYTES, NO_CALL, batches};
use super::{Format, Import, ImportSummary, attempts, claude_code, inspect};
use crate::support::observer::{Meter, warn};
use crate::support::plural::counted;
use crate::support::{input, parallel};
use crate::{Error, Result};

const ENDINGS: [&str; 11] =
    ["json", "jsonl", "ndjson", "csv", "tsv", "eval", "bundle", "traj", "pb", "binpb", "otlp"];

/// What can be imported.
pub struct Checked {
    pub files: Vec<InputFile>,
    /// Those of the files of spans, taken together.
    pub conversations: Conversations,
}

/// It warns of all that the user should know about the files.
pub fn all(import: &Import, bundles: &dyn Bundles, summary: &mut ImportSummary) -> Result<Checked> {
    let files = find(&import.paths)?;
    let checking = Checking {
        format: import.format,
        settings: &import.settings,
        room: AtomicUsize::new(KEPT_BYTES),
        spans: SpanCollector::default(),
    };
    let mut checked = Vec::new();
    let mut failures = Vec::new();
    for result in check_each(&checking, bundles, &files)? {
        match result {
            Ok(file) => checked.push(file),
            Err(error) => failures.push(error),
        }
    }
    withdraw_replaced_logs(&mut checked);
    let fatal = failures.pop_if(|_| !import.keep_going || checked.is_empty());
    let conversations = match fatal {
        Some(_) => Conversations::default(),
        None => assemble(checking, &mut checked)?,
    };
    warn_of_remarks(&checked);
    failures.iter().for_each(|error| warn(format_args!("cannot import {error}")));
    summary.bad_files = failures.iter().map(ToString::to_string).collect();
    match fatal {
        Some(error) if files.len() > 1 && !import.keep_going => {
            Err(error.with_hint("nothing was imported; --keep-going imports the other files"))
        }
        Some(error) => Err(error),
        None => Ok(Checked {
            files: checked.into_iter().map(|(file, _)| file).collect(),
            conversations,
        }),
    }
}

/// What there is to say of the conversations is said of the first file of spans.
fn assemble(checking: Checking<'_>, checked: &mut [(InputFile, Notes)]) -> Result<Conversations> {
    let good: HashSet<usize> = checked.iter().map(|(file, _)| file.number).collect();
    let Some((_, notes)) = checked.iter_mut().find(|(file, _)| file.format == Format::Otel) else {
        return Ok(Conversations::default());
    };
    let conversations =
        checking.spans.assemble(|file| good.contains(&file), checking.settings, notes)?;
    if conversations.calls == 0 {
        notes.remark(NO_CALL);
    }
    Ok(conversations)
}

fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let packed = ENDINGS.map(|ending| format!("{ending}.gz"));
    let endings = Vec::from_iter(ENDINGS.into_iter().chain(packed.iter().map(String::as_str)));
    let mut files = Vec::new();
    for path in paths {
        let (found, others) = input::files_under(path, &endings)?;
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
    let logs = Vec::from_iter(
        logs.into_iter().filter(|path| paths.contains(path) || !claude_code::is_index(path)),
    );
    if let Some(manifest) = manifests.first().filter(|_| logs.is_empty()) {
        return Err(Error::input("it only lists Inspect's logs, and holds no sample")
            .within(manifest.display())
            .with_hint("import the folder that has the logs"));
    }
    Ok(logs)
}

fn check_each(
    checking: &Checking<'_>,
    bundles: &dyn Bundles,
    files: &[PathBuf],
) -> Result<Vec<Result<(InputFile, Notes)>>> {
    let progress = Meter::new("files checked", Some(files.len() as u64));
    let files = Vec::from_iter(files.iter().enumerate());
    let mut checked = Vec::new();
    let mut keep = |more: Vec<_>| {
        progress.advance(more.len() as u64);
        checked.extend(more);
        Ok(())
    };
    let check = |(number, path): &(usize, &PathBuf)| check(checking, bundles, path, *number);
    let check_group = |group: &[(usize, &PathBuf)]| Ok(group.iter().map(check).collect());
    for batch in batches(&files, |(_, path)| path.metadata().map_or(0, |file| file.len())) {
        match batch {
            FileGroup::Large(file) => keep(vec![check(file)])?,
            FileGroup::Small(groups) => parallel::in_order(groups, check_group, &mut keep)?,
        }
    }
    Ok(checked)
}

fn check(
    checking: &Checking<'_>,
    bundles: &dyn Bundles,
    path: &Path,
    number: usize,
) -> Result<(InputFile, Notes)> {
    let (source, mut notes) = InputFile::check(path, number, checking)?;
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
