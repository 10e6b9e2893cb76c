//! A job's way into a ledger that a running gate holds.
//!
//! The job reads the ledger's files itself, as of the last checkpoint that the gate has sent it.
//! What it appends is gathered in frames, which the gate numbers, chains and syncs.

use std::io::ErrorKind::{ConnectionRefused, NotFound, Unsupported};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::job_protocol::{
    Answer, Build, Channel, FIRST_PROVISIONAL, JobFailure, JobRequest, KEY_PURPOSE, Receipt, Side,
};
use super::sink::{Entries, Sink};
use crate::ledger::proof::{Hash, SignedCheckpoint, SigningKey};
use crate::ledger::{FrameBuilder, Key, Keyring, Layout, Reader, Seq, Unit};
use crate::store::{Renumbering, keys};
use crate::support::error::{AtPath, Error, ErrorKind, Result};
use crate::support::{observer, socket};

/// Decisions wait while the gate records a frame, so it is kept small.
const FRAME_BYTES: usize = 128 << 10;
/// As with a writer, a job that is killed loses about a second's work.
const SUBMIT_EVERY: Duration = Duration::from_millis(800);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// The [`Sink`] of a job beside a gate.
pub struct GateLink {
    connection: Connection,
    key: SigningKey,
    reader: Reader,
    /// What has not been submitted yet, under provisional numbers.
    frame: FrameBuilder,
    submitted_at: Instant,
    numbers: Renumbering,
}

struct Connection {
    layout: Layout,
    /// After a failure nobody knows what the gate has taken, so nothing more is sent.
    channel: Result<Channel>,
}

impl GateLink {
    /// It is `None` if no gate listens, as when some other command holds the ledger.
    pub fn connect(layout: &Layout, keyring: &Keyring) -> Result<Option<Self>> {
        let key = keyring.require(&layout.read_identity()?)?;
        let path = layout.gate_socket();
        let stream = match socket::connect(&path) {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | Unsupported) => {
                return Ok(None);
            }
            connected => connected.at(&path)?,
        };
        let channel = Channel::open(stream, &key.derive(KEY_PURPOSE), Side::Job);
        let channel = channel.map_err(|error| error.within(path.display()));
        let mut connection = Connection { layout: layout.clone(), channel };
        connection.ask(&Build::ours())?;
        // A job must not copy the texts that an earlier one has had redacted.
        let receipt = connection.wait_until_idle()?;
        Ok(Some(Self {
            reader: connection.read_as_of(&receipt, &key)?,
            connection,
            key,
            frame: FrameBuilder::new(FIRST_PROVISIONAL, Hash::default()),
            submitted_at: Instant::now(),
            numbers: Renumbering::default(),
        }))
    }

    fn submit(&mut self, sign: bool) -> Result<Receipt> {
        let events = self.frame.events();
        let frame = if events.is_empty() { None } else { Some(self.frame.finish_for_gate()?) };
        let receipt = self.connection.ask(&JobRequest::Submit { frame, sign })?;
        for (provisional, number) in events.clone().zip(receipt.first.0..) {
            self.numbers.insert(Seq(provisional), Seq(number));
        }
        self.frame = FrameBuilder::new(Seq(events.end), Hash::default());
        self.submitted_at = Instant::now();
        Ok(receipt)
    }
}

impl Connection {
    fn ask(&mut self, request: &impl Serialize) -> Result<Receipt> {
        let channel = self.channel.as_mut().map_err(|failure| failure.clone())?;
        let failure = match channel.send(request).and_then(|()| channel.receive::<Answer>()) {
            Ok(Ok(receipt)) => return Ok(receipt),
            Ok(Err(failure)) => self.explain(failure),
            Err(error) => error
                .within(self.layout.gate_socket().display())
                .with_hint("if the gate has stopped, the same command goes on from where it was"),
        };
        self.channel = Err(failure.clone());
        Err(failure)
    }

    fn explain(&self, failure: JobFailure) -> Error {
        let dir = self.layout.dir.display();
        match failure {
            JobFailure::AnotherJob => Error::new(
                ErrorKind::Locked,
                format!("the ledger at {dir} is locked by another writer"),
            )
            .with_hint("one command writes beside the gate at a time, so wait for it to end"),
            JobFailure::AnotherBuild => Error::new(
                ErrorKind::Locked,
                format!("the ledger at {dir} is locked by a gate of another version of gateledger"),
            )
            .with_hint("run this command with the gate's version, or stop the gate"),
            JobFailure::Failed(cause) => Error::io(cause).within(format_args!("the gate of {dir}")),
        }
    }

    fn wait_until_idle(&mut self) -> Result<Receipt> {
        while self.ask(&JobRequest::Submit { frame: None, sign: false })?.is_busy {
            observer::check_cancelled()?;
            std::thread::sleep(ASK_AGAIN_AFTER);
        }
        self.ask(&JobRequest::Submit { frame: None, sign: true })
    }

    fn read_as_of(&self, receipt: &Receipt, key: &SigningKey) -> Result<Reader> {
        let checkpoint = SignedCheckpoint::parse(receipt.checkpoint.as_bytes())?;
        Reader::open_at(&self.layout, keys::of_body, Some(key), checkpoint)
    }
}

impl Sink for GateLink {
    fn layout(&self) -> &Layout {
        &self.connection.layout
    }

    fn reader(&self) -> &Reader {
        &self.reader
    }

    fn entries_near(&self, key: Key) -> Entries<'_> {
        Box::new(self.reader.entries_near(&[key]))
    }

    fn secret(&self, purpose: &str) -> [u8; 32] {
        self.key.derive(purpose)
    }

    fn unit(&self) -> Unit {
        Unit::starting_at(self.frame.events().end)
    }

    fn append(&mut self, unit: &Unit) -> Result<()> {
        // Before the unit is added, so that it can go in one request with a signing that follows.
        if self.frame.raw_bytes() >= FRAME_BYTES {
            self.submit(false)?;
        }
        self.tick()?;
        unit.add_to(&mut self.frame);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.sign()
    }

    fn tick(&mut self) -> Result<()> {
        if self.submitted_at.elapsed() >= SUBMIT_EVERY {
            self.submit(false)?;
        }
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Reader> {
        let receipt = self.submit(true)?;
        self.connection.read_as_of(&receipt, &self.key)
    }

    /// Only the job's reader keeps it. The ledger's own checkpoint has moved on by now.
    fn keep_cosigned(&mut self, cosigned: SignedCheckpoint) -> Result<()> {
        self.reader.keep_cosigned(cosigned);
        Ok(())
    }

    fn sign(&mut self) -> Result<()> {
        self.reader = self.snapshot()?;
        Ok(())
    }

    fn final_number(&mut self, seq: Seq) -> Result<Seq> {
        if self.frame.events().contains(&seq.0) {
            self.submit(false)?;
        }
        Ok(self.numbers.get(seq).unwrap_or(seq))
    }

    fn announce_erased_strings(&mut self) -> Result<()> {
        self.connection.ask(&JobRequest::ReloadErasedStrings).map(drop)
    }

    fn append_and_erase(&mut self, redaction: &Unit) -> Result<()> {
        self.append(redaction)?;
        self.submit(false)?;
        let receipt = self.connection.wait_until_idle()?;
        self.reader = self.connection.read_as_of(&receipt, &self.key)?;
        Ok(())
    }
}
