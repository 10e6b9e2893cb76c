//! Grouping more records by a key than fit in memory.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Records with one key are all in one bucket, and a worker holds a bucket in memory.
pub const BUCKETS: usize = 1024;
/// A bucket's records go to the file when they have so many bytes.
const CHUNK_BYTES: usize = 24 << 10;

/// A temporary file with no name, which is made when it is first needed.
#[derive(Default)]
pub struct Scratch(Mutex<Option<File>>);

/// Where some bytes are in a [`Scratch`].
#[derive(Clone, Copy)]
pub struct Chunk {
    offset: u64,
    pub length: u32,
}

fn failure(cause: std::io::Error) -> Error {
    Error::io(cause)
        .within("the temporary file for spans")
        .with_hint("TMPDIR names another folder for it")
}

impl Scratch {
    pub fn write(&self, bytes: &[u8]) -> Result<Chunk> {
        let write = || {
            let packed = zstd::bulk::compress(bytes, 1)?;
            let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let file = match &mut *file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile()?),
            };
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(&packed)?;
            Ok(Chunk { offset, length: packed.len() as u32 })
        };
        write().map_err(failure)
    }

    pub fn read(&self, chunk: Chunk) -> Result<Vec<u8>> {
        let read = || {
            let mut packed = vec![0; chunk.length as usize];
            if let Some(file) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
                file.seek(SeekFrom::Start(chunk.offset))?;
                file.read_exact(&mut packed)?;
            }
            zstd::decode_all(&packed[..])
        };
        read().map_err(failure)
    }
}

/// Records as lines of JSON, in buckets by the hashes of their keys.
pub struct Spool {
    scratch: Scratch,
    buckets: Vec<Mutex<Bucket>>,
}

#[derive(Default)]
struct Bucket {
    chunks: Vec<Chunk>,
    unwritten: Vec<u8>,
}

impl Default for Spool {
    fn default() -> Self {
        let buckets = std::iter::repeat_with(Mutex::default).take(BUCKETS).collect();
        Self { scratch: Scratch::default(), buckets }
    }
}

impl Spool {
    pub fn add(&self, key: &str, record: &impl Serialize) -> Result<()> {
        let hash = blake3::hash(key.as_bytes());
        let number =
            usize::from(u16::from_le_bytes([hash.as_bytes()[0], hash.as_bytes()[1]])) % BUCKETS;
        let mut line = serde_json::to_vec(record).map_err(Error::io)?;
        line.push(b'\n');
        let mut bucket = self.buckets[number].lock().unwrap_or_else(PoisonError::into_inner);
        if !bucket.unwritten.is_empty() && bucket.unwritten.len() + line.len() > CHUNK_BYTES {
            let chunk = self.scratch.write(&bucket.unwritten)?;
            bucket.chunks.push(chunk);
            bucket.unwritten.clear();
        }
        if line.len() > CHUNK_BYTES {
            bucket.chunks.push(self.scratch.write(&line)?);
        } else {
            bucket.unwritten.extend(line);
        }
        Ok(())
    }

    /// Gives `take` each record of a bucket, which is empty afterwards.
    pub fn drain<T: DeserializeOwned>(&self, bucket: usize, mut take: impl FnMut(T)) -> Result<()> {
        let Bucket { chunks, unwritten } = std::mem::take(
            &mut *self.buckets[bucket].lock().unwrap_or_else(PoisonError::into_inner),
        );
        for lines in chunks.into_iter().map(|chunk| self.scratch.read(chunk)).chain([Ok(unwritten)])
        {
            for line in lines?.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                take(serde_json::from_slice(line).map_err(Error::io)?);
            }
        }
        Ok(())
    }
}
