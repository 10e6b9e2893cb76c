//! Turning units into frames. While one frame fills, other threads chain and compress the full ones.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use crate::ledger::frame::{COMPRESSION_LEVEL, mac};
use crate::ledger::proof::Hash;
use crate::ledger::{Digest, FrameBuilder, Key, Seq, Unit};
use crate::support::task::{Pace, Task};
use crate::{Error, Result};

/// Enough to keep the other cores at work while the writer seals a segment, which takes several syncs.
const MOST_BYTES_UNDER_WAY: usize = 16 << 20;

/// The events that have been appended and not yet written.
pub(super) struct Packer {
    mac_key: [u8; 32],
    /// Where full frames are packed.
    pace: Pace,
    open: OpenFrame,
    /// The full frames before it, in order, each with its size before it is compressed.
    under_way: VecDeque<(usize, Task<PackedFrame>)>,
}

/// A frame as it is written, with what the index takes from it.
pub(super) struct PackedFrame {
    pub bytes: Vec<u8>,
    pub digest: Digest,
}

struct OpenFrame {
    builder: FrameBuilder,
    keys: Vec<Key>,
    /// Gives the chain hash of the event before its first, once that is known.
    previous: Receiver<Hash>,
}

impl Packer {
    /// `head` is the chain hash of the event before `first`.
    pub fn new(first: Seq, head: Hash, mac_key: [u8; 32], pace: Pace) -> Self {
        let (open, link) = OpenFrame::new(first);
        link.send(head).expect("the frame is there to take it");
        Self { mac_key, pace, open, under_way: VecDeque::new() }
    }

    /// The number that the next event will have.
    pub fn end(&self) -> u64 {
        self.open.builder.events().end
    }

    /// Whether an event of the frame that is being filled has `key`.
    pub fn open_frame_has(&self, key: Key) -> bool {
        self.open.keys.contains(&key)
    }

    pub fn has_closed_frames(&self) -> bool {
        !self.under_way.is_empty()
    }

    pub fn add(&mut self, unit: &Unit) {
        unit.add_to(&mut self.open.builder);
        self.open.keys.extend(&unit.keys);
        if self.open.builder.is_full() {
            self.close_frame(self.pace);
        }
    }

    /// Packs the frame that is being filled, unless it is empty, and begins the next.
    pub fn close_frame(&mut self, pace: Pace) {
        if self.open.builder.events().is_empty() {
            return;
        }
        let (mut next, link) = OpenFrame::new(Seq(self.end()));
        next.builder.reserve_like(&self.open.builder);
        let frame = std::mem::replace(&mut self.open, next);
        let mac_key = self.mac_key;
        let bytes = frame.builder.raw_bytes();
        self.under_way.push_back((bytes, Task::start(pace, move || frame.pack(&mac_key, link))));
    }

    /// As [`Packer::next_closed`], but waits only if too much is under way.
    pub fn next_due(&mut self) -> Result<Option<PackedFrame>> {
        let is_packed = self.under_way.front().is_some_and(|(_, task)| task.is_done());
        let bytes: usize = self.under_way.iter().map(|(bytes, _)| bytes).sum();
        if is_packed || bytes > MOST_BYTES_UNDER_WAY { self.next_closed() } else { Ok(None) }
    }

    /// Waits for the first frame that has been closed and not yet given out.
    pub fn next_closed(&mut self) -> Result<Option<PackedFrame>> {
        self.under_way.pop_front().map(|(_, task)| task.wait()).transpose()
    }
}

impl OpenFrame {
    /// The frame, and the way to tell it the chain hash that it follows.
    fn new(first: Seq) -> (Self, SyncSender<Hash>) {
        let (link, previous) = sync_channel(1);
        let builder = FrameBuilder::new(first, Hash::default());
        (Self { builder, keys: Vec::new(), previous }, link)
    }

    fn pack(mut self, mac_key: &[u8; 32], next: SyncSender<Hash>) -> Result<PackedFrame> {
        let previous = self.previous.recv();
        let previous =
            previous.map_err(|_| Error::io("the frame before this one was not chained"))?;
        let hashes = self.builder.chain_after(previous);
        let head = hashes.last().copied().unwrap_or(previous);
        // If the writer has been dropped, there is no next frame.
        let _ = next.send(head);
        let bytes = self.builder.finish(mac(mac_key, head), COMPRESSION_LEVEL)?;
        Ok(PackedFrame {
            bytes,
            digest: Digest::of(self.builder.events().start, &hashes, self.keys),
        })
    }
}
