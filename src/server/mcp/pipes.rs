//! Lines to and from one side. Other threads do the reading and the writing, so that a side which is
//! not reading holds up nothing else.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use serde_json::Value;
use tokio::sync::Semaphore;

use super::requests::Id;
use crate::{Error, Result};

pub const MAX_LINE_BYTES: u64 = 64 << 20;
/// About what it takes to queue a line, besides its bytes.
const BYTES_PER_LINE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

pub enum Event {
    /// Over HTTP, a server's line comes in the stream of one request.
    Line { side: Side, line: Vec<u8>, during: Option<Id> },
    /// So many bytes that were due to a side are off our hands.
    Written(Side, usize),
    /// The server will not answer this request.
    Lost { id: Value, cause: String, may_have_arrived: bool },
    /// The client no longer waits for the answer to this request.
    Abandoned(Id),
    /// A side's output has ended.
    Closed(Side, Result<()>),
    /// We were asked to stop.
    Signalled,
}

/// A line on its way out. It counts as unwritten until it is dropped.
pub struct Outgoing {
    pub line: Vec<u8>,
    /// The request that the server sent it in the course of, where that is known.
    pub during: Option<Id>,
    bytes: usize,
    side: Side,
    events: Sender<Event>,
}

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.line
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        // It fails if the session is over.
        let _ = self.events.send(Event::Written(self.side, self.bytes));
    }
}

/// How tasks hand a side's lines to its session, one when it is ready for one.
#[derive(Clone)]
pub struct Inlet {
    side: Side,
    turns: Arc<Semaphore>,
    pub events: Sender<Event>,
}

impl Inlet {
    /// False if the session is over.
    pub async fn send(&self, line: Vec<u8>, during: Option<Id>) -> bool {
        let Ok(turn) = self.turns.acquire().await else { return false };
        turn.forget();
        self.events.send(Event::Line { side: self.side, line, during }).is_ok()
    }
}

/// Lets an [`Inlet`] send, and once it is dropped never again.
struct Turns(Arc<Semaphore>);

impl Turns {
    fn give(&self) {
        self.0.add_permits(1);
    }
}

impl Drop for Turns {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub struct Pipe {
    side: Side,
    events: Sender<Event>,
    write: Option<Box<dyn FnMut(Outgoing) + Send>>,
    /// Lets the side's reader take one line.
    give_turn: Box<dyn FnMut() + Send>,
    pub unwritten: usize,
    pub is_reading: bool,
    pub has_ended: bool,
}

impl Pipe {
    fn new(
        side: Side,
        events: &Sender<Event>,
        write: impl FnMut(Outgoing) + Send + 'static,
        give_turn: impl FnMut() + Send + 'static,
    ) -> Self {
        Self {
            side,
            events: events.clone(),
            write: Some(Box::new(write)),
            give_turn: Box::new(give_turn),
            unwritten: 0,
            is_reading: false,
            has_ended: false,
        }
    }

    pub fn of_streams(
        side: Side,
        from: impl Read + Send + 'static,
        mut to: impl Write + Send + 'static,
        events: &Sender<Event>,
    ) -> Self {
        let (lines, to_write) = mpsc::channel::<Outgoing>();
        std::thread::spawn(move || {
            for mut outgoing in to_write {
                outgoing.line.push(b'\n');
                // A side that has gone shows as the end of its own output.
                let _ = to.write_all(&outgoing.line).and_then(|()| to.flush());
            }
        });
        let (turns, to_read) = mpsc::channel();
        let read = events.clone();
        std::thread::spawn(move || {
            let mut from = BufReader::new(from);
            for () in to_read {
                let event = match next_line(&mut from) {
                    Ok(Some(line)) => Event::Line { side, line, during: None },
                    ended => Event::Closed(side, ended.map(drop)),
                };
                let is_last = matches!(event, Event::Closed(..));
                if read.send(event).is_err() || is_last {
                    return;
                }
            }
        });
        // Either fails only once its thread has found the side gone.
        let give_turn = move || turns.send(()).unwrap_or_default();
        Self::new(side, events, move |outgoing| drop(lines.send(outgoing)), give_turn)
    }

    /// `write` must not block. It is dropped when the side's input ends.
    pub fn of_tasks(
        side: Side,
        events: &Sender<Event>,
        write: impl FnMut(Outgoing) + Send + 'static,
    ) -> (Self, Inlet) {
        let turns = Turns(Arc::new(Semaphore::new(0)));
        let inlet = Inlet { side, turns: Arc::clone(&turns.0), events: events.clone() };
        let give_turn = move || turns.give();
        (Self::new(side, events, write, give_turn), inlet)
    }

    pub fn read_next(&mut self) {
        if !std::mem::replace(&mut self.is_reading, true) {
            (self.give_turn)();
        }
    }

    pub fn write(&mut self, line: Vec<u8>, during: Option<Id>) {
        let Some(write) = &mut self.write else { return };
        let bytes = line.len() + BYTES_PER_LINE;
        self.unwritten += bytes;
        write(Outgoing { line, during, bytes, side: self.side, events: self.events.clone() });
    }

    /// Ends the side's input, after all that is due to it.
    pub fn close(&mut self) {
        self.write = None;
    }
}

/// The next line that is not blank.
fn next_line(from: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    loop {
        let mut line = Vec::new();
        let len = from.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(Error::io)?;
        line.truncate(line.trim_ascii_end().len());
        if len == 0 {
            return Ok(None);
        } else if len as u64 == MAX_LINE_BYTES {
            return Err(Error::input("a message is over the limit of 64 MiB"));
        } else if !line.is_empty() {
            return Ok(Some(line));
        }
    }
}
