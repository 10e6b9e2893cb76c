//! From the bytes of a file or a request to its records.

use super::record::Record;
use super::{json, protobuf};
use crate::support::input::{Encoding, Piece};
use crate::{Error, Result};

/// Which of OTLP's routes a request came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Traces,
    Logs,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WireFormat {
    Protobuf,
    Json,
}

/// Takes a record, and its twin if it has one.
pub type TakeRecord<'a> = &'a mut dyn FnMut(Record, Option<Record>) -> Result<()>;

pub fn request(
    signal: Signal,
    format: WireFormat,
    body: &[u8],
    take: TakeRecord<'_>,
) -> Result<()> {
    let undecodable = |cause| Error::input(format!("it is no OTLP request in protobuf: {cause}"));
    match (format, signal) {
        (WireFormat::Json, _) => {
            json::each_record(str::from_utf8(body).map_err(Error::input)?, 1, take)
        }
        (_, Signal::Traces) => {
            protobuf::spans(body).map_err(undecodable)?.try_for_each(|span| take(span, None))
        }
        (_, Signal::Logs) => {
            protobuf::logs(body).map_err(undecodable)?.try_for_each(|log| take(log, None))
        }
    }
}

pub fn piece(piece: Piece, encoding: Encoding, take: TakeRecord<'_>) -> Result<()> {
    let Some(framing) = piece.framing else {
        let first_line = piece.first_line;
        return json::each_record(&piece.into_text(encoding)?, first_line, take);
    };
    for (offset, message) in framing.messages_in(&piece.bytes) {
        let place =
            |error: Error| error.within(format_args!("byte {}", piece.offset + offset as u64));
        // The two have the same envelope, but no log decodes as a span.
        match protobuf::spans(message) {
            Ok(mut spans) => spans.try_for_each(|span| take(span, None)).map_err(place)?,
            Err(cause) => {
                let undecodable = |_| {
                    Error::input(format!("it is no OTLP in protobuf, or is cut short: {cause}"))
                };
                let logs = protobuf::logs(message).map_err(undecodable);
                logs.and_then(|mut logs| logs.try_for_each(|log| take(log, None)))
                    .map_err(place)?;
            }
        }
    }
    Ok(())
}
