use super::{FrameBuilder, Key, NewText, Seq};
use crate::{Error, Result};

/// The most that one unit's events, or its texts, may hold.
pub(super) const MAX_UNIT_BYTES: usize = 120 << 20;

/// Events that are committed together or not at all, such as one trial.
#[derive(Debug)]
pub struct Unit {
    pub(super) first: u64,
    pub(super) count: u32,
    /// Each entry behind its length, as in a frame.
    pub(super) entries: Vec<u8>,
    pub(super) texts: Vec<u8>,
    pub(super) keys: Vec<Key>,
}

impl Unit {
    pub fn starting_at(first: u64) -> Self {
        let entries = Vec::with_capacity(1024);
        let texts = Vec::with_capacity(1024);
        Self { first, count: 0, entries, texts, keys: Vec::with_capacity(24) }
    }

    /// The number that the next event will have.
    pub fn next_seq(&self) -> Seq {
        Seq(self.first + u64::from(self.count))
    }

    pub fn add_to(&self, frame: &mut FrameBuilder) {
        assert_eq!(self.first, frame.events().end, "units are appended in the order made");
        frame.push_encoded(self.count, &self.entries, &self.texts);
    }

    /// Adds an event. `describe` appends its body and its keys.
    pub fn push<'a>(
        &mut self,
        texts: impl ExactSizeIterator<Item = NewText<'a>>,
        describe: impl FnOnce(&mut Vec<u8>, &mut Vec<Key>),
    ) -> Result<Seq> {
        let slots = u8::try_from(texts.len()).map_err(|_| Error::input("too many texts"))?;
        let start = self.entries.len();
        self.entries.extend_from_slice(&[0, 0, 0, 0, slots]);
        for text in texts {
            let (commitment, text) = text.salted()?;
            self.entries.extend_from_slice(&commitment.0);
            text.write(&mut self.texts);
        }
        describe(&mut self.entries, &mut self.keys);
        if self.entries.len().max(self.texts.len()) > MAX_UNIT_BYTES
            || self.count as usize >= super::frame::MAX_EVENTS / 2
        {
            let limit = MAX_UNIT_BYTES >> 20;
            return Err(Error::input(format!(
                "more than {limit} MiB or half a million events to record at once"
            )));
        }
        let len = (self.entries.len() - start - 4) as u32;
        self.entries[start..start + 4].copy_from_slice(&len.to_le_bytes());
        let seq = self.next_seq();
        self.count += 1;
        Ok(seq)
    }
}
