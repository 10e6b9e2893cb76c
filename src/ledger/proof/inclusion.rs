//! The C2SP `.tlog-proof` file.

use std::fmt;

use super::{Hash, SignedCheckpoint, from_base64, parse_decimal, to_base64, tree};
use crate::{Error, Result};

/// Shows that one entry is in the tree that a checkpoint signs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionProof {
    /// Not authenticated. Ours holds the entry, so that the file can be checked by itself.
    pub extra: Option<Vec<u8>>,
    pub index: u64,
    pub path: Vec<Hash>,
    pub checkpoint: SignedCheckpoint,
}

impl InclusionProof {
    pub const FIRST_LINE: &str = "c2sp.org/tlog-proof@v1\n";

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let malformed = |cause| Error::damaged(format!("not a tlog-proof: {cause}"));
        let text = str::from_utf8(bytes).ok().and_then(|text| text.strip_prefix(Self::FIRST_LINE));
        let text = text.ok_or(malformed("wrong first line, or not UTF-8"))?;
        let (head, checkpoint) = text.split_once("\n\n").ok_or(malformed("no checkpoint"))?;
        let mut lines = head.split('\n').peekable();
        let extra = lines.next_if(|line| line.starts_with("extra "));
        let extra = extra.map(|line| from_base64(&line[6..]).ok_or(malformed("bad extra line")));
        let index = lines.next().and_then(|line| parse_decimal(line.strip_prefix("index ")?));
        Ok(Self {
            extra: extra.transpose()?,
            index: index.ok_or(malformed("bad index line"))?,
            path: lines
                .map(Hash::from_base64)
                .collect::<Option<_>>()
                .ok_or(malformed("bad hash"))?,
            checkpoint: SignedCheckpoint::parse(checkpoint.as_bytes())?,
        })
    }

    pub fn proves(&self, entry: Hash) -> bool {
        let head = &self.checkpoint.head;
        tree::includes(head.root, head.size, self.index, tree::leaf_hash(entry), &self.path)
    }
}

impl fmt::Display for InclusionProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::FIRST_LINE)?;
        if let Some(extra) = &self.extra {
            writeln!(f, "extra {}", to_base64(extra))?;
        }
        writeln!(f, "index {}", self.index)?;
        self.path.iter().try_for_each(|hash| writeln!(f, "{}", hash.to_base64()))?;
        write!(f, "\n{}", self.checkpoint)
    }
}
