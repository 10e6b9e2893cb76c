//! C2SP checkpoints: a signed statement of a tree's size and root.

use std::fmt;

use serde::Serialize;

use super::{Hash, Note, SigningKey, VerifierKey, parse_decimal};
use crate::{Error, Result};

/// What a checkpoint says: the ledger `origin` has `size` events, whose Merkle tree has this root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    #[serde(serialize_with = "as_base64")]
    pub root: Hash,
}

fn as_base64<S: serde::Serializer>(root: &Hash, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&root.to_base64())
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {} events, root {}", self.origin, self.size, self.root.to_base64())
    }
}

/// A checkpoint with the note that it came in. Parsing does not check the signatures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedCheckpoint {
    pub head: Checkpoint,
    pub note: Note,
}

impl SignedCheckpoint {
    pub fn sign(size: u64, root: Hash, key: &SigningKey) -> Self {
        let origin = key.public().name.clone();
        let note = Note::sign(format!("{origin}\n{size}\n{}\n", root.to_base64()), key);
        Self { head: Checkpoint { origin, size, root }, note }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|_| Error::damaged("not UTF-8 text"))?;
        let note = Note::parse(text)?;
        let head = parse_head(note.text())
            .ok_or_else(|| Error::damaged("not a checkpoint: expected origin, size and root"))?;
        Ok(Self { head, note })
    }

    /// Checks that the log with this key signed it, as a checkpoint of its own.
    pub fn verify(&self, key: &VerifierKey) -> Result<()> {
        self.note.verify(key)?;
        if self.head.origin != key.name {
            return Err(Error::damaged(format!("it is of {}, not {}", self.head.origin, key.name)));
        }
        Ok(())
    }
}

fn parse_head(text: &str) -> Option<Checkpoint> {
    let mut lines = text.lines();
    Some(Checkpoint {
        origin: lines.next().filter(|origin| !origin.is_empty())?.into(),
        size: parse_decimal(lines.next()?)?,
        root: Hash::from_base64(lines.next()?)?,
    })
}

impl fmt::Display for SignedCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.note.fmt(f)
    }
}
