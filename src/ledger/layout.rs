//! The files of a ledger's folder.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::proof::{Hash, SignedCheckpoint, VerifierKey, parse_decimal, random};
use super::store::SledOwnership;
use crate::ledger::FORMAT_VERSION;
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};
use crate::support::ownership::Ownership;

const IDENTITY_PREFIX: &str = "gateledger ledger format ";

/// A ledger's folder. It names the files in it and writes them durably, and holds nothing open.
#[derive(Clone, Debug)]
pub struct Layout {
    pub dir: PathBuf,
}

/// Says that sled was closed cleanly with this many events. The nonce tells one close from the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct CleanClose {
    pub size: u64,
    nonce: String,
}

impl Layout {
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    pub fn identity(&self) -> PathBuf {
        self.dir.join("identity")
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.dir.join("checkpoint")
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join("journal")
    }

    pub fn segment(&self, first: u64) -> PathBuf {
        self.journal().join(format!("{first:020}.seg"))
    }

    pub fn index(&self, first: u64) -> PathBuf {
        self.segment(first).with_extension("idx")
    }

    pub fn sled(&self) -> PathBuf {
        self.dir.join("sled")
    }

    pub(super) fn clean_close(&self) -> PathBuf {
        self.dir.join("closed")
    }

    /// Whether a writer is at work, or crashed.
    pub fn is_open(&self) -> bool {
        !self.clean_close().exists()
    }

    /// Present from before a redaction is recorded until it has been carried out.
    pub fn erasing(&self) -> PathBuf {
        self.dir.join("erasing")
    }

    pub(super) fn lost(&self) -> PathBuf {
        self.dir.join("lost")
    }

    /// Fingerprints of the strings that redactions were given.
    pub fn erased_strings(&self) -> PathBuf {
        self.dir.join("erased-strings")
    }

    fn vocabulary_mark(&self) -> PathBuf {
        self.dir.join("vocabulary")
    }

    /// The folder of the files that can be rebuilt from the journal.
    pub fn side_files(&self) -> PathBuf {
        self.dir.join("lookup")
    }

    /// Where a running gate takes jobs from other commands.
    pub fn gate_socket(&self) -> PathBuf {
        self.dir.join("gate.sock")
    }

    /// The last checkpoint that a gate has had this witness cosign.
    pub fn cosigned_by(&self, witness: &VerifierKey) -> PathBuf {
        self.dir.join(format!("cosigned-{}", hex::encode(witness.id())))
    }

    /// The number of the last event that a gate's webhook has been told of.
    pub fn webhook_cursor(&self) -> PathBuf {
        self.dir.join("webhook-cursor")
    }

    pub fn set_aside(&self) -> PathBuf {
        self.dir.join("set-aside")
    }

    pub fn exists(&self) -> bool {
        [self.identity(), self.checkpoint(), self.journal()].iter().any(|path| path.exists())
    }

    pub fn require(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        Err(Error::input(format!("there is no ledger at {}", self.dir.display()))
            .with_hint("make one with `gateledger init`, or name another with --ledger"))
    }

    /// What a new file gets. It may hold texts, so it is as private as the journal.
    pub fn file_ownership(&self) -> Ownership {
        Ownership::like(&[self.segment(0), self.identity(), self.checkpoint()])
    }

    /// What sled's new files and folders get, which must be asked before the old sled is removed.
    pub(super) fn sled_ownership(&self) -> SledOwnership {
        SledOwnership {
            files: Ownership::like(&[self.sled().join("db"), self.segment(0), self.identity()]),
            folders: Ownership::like(&[&self.sled(), &self.journal(), &self.dir]),
        }
    }

    /// Replaces one of the ledger's files, or makes it with the owner and mode of the others.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        durable::replace_or_create(path, bytes, || self.file_ownership())
    }

    /// As [`Layout::write`], with what `write` writes.
    pub(super) fn write_with(
        &self,
        path: &Path,
        write: impl FnOnce(&mut std::fs::File) -> Result<()>,
    ) -> Result<()> {
        durable::replace_or_create_with(path, || self.file_ownership(), write)
    }

    pub(super) fn open_to_append(&self, path: &Path) -> Result<std::fs::File> {
        durable::open_to_append(path, || self.file_ownership())
    }

    pub(super) fn create_dir(&self, path: &Path) -> Result<()> {
        durable::create_dir_owned(path, &Ownership::like(&[&self.journal(), &self.dir]))
    }

    /// The first event of each segment, in order.
    pub(super) fn segments(&self) -> Result<Vec<u64>> {
        let first_of = |name: &String| {
            name.strip_suffix(".seg").filter(|digits| digits.len() == 20)?.parse().ok()
        };
        Ok(durable::names_in(&self.journal())?.iter().filter_map(first_of).collect())
    }

    pub(super) fn write_identity(&self, key: &VerifierKey) -> Result<()> {
        let text = format!("{IDENTITY_PREFIX}{FORMAT_VERSION}\n{key}\n");
        self.write(&self.identity(), text.as_bytes())
    }

    pub fn read_identity(&self) -> Result<VerifierKey> {
        self.require()?;
        let path = self.identity();
        let text = String::from_utf8_lossy(&read_required(&path)?).into_owned();
        let parts = text.strip_prefix(IDENTITY_PREFIX).and_then(|rest| rest.split_once('\n'));
        match parts.and_then(|(version, key)| Some((parse_decimal(version)?, key))) {
            Some((version, _)) if version > FORMAT_VERSION => {
                Err(crate::ledger::newer_format(version))
            }
            Some((FORMAT_VERSION, key)) => key.parse().map_err(Error::damaged),
            _ => Err(Error::damaged("it does not begin with the ledger's format")),
        }
        .map_err(|error| error.within(path.display()))
    }

    /// The checkpoint, with its signature not yet checked.
    pub fn read_checkpoint(&self) -> Result<SignedCheckpoint> {
        let path = self.checkpoint();
        SignedCheckpoint::parse(&read_required(&path)?).map_err(|e| e.within(path.display()))
    }

    pub(super) fn write_checkpoint(&self, checkpoint: &SignedCheckpoint) -> Result<()> {
        self.write(&self.checkpoint(), checkpoint.to_string().as_bytes())
    }

    pub(super) fn write_clean_close(&self, size: u64) -> Result<()> {
        let text = format!("{size} {}\n", sealed(size, &hex::encode(random::<8>()?)));
        self.write(&self.clean_close(), text.as_bytes())
    }

    pub(super) fn read_clean_close(&self) -> Result<Option<CleanClose>> {
        read_lines(&self.clean_close(), |size, nonce| {
            let size = parse_decimal(size)?;
            (sealed(size, nonce.get(..16)?) == nonce)
                .then(|| CleanClose { size, nonce: nonce.into() })
        })
        .map(|mut lines| lines.pop())
    }

    pub(super) fn write_lost(&self, lost: &[Range<u64>]) -> Result<()> {
        let lines = lost.iter().map(|events| format!("{} {}\n", events.start, events.end));
        self.write(&self.lost(), lines.collect::<String>().as_bytes())
    }

    /// The events that a repair found in neither copy.
    pub fn read_lost(&self) -> Result<Vec<Range<u64>>> {
        read_lines(&self.lost(), |start, end| Some(parse_decimal(start)?..parse_decimal(end)?))
    }

    pub(super) fn read_vocabulary_mark(&self) -> Result<Option<String>> {
        let bytes = durable::read_if_present(&self.vocabulary_mark())?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(super) fn write_vocabulary_mark(&self, mark: &str) -> Result<()> {
        self.write(&self.vocabulary_mark(), mark.as_bytes())
    }

    /// Keeps bytes that leave the ledger. The same bytes again take the same name.
    pub(super) fn keep_aside(&self, what: &str, bytes: &[u8]) -> Result<()> {
        self.create_dir(&self.set_aside())?;
        let name = format!("{what}-{}", Hash::blake3(bytes).short());
        self.write(&self.set_aside().join(name), bytes)
    }

    pub(super) fn move_sled_aside(&self) -> Result<()> {
        if !self.sled().exists() {
            return self.keep_aside("sled-was-missing", &random::<8>()?);
        }
        self.create_dir(&self.set_aside())?;
        let name = format!("sled-{}", hex::encode(random::<4>()?));
        durable::rename(&self.sled(), &self.set_aside().join(name))
    }

    pub fn set_aside_names(&self) -> Result<Vec<String>> {
        let mut names = durable::names_in(&self.set_aside())?;
        names.retain(|name| !name.ends_with(durable::PARTIAL));
        Ok(names)
    }

    /// Takes the writer's lock, which lasts until the file is dropped or the process ends.
    pub fn lock(&self) -> Result<std::fs::File> {
        let path = self.dir.join("lock");
        let file = self.open_to_append(&path)?;
        match file.try_lock() {
            // A gate that was killed has left its socket.
            Ok(()) => durable::remove(&self.gate_socket()).map(|()| file),
            Err(std::fs::TryLockError::Error(cause)) => Err(cause).at(&path),
            Err(std::fs::TryLockError::WouldBlock) => Err(Error::new(
                crate::ErrorKind::Locked,
                format!("the ledger at {} is locked by another writer", self.dir.display()),
            )
            .with_hint(self.lock_hint())),
        }
    }

    fn lock_hint(&self) -> &'static str {
        if self.gate_socket().exists() {
            "`serve` or `mcp` holds the lock until you stop it"
        } else {
            "one command writes at a time, so wait for it to end"
        }
    }
}

/// The nonce with a checksum, so that a flipped digit cannot make a whole ledger look cut.
fn sealed(size: u64, nonce: &str) -> String {
    format!("{nonce}{}", Hash::blake3(format!("{size} {nonce}").as_bytes()).short())
}

fn read_required(path: &Path) -> Result<Vec<u8>> {
    durable::read_if_present(path)?
        .ok_or_else(|| Error::damaged("the file is missing").within(path.display()))
}

/// Reads a file, which may be absent, of lines with two fields.
fn read_lines<T>(path: &Path, parse: impl Fn(&str, &str) -> Option<T>) -> Result<Vec<T>> {
    let Some(bytes) = durable::read_if_present(path)? else { return Ok(Vec::new()) };
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().map(|line| line.split_once(' ').and_then(|(a, b)| parse(a, b)));
    let lines = lines.collect::<Option<Vec<T>>>().filter(|lines| !lines.is_empty());
    lines.ok_or_else(|| Error::damaged("the file cannot be read").within(path.display()))
}
