//! Where an export goes: a folder, or a prefix in a bucket. Files are named with `/` below it.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::bucket::Bucket;
use crate::error::{AtPath, Error, Result};
use crate::proof::Hash;
use crate::{durable, input};

pub enum Dataset {
    Folder(PathBuf),
    Bucket(Box<Bucket>),
}

pub fn file_hash(path: &Path) -> Result<Hash> {
    let mut hasher = Sha256::new();
    let file = std::fs::File::open(path).at(path)?;
    std::io::copy(&mut std::io::BufReader::with_capacity(1 << 18, file), &mut hasher).at(path)?;
    Ok(Hash(hasher.finalize().into()))
}

impl Dataset {
    pub fn at(place: &Path) -> Result<Self> {
        match place.to_str().and_then(|place| place.split_once("://")) {
            None => Ok(Self::Folder(place.into())),
            Some(("s3" | "s3a", rest)) => Ok(Self::Bucket(Box::new(Bucket::from_env(rest)?))),
            Some((scheme, _)) => Err(Error::input(format!("{scheme}:// is not supported"))
                .with_hint("name a folder, or s3://BUCKET/PREFIX")),
        }
    }

    /// A file's name in full, for messages.
    pub fn place(&self, name: &str) -> String {
        match self {
            Self::Folder(dir) => dir.join(name).display().to_string(),
            Self::Bucket(bucket) => bucket.place(name),
        }
    }

    /// An empty or absent folder from which files can be moved here.
    pub(super) fn staging(&self, ledger: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(dir) => {
                let staging = dir.join(format!(".staging-{ledger}"));
                durable::remove(&staging).map(|()| staging)
            }
            Self::Bucket(_) => {
                let made = tempfile::tempdir().at(&std::env::temp_dir());
                made.map(tempfile::TempDir::keep)
            }
        }
    }

    /// The files anywhere below `folder`, in order.
    pub fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let dir = match self {
            Self::Bucket(bucket) => return bucket.names_in(folder),
            Self::Folder(dir) if !dir.join(folder).is_dir() => return Ok(Vec::new()),
            Self::Folder(dir) => dir,
        };
        let mut names = Vec::new();
        for entry in walkdir::WalkDir::new(dir.join(folder)).sort_by_file_name() {
            let entry = entry.map_err(Error::io)?;
            let parts = entry.path().iter().rev().take(entry.depth() + 1);
            let mut parts: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
            parts.reverse();
            names.extend((!entry.file_type().is_dir()).then(|| parts.join("/")));
        }
        Ok(names)
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Folder(dir) => {
                present(dir, name).map(|path| input::read_bytes(&path)).transpose()
            }
            Self::Bucket(bucket) => {
                let mut bytes = Vec::new();
                let found = bucket
                    .read(name, input::MAX_FILE_BYTES, |part| bytes.extend_from_slice(part))?;
                Ok(found.then_some(bytes))
            }
        }
    }

    pub fn hash(&self, name: &str) -> Result<Option<Hash>> {
        match self {
            Self::Folder(dir) => present(dir, name).map(|path| file_hash(&path)).transpose(),
            Self::Bucket(bucket) => {
                let mut hasher = Sha256::new();
                let found = bucket.read(name, u64::MAX, |part| hasher.update(part))?;
                Ok(found.then(|| Hash(hasher.finalize().into())))
            }
        }
    }

    /// Gives `name` the contents of a synced file in the staging folder, whole or not at all.
    pub(super) fn put(&self, staged: &Path, name: &str) -> Result<()> {
        match self {
            Self::Folder(dir) => {
                let path = dir.join(name);
                path.parent().map_or(Ok(()), durable::create_dir)?;
                durable::rename(staged, &path)
            }
            Self::Bucket(bucket) => bucket.upload(staged, name),
        }
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        match self {
            Self::Folder(dir) => durable::remove(&dir.join(name)),
            Self::Bucket(bucket) => bucket.remove(name),
        }
    }
}

fn present(dir: &Path, name: &str) -> Option<PathBuf> {
    Some(dir.join(name)).filter(|path| path.is_file())
}
