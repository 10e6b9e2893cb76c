//! Reading files on every core: small ones side by side, and a large one in pieces.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use sha2::{Digest, Sha256};

use super::item::Item;
use super::notes::Notes;
use super::otel::SpanCollector;
use super::{Format, Settings};
use crate::ledger::proof::Hash;
use crate::policy::Version;
use crate::support::error::AtPath;
use crate::support::input::{Piece, Pieces, gzip};
use crate::support::{codec, parallel};
use crate::{Error, Result};

/// A thread takes small files until they have this many bytes.
const GROUP_BYTES: u64 = 512 << 10;
/// The memory for trials of small files, which then need not be parsed again.
pub const KEPT_BYTES: usize = 128 << 20;

pub const NO_CALL: &str = "no tool call was found in it";

/// A file that has been checked.
pub struct InputFile {
    pub path: PathBuf,
    /// Its place among the import's files.
    pub number: usize,
    pub format: Format,
    /// Its length and its hashes are those of its content, so packing a log makes no new file of it.
    pub bytes: u64,
    is_read_whole: bool,
    /// The SHA-256 up to the end of each piece, so that no changed piece is ever recorded.
    prefixes: Vec<Hash>,
    /// Covers the bytes and the settings that shaped the file's trials. Version 1 of the pipeline
    /// recorded this as the file's identity, so it must be worked out as it was then.
    pub first_identity: Hash,
    /// Why none of its trials counts, if another file has taken its place.
    pub withdrawn: Option<&'static str>,
    /// Its trials, if there was room to keep them from the check.
    kept: Mutex<Option<Vec<Item>>>,
}

/// What the checks of an import's files share.
pub struct Checking<'a> {
    pub format: Option<Format>,
    pub settings: &'a Settings,
    /// The memory that is left for keeping trials.
    pub room: AtomicUsize,
    pub spans: SpanCollector,
}

impl InputFile {
    /// Checks a file, and gives what the user should know about it.
    pub fn check(path: &Path, number: usize, checking: &Checking<'_>) -> Result<(Self, Notes)> {
        let settings = checking.settings;
        let mut pieces = Pieces::open(path)?;
        let mut first = pieces.read()?;
        let format = checking.format.map_or_else(|| Format::detect(path, &first, settings), Ok);
        let format = format.map_err(|error| error.within(path.display()))?;
        let is_read_whole = format.needs_whole_file(&first, settings);
        if is_read_whole {
            pieces = Pieces::open(path)?.whole();
            first = pieces.read()?;
        }
        // An archive may unpack to any size.
        let is_small =
            first.is_last && first.bytes.len() as u64 <= GROUP_BYTES && format != Format::Inspect;
        let mut kept = Vec::new();
        let mut sha256 = Sha256::new();
        let mut prefixes = Vec::new();
        let mut bytes = 0;
        let pieces = [Ok(first)].into_iter().chain(pieces).map(|piece| {
            piece.inspect(|piece| {
                prefixes.push(hash_on(&mut sha256, piece));
                bytes += piece.bytes.len() as u64;
            })
        });
        let mut identity = blake3::Hasher::new();
        let notes = if format == Format::Otel {
            identity.update(&settings.transcript_tools.hash.0);
            collect_spans(path, number, pieces, checking)?
        } else {
            check_trials(
                (path, format),
                pieces,
                settings,
                &mut identity,
                is_small.then_some(&mut kept),
            )?
        };
        // The first pipeline knew neither option, so they leave no trace where they are not given.
        if format.has_dialects() && (settings.calls_in_text || settings.messages_key.is_some()) {
            identity.update(&codec::encode(&(settings.calls_in_text, &settings.messages_key)));
        }
        let needed: usize = kept.iter().map(Item::bytes).sum();
        let fits = |left: usize| left.checked_sub(needed).filter(|_| is_small);
        let has_room =
            checking.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits).is_ok();
        kept.shrink_to_fit();
        identity.update(&sha256.finalize());
        let file = Self {
            path: path.into(),
            number,
            format,
            bytes,
            is_read_whole,
            prefixes,
            first_identity: Hash(identity.finalize().into()),
            withdrawn: None,
            kept: Mutex::new(has_room.then_some(kept)),
        };
        Ok((file, notes))
    }

    /// A file with this identity has been read as it would be now.
    pub fn identity(&self) -> Hash {
        let reading = (Version::CURRENT.number(), self.withdrawn.is_some());
        Hash::blake3(&codec::encode(&(self.first_identity, reading)))
    }

    /// Whether its first `bytes` have this SHA-256, as those of a log that has grown do.
    pub fn begins_with(&self, bytes: u64, sha256: Hash) -> Result<bool> {
        if bytes >= self.bytes {
            return Ok(sha256 == self.sha256());
        }
        let mut hasher = Sha256::new();
        let mut beginning = gzip::open(&self.path)?.0.take(bytes);
        std::io::copy(&mut beginning, &mut hasher).at(&self.path)?;
        Ok(Hash(hasher.finalize().into()) == sha256)
    }

    pub fn sha256(&self) -> Hash {
        self.prefixes[self.prefixes.len() - 1]
    }

    /// Gives `take` what `work` makes of each trial, if the file is still as it was checked.
    pub fn read_again<T: Send>(
        &self,
        settings: &Settings,
        work: impl Fn(Item) -> T + Sync,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let work = |item: Item| work(Item { withdrawn: item.withdrawn.or(self.withdrawn), ..item });
        if let Some(kept) = self.kept.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return kept.into_iter().map(work).try_for_each(take);
        }
        let mut sha256 = Sha256::new();
        let mut due = self.prefixes.iter();
        let pieces = Pieces::open(&self.path)?;
        let pieces = if self.is_read_whole { pieces.whole() } else { pieces };
        let pieces = pieces.map(|piece| {
            let piece = piece?;
            if due.next() == Some(&hash_on(&mut sha256, &piece))
                && piece.is_last == (due.len() == 0)
            {
                return Ok(piece);
            }
            Err(Error::input("it changed while it was being imported").within(self.path.display()))
        });
        read((&self.path, self.format), pieces, settings, work, take).map(drop)
    }
}

/// Adds what shaped each trial to `identity`, and the trials to `kept`.
fn check_trials(
    (path, format): (&Path, Format),
    pieces: impl Iterator<Item = Result<Piece>>,
    settings: &Settings,
    identity: &mut blake3::Hasher,
    mut kept: Option<&mut Vec<Item>>,
) -> Result<Notes> {
    let is_kept = kept.is_some();
    let mut calls = 0;
    let identify = |item: Item| (item.identity(settings), item.calls(), is_kept.then_some(item));
    let mut notes = read((path, format), pieces, settings, identify, |(hash, its_calls, item)| {
        calls += its_calls;
        identity.update(&hash.0);
        if let Some(kept) = &mut kept {
            kept.extend(item);
        }
        Ok(())
    })?;
    if calls == 0 && format != Format::Bundle {
        notes.remark(NO_CALL);
    }
    Ok(notes)
}

fn collect_spans(
    path: &Path,
    number: usize,
    pieces: impl Iterator<Item = Result<Piece>>,
    checking: &Checking<'_>,
) -> Result<Notes> {
    let mut notes = Notes::default();
    let collect = |piece: Result<Piece>| {
        checking
            .spans
            .add(piece?, number, checking.settings)
            .map_err(|error| error.within(path.display()))
    };
    parallel::in_order(pieces, collect, |more| {
        notes.append(more);
        Ok(())
    })?;
    Ok(notes)
}

fn hash_on(sha256: &mut Sha256, piece: &Piece) -> Hash {
    sha256.update(&piece.bytes);
    Hash(sha256.clone().finalize().into())
}

fn read<T: Send>(
    (path, format): (&Path, Format),
    pieces: impl Iterator<Item = Result<Piece>>,
    settings: &Settings,
    work: impl Fn(Item) -> T + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<Notes> {
    let mut pieces = pieces.peekable();
    let mut notes = Notes::default();
    let in_file = |error: Error| error.within(path.display());
    if let Some(whole) = pieces.next_if(|piece| piece.as_ref().is_ok_and(|piece| piece.is_last)) {
        // It may be large, so its trials are not gathered. An error of `take` is not the file's.
        let mut failure = None;
        let mut take = |item| take(work(item)).inspect_err(|error| failure = Some(error.clone()));
        let said = format.read(path, whole?, settings, &mut take);
        return said.map_err(|error| failure.unwrap_or_else(|| in_file(error)));
    }
    let gather = |piece: Result<Piece>| {
        let mut made = Vec::new();
        let said = format.read(path, piece?, settings, &mut |item| {
            made.push(work(item));
            Ok(())
        });
        Ok((said.map_err(in_file)?, made))
    };
    parallel::in_order(pieces, gather, |(said, made)| {
        notes.append(said);
        made.into_iter().try_for_each(&mut take)
    })?;
    Ok(notes)
}

/// Files in their order: some groups of small ones, or one that is large.
pub enum FileGroup<'a, F> {
    Small(Vec<&'a [F]>),
    Large(&'a F),
}

pub fn batches<F>(files: &[F], size: impl Fn(&F) -> u64) -> Vec<FileGroup<'_, F>> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (number, file) in files.iter().enumerate() {
        let size = size(file);
        if size > GROUP_BYTES {
            batches.push(FileGroup::Large(file));
            bytes = 0;
            continue;
        }
        if !matches!(batches.last(), Some(FileGroup::Small(_))) {
            batches.push(FileGroup::Small(Vec::new()));
        }
        let Some(FileGroup::Small(groups)) = batches.last_mut() else { continue };
        if bytes == 0 || bytes >= GROUP_BYTES {
            start = number;
            bytes = 0;
        } else {
            groups.pop();
        }
        groups.push(&files[start..=number]);
        bytes += size.max(1);
    }
    batches
}
