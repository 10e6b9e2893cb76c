//! Holding each side file against the journal. Its signature shows only who made it.

use std::hash::{BuildHasher, RandomState};

use super::tables::MOST_NEW_EVENTS;
use crate::Result;
use crate::ledger::{Findings, Layout, Posting, Reader, SideFile, TAIL_INDEX, Table};
use crate::store::{
    Archive, Catalogue, ImportedFiles, Inputs, Runs, has_texts_as_of, keys, postings_of,
};
use crate::support::{codec, parallel};

const REMEDY: &str = "so delete it, or run `repair`; no event is affected";

/// Reports each side file that is not what the journal gives. The journal must be sound.
pub fn check(layout: &Layout, findings: &mut Findings) -> Result<()> {
    let key = layout.read_identity()?;
    let mut attempt = |result: Result<Option<SideFile>>| {
        findings.attempt(result.map_err(|error| error.and(REMEDY))).map(Option::flatten)
    };
    // The files first: the checkpoint then covers them all, even beside a writer.
    let mut files = Vec::new();
    for name in SideFile::names(layout)? {
        let is_ours = [TAIL_INDEX, Runs::NAME, ImportedFiles::NAME].contains(&&*name)
            || Table::events_named(&name).is_some();
        if is_ours {
            files.extend(attempt(SideFile::open(layout, &name, &key))?);
        }
    }
    if files.is_empty() {
        return Ok(());
    }
    let reader = Reader::open_without_side_files(layout, keys::of_body)?;
    let archive = Archive::without_runs(&reader);
    for file in files {
        attempt(check_file(&archive, file).map(|()| None))?;
    }
    Ok(())
}

pub fn are_sound(layout: &Layout) -> Result<bool> {
    let mut findings = Findings::default();
    check(layout, &mut findings)?;
    Ok(findings.problems.is_empty())
}

fn check_file(archive: &Archive<'_>, file: SideFile) -> Result<()> {
    let reader = archive.reader;
    if !reader.signs(&file.stamp) {
        return Err(file.damaged("it is of events that this ledger's checkpoint does not sign"));
    }
    if !has_texts_as_of(reader, file.stamp.texts_as_of)? {
        return Err(file.damaged("it is from before a redaction, and may tell of erased texts"));
    }
    let wrong = file.damaged("it is not what the journal gives");
    let holds = match file.stamp.name.as_str() {
        TAIL_INDEX => !file.has_pages() && reader.is_tail_index(&file)?,
        Runs::NAME => is_catalogue::<Runs>(reader, &file)?,
        ImportedFiles::NAME => is_catalogue::<ImportedFiles>(reader, &file)?,
        _ => is_table(archive, &Table::of(file)?)?,
    };
    if holds { Ok(()) } else { Err(wrong) }
}

fn is_catalogue<C: Catalogue>(reader: &Reader, file: &SideFile) -> Result<bool> {
    let mut list = C::default();
    list.extend(reader, 0..file.stamp.size)?;
    Ok(!file.has_pages() && codec::encode(&list) == file.content)
}

/// The journal gives the postings in another order, and there are too many to sort in memory. So
/// the sums of their hashes are compared, under a key that whoever wrote the table cannot know.
fn is_table(archive: &Archive<'_>, table: &Table) -> Result<bool> {
    let hasher = RandomState::new();
    let add = |sum: u64, posting: &Posting| sum.wrapping_add(hasher.hash_one(posting));

    let mut stored_sum = 0;
    let mut previous = None;
    for posting in table.postings() {
        let posting = posting?;
        if previous.replace(posting) >= Some(posting) {
            return Ok(false);
        }
        stored_sum = add(stored_sum, &posting);
    }

    let inputs = Inputs::new(archive);
    let mut due_sum = 0_u64;
    let sum_from = |start: u64| {
        let events = start..table.events.end.min(start + MOST_NEW_EVENTS);
        Ok(postings_of(&inputs, events)?.iter().fold(0, add))
    };
    parallel::in_order(table.events.clone().step_by(MOST_NEW_EVENTS as usize), sum_from, |sum| {
        due_sum = due_sum.wrapping_add(sum);
        Ok(())
    })?;
    Ok(stored_sum == due_sum)
}
