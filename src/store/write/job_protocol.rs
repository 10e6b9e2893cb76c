//! What passes between a gate and a job beside it, over the socket in the ledger's folder.
//!
//! Each side first sends a random nonce. From then on a message is `length:u32 body mac:32`, under
//! a key that follows from both nonces and the ledger's signing key. So each side proves that it
//! holds that key, and a message is of no use on another connection or in another place.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ledger::Seq;
use crate::ledger::proof::random;
use crate::policy::Version;
use crate::store::Event;
use crate::support::codec;
use crate::support::socket::LocalStream;
use crate::{Error, Result};

pub const KEY_PURPOSE: &str = "gateledger format 1 jobs beside the gate";

/// A job numbers its events from here, since the gate's own come in between. No ledger is so long.
pub const FIRST_PROVISIONAL: Seq = Seq(1 << 61);

/// Until the other side has proved that it holds the key.
const MOST_FIRST_BYTES: usize = 4 << 10;
/// A frame's two sections at their limits.
const MOST_BYTES: usize = 257 << 20;

/// What decides how events are written. A gate and its job must agree on it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Build {
    vocabulary: u64,
    pipeline: u32,
}

impl Build {
    pub fn ours() -> Self {
        Self { vocabulary: Event::vocabulary(), pipeline: Version::CURRENT.number() }
    }
}

/// A job sends its [`Build`], and then these. Each gets an [`Answer`].
#[derive(Serialize, Deserialize)]
pub enum JobRequest {
    /// Record this frame's events, if there is one. With `sign`, sign right after them.
    Submit { frame: Option<Vec<u8>>, sign: bool },
    /// Read the file of erased strings again.
    ReloadErasedStrings,
}

/// A failure ends the job.
pub type Answer = Result<Receipt, JobFailure>;

/// Says that all which the job has submitted is durable.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    /// The ledger's number for the first event that was just submitted.
    pub first: Seq,
    pub checkpoint: String,
    /// The gate is still opening sled, or erasing texts.
    pub is_busy: bool,
}

#[derive(Serialize, Deserialize)]
pub enum JobFailure {
    AnotherJob,
    AnotherBuild,
    Failed(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Job,
    Gate,
}

/// One end of a connection.
pub struct Channel {
    stream: LocalStream,
    key: [u8; 32],
    side: Side,
    sent: u64,
    received: u64,
}

impl Channel {
    /// `secret` is the signing key's for [`KEY_PURPOSE`].
    pub fn open(mut stream: LocalStream, secret: &[u8; 32], side: Side) -> Result<Self> {
        let ours = random::<32>()?;
        let mut theirs = [0; 32];
        stream.write_all(&ours).and_then(|()| stream.read_exact(&mut theirs)).map_err(broken)?;
        let nonces = if side == Side::Job { [ours, theirs] } else { [theirs, ours] };
        let key = *blake3::keyed_hash(secret, nonces.as_flattened()).as_bytes();
        Ok(Self { stream, key, side, sent: 0, received: 0 })
    }

    pub fn stream(&self) -> &LocalStream {
        &self.stream
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let body = codec::encode(message);
        let mac = self.mac(self.side, self.sent, &body);
        self.sent += 1;
        let length = (body.len() as u32).to_le_bytes();
        self.stream.write_all(&[&length[..], &body, mac.as_bytes()].concat()).map_err(broken)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let unproven = || Error::input("the other side does not hold the ledger's signing key");
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).map_err(broken)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > if self.received == 0 { MOST_FIRST_BYTES } else { MOST_BYTES } {
            return Err(unproven());
        }
        let mut body = vec![0; length];
        let mut mac = [0; 32];
        self.stream.read_exact(&mut body).map_err(broken)?;
        self.stream.read_exact(&mut mac).map_err(broken)?;

        let sender = if self.side == Side::Job { Side::Gate } else { Side::Job };
        // BLAKE3's hashes are compared in constant time.
        if self.mac(sender, self.received, &body) != mac {
            return Err(unproven());
        }
        self.received += 1;
        codec::decode(&body).ok_or_else(|| Error::input("a message cannot be read"))
    }

    fn mac(&self, sender: Side, number: u64, body: &[u8]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new_keyed(&self.key);
        hasher.update(&[sender as u8]).update(&number.to_le_bytes()).update(body).finalize()
    }
}

fn broken(cause: io::Error) -> Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match cause.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => Error::io("the connection was closed"),
        _ => Error::io(cause),
    }
}
