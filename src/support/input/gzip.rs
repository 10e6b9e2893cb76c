//! Opening a file that may be packed with gzip.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use super::text::MAX_FILE_BYTES;
use crate::support::error::{AtPath, Error, Result};

const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Logs shrink to a fiftieth or so. gzip's own limit is a thousandth.
const MOST_GROWTH: u64 = 200;

pub type Content = Box<dyn Read + Send>;

/// The file's content, unpacked if need be, and its length.
pub fn open(path: &Path) -> Result<(Content, u64)> {
    let open = || File::open(path).map(BufReader::new).at(path);
    let mut file = open()?;
    let length = file.get_ref().metadata().at(path)?.len();
    if !file.fill_buf().at(path)?.starts_with(&MAGIC) {
        return Ok((Box::new(file), length));
    }
    // A first pass keeps nothing, so that a file past the limit costs no memory.
    let most = MAX_FILE_BYTES.max(length.saturating_mul(MOST_GROWTH));
    let unpacked =
        std::io::copy(&mut MultiGzDecoder::new(file).take(most + 1), &mut std::io::sink());
    let refusal = |cause: String| Error::input(cause).within(path.display());
    match unpacked {
        Err(cause) => Err(refusal(format!("it cannot be unpacked as gzip: {cause}"))),
        Ok(unpacked) if unpacked > most => Err(refusal(format!(
            "it unpacks to more than the limit of {} MiB and of {MOST_GROWTH} times its size",
            MAX_FILE_BYTES >> 20
        ))),
        Ok(unpacked) => Ok((Box::new(MultiGzDecoder::new(open()?)), unpacked)),
    }
}
