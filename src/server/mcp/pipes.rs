//! Lines to and from one side. Threads do the reading and the writing, so that a side which is not
//! reading holds up nothing else.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Sender};

use crate::{Error, Result};

const MAX_LINE_BYTES: u64 = 64 << 20;
/// About what it takes to queue a line, besides its bytes.
const BYTES_PER_LINE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

pub enum Event {
    Line(Side, Vec<u8>),
    /// So many bytes that were due to a side are off our hands.
    Written(Side, usize),
    /// A side's output has ended.
    Closed(Side, Result<()>),
    /// We were asked to stop, and have passed that on to the server.
    Signalled,
}

pub struct Pipe {
    lines: Option<Sender<Vec<u8>>>,
    /// Each of these lets the reading thread take one line.
    turns: Sender<()>,
    pub unwritten: usize,
    pub is_reading: bool,
    pub has_ended: bool,
}

impl Pipe {
    pub fn open(
        side: Side,
        from: impl Read + Send + 'static,
        mut to: impl Write + Send + 'static,
        events: &Sender<Event>,
    ) -> Self {
        let (lines, to_write) = mpsc::channel::<Vec<u8>>();
        let written = events.clone();
        std::thread::spawn(move || {
            for line in to_write {
                // A side that has gone shows as the end of its own output.
                let _ = to.write_all(&line).and_then(|()| to.flush());
                let _ = written.send(Event::Written(side, line.len() + BYTES_PER_LINE));
            }
        });
        let (turns, to_read) = mpsc::channel();
        let read = events.clone();
        std::thread::spawn(move || {
            let mut from = BufReader::new(from);
            for () in to_read {
                match next_line(&mut from).transpose() {
                    Some(Ok(line)) => read.send(Event::Line(side, line))?,
                    Some(Err(error)) => return read.send(Event::Closed(side, Err(error))),
                    None => return read.send(Event::Closed(side, Ok(()))),
                }
            }
            Ok(())
        });
        Self { lines: Some(lines), turns, unwritten: 0, is_reading: false, has_ended: false }
    }

    pub fn read_next(&mut self) {
        if !self.is_reading {
            self.is_reading = self.turns.send(()).is_ok();
        }
    }

    pub fn write(&mut self, mut line: Vec<u8>) {
        line.push(b'\n');
        let bytes = line.len() + BYTES_PER_LINE;
        if self.lines.as_ref().is_some_and(|lines| lines.send(line).is_ok()) {
            self.unwritten += bytes;
        }
    }

    /// Ends the side's input, after all that is due to it.
    pub fn close(&mut self) {
        self.lines = None;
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
