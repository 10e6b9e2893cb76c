//! Side files: what has been worked out from the journal and is kept in `lookup/`, so that a command
//! need not read the whole ledger again.
//!
//! They can be deleted at any time, which only costs speed. Each is signed with the ledger's key and
//! names the tree that it was made from. So any reader, with no private key, can tell one that is
//! damaged, forged or of another history, and does without it.
//!
//! ```text
//! pages...  stamp content  length:u64 signature:64
//! ```
//!
//! The signature covers the stamp and the content. The content has a checksum of each page.

mod table;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::Layout;
use super::proof::{Hash, SigningKey, VerifierKey};
use crate::support::error::{AtPath, Error, Result};
use crate::support::{codec, durable};

pub use self::table::{Posting, STRIPE_EVENTS, Table, Tables};

/// Raised whenever the content of a side file changes. One of another version is passed over.
const VERSION: u32 = 1;
/// No signed note begins with this byte, so a side file's signature is never a checkpoint's.
const SIGNATURE_CONTEXT: &[u8] = b"\xffgateledger side file\n";
const SIGNATURE_BYTES: u64 = 64;
const ENDING_BYTES: u64 = 8 + SIGNATURE_BYTES;

/// What a side file was made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub name: String,
    /// It says nothing of the events from this number on.
    pub size: u64,
    /// Of the tree of that size.
    pub root: Hash,
    /// How many events the ledger had when the texts were read. A redaction from there on may have
    /// erased a text that the file still reflects.
    pub texts_as_of: u64,
}

/// A side file whose signature holds. It stays open, so it can be read after it has been replaced.
pub struct SideFile {
    path: PathBuf,
    file: Mutex<File>,
    page_bytes: u64,
    pub stamp: Stamp,
    pub content: Vec<u8>,
}

fn signed_message(signed: &[u8]) -> Vec<u8> {
    [SIGNATURE_CONTEXT, &Hash::blake3(signed).0].concat()
}

fn read_at(mut file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

impl SideFile {
    /// `None` if there is no such file, or if another version of gateledger wrote it.
    pub fn open(layout: &Layout, name: &str, key: &VerifierKey) -> Result<Option<Self>> {
        let path = layout.side_files().join(name);
        let file = match File::open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.at(&path)?,
        };
        let damaged = |cause| Error::damaged(cause).within(path.display());
        let cut_short = || damaged("it is cut short");

        let len = file.metadata().at(&path)?.len();
        let signed_end = len.checked_sub(ENDING_BYTES).ok_or_else(cut_short)?;
        let ending = read_at(&file, signed_end..len).at(&path)?;
        let (signed_len, signature) = ending.split_first_chunk().ok_or_else(cut_short)?;
        let page_bytes =
            signed_end.checked_sub(u64::from_le_bytes(*signed_len)).ok_or_else(cut_short)?;
        let signed = read_at(&file, page_bytes..signed_end).at(&path)?;
        if !key.verifies(&signed_message(&signed), signature) {
            return Err(damaged("the ledger's key did not sign it"));
        }

        let Some((VERSION, rest)) = codec::decode_prefix::<u32>(&signed) else { return Ok(None) };
        let (stamp, content) = codec::decode_prefix::<Stamp>(rest).ok_or_else(cut_short)?;
        if stamp.name != name {
            return Err(damaged("it has another side file's name"));
        }
        Ok(Some(Self { page_bytes, stamp, content: content.into(), file: file.into(), path }))
    }

    /// `fill` writes the pages, if there are any, and gives the content.
    pub fn write(
        layout: &Layout,
        key: &SigningKey,
        stamp: &Stamp,
        fill: impl FnOnce(&mut dyn Write) -> Result<Vec<u8>>,
    ) -> Result<()> {
        layout.create_dir(&layout.side_files())?;
        let path = layout.side_files().join(&stamp.name);
        layout.write_with(&path, |file| {
            let mut out = BufWriter::new(file);
            let content = fill(&mut out)?;
            let signed = [codec::encode(&(VERSION, stamp)), content].concat();
            let len = (signed.len() as u64).to_le_bytes();
            let signature = key.sign(&signed_message(&signed));
            out.write_all(&[&signed[..], &len, &signature].concat()).at(&path)?;
            out.flush().at(&path)
        })
    }

    /// The names in the folder of side files, whatever they are of.
    pub fn names(layout: &Layout) -> Result<Vec<String>> {
        durable::names_in(&layout.side_files())
    }

    pub fn has_pages(&self) -> bool {
        self.page_bytes > 0
    }

    pub fn damaged(&self, cause: &str) -> Error {
        Error::damaged(cause).within(self.path.display())
    }

    fn read_pages(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        read_at(&file, range).at(&self.path)
    }
}
