//! Free text, kept beside the chain so that it can be erased with every hash intact.

use std::cell::RefCell;

use super::proof::{Hash, random};
use crate::Result;

pub type Salt = [u8; 16];

/// Why a text is not there. The number is its tag when stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// Erased from the ledger by `redact`.
    Redacted = 1,
    /// Left out of a bundle by its publisher.
    Withheld = 2,
    /// It is there, but a reader could not make anything of it. This is never stored.
    Unreadable,
}

impl std::fmt::Display for Absence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Redacted => "redacted",
            Self::Withheld => "withheld",
            Self::Unreadable => "unreadable",
        })
    }
}

/// One text of an event. Its salt is erased with it, so that its commitment gives nothing away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text<'a> {
    Present { salt: Salt, text: &'a str },
    Absent(Absence),
}

/// A text for an event that is being written.
#[derive(Clone, Copy, Debug)]
pub enum NewText<'a> {
    Fresh(&'a str),
    /// From another ledger, under the commitment that it has there.
    Copied(Hash, Text<'a>),
}

impl<'a> NewText<'a> {
    pub(super) fn salted(self) -> Result<(Hash, Text<'a>)> {
        match self {
            Self::Copied(commitment, text) => Ok((commitment, text)),
            Self::Fresh(text) => {
                let salt = fresh_salt()?;
                Ok((commitment(&salt, text), Text::Present { salt, text }))
            }
        }
    }
}

impl<'a> Text<'a> {
    pub fn content(self) -> Result<&'a str, Absence> {
        match self {
            Self::Present { text, .. } => Ok(text),
            Self::Absent(absence) => Err(absence),
        }
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Absent(absence) => out.push(absence as u8),
            Self::Present { salt, text } => {
                out.push(0);
                out.extend_from_slice(&salt);
                out.extend_from_slice(&(text.len() as u32).to_le_bytes());
                out.extend_from_slice(text.as_bytes());
            }
        }
    }

    /// The length of the text stored at the start of `bytes`.
    pub(super) fn stored_len(bytes: &[u8]) -> Option<usize> {
        match bytes.first()? {
            0 => Some(21 + u32::from_le_bytes(*bytes.get(17..)?.first_chunk()?) as usize),
            1 | 2 => Some(1),
            _ => None,
        }
        .filter(|len| *len <= bytes.len())
    }

    pub(super) fn read(stored: &'a [u8]) -> Option<Self> {
        match stored {
            [1] => Some(Self::Absent(Absence::Redacted)),
            [2] => Some(Self::Absent(Absence::Withheld)),
            _ => Some(Self::Present {
                salt: *stored.get(1..)?.first_chunk()?,
                text: str::from_utf8(stored.get(21..)?).ok()?,
            }),
        }
    }
}

pub(super) fn commitment(salt: &Salt, text: &str) -> Hash {
    // Most texts are short, and for those setting up a hasher costs more than a copy.
    let mut short = [0; 256];
    if let Some(room) = short.get_mut(..salt.len() + text.len()) {
        let (start, rest) = room.split_at_mut(salt.len());
        start.copy_from_slice(salt);
        rest.copy_from_slice(text.as_bytes());
        return Hash::blake3(room);
    }
    Hash(*blake3::Hasher::new().update(salt).update(text.as_bytes()).finalize().as_bytes())
}

fn fresh_salt() -> Result<Salt> {
    // One system call serves many texts.
    thread_local!(static POOL: RefCell<Vec<Salt>> = const { RefCell::new(Vec::new()) });
    POOL.with_borrow_mut(|pool| {
        loop {
            match pool.pop() {
                Some(salt) => return Ok(salt),
                None => pool.extend(random::<4096>()?.as_chunks().0),
            }
        }
    })
}
