use std::io::Write;
use std::ops::Range;

use super::Header;
use crate::ledger::proof::tree::Tree;
use crate::ledger::{Absence, Entry, FORMAT_VERSION, FrameBuilder, Reader, Text};
use crate::{Error, Result};

/// Writes a bundle of `entries`, which are in order. `leave_out` says which texts to leave out,
/// and how to mark them.
pub(super) fn write(
    out: &mut impl Write,
    magic: &str,
    header: &Header,
    entries: impl Iterator<Item = Result<Entry>>,
    mut leave_out: impl FnMut(&Entry, &str) -> Result<Option<Absence>>,
) -> Result<()> {
    let json = serde_json::to_vec(header).map_err(Error::io)?;
    let start = [
        format!("{magic}{FORMAT_VERSION}\n").as_bytes(),
        &(json.len() as u32).to_le_bytes(),
        &json,
    ]
    .concat();
    out.write_all(&start).map_err(Error::io)?;
    let mut finish =
        |frame: FrameBuilder| out.write_all(&frame.finish_for_bundle()?).map_err(Error::io);
    let mut open: Option<FrameBuilder> = None;
    for entry in entries {
        let entry = entry?;
        // A frame ends only where one of the ledger's did, so that each holds whole trials.
        let ends = |frame: &mut FrameBuilder| {
            frame.events().end != entry.seq().0 || (frame.is_full() && entry.starts_frame())
        };
        open.take_if(ends).map(&mut finish).transpose()?;
        let mut texts = entry.texts()?;
        for text in &mut texts {
            // The bundle does not hold the event that would account for a redacted text.
            let absence = text
                .content()
                .map_or(Ok(Some(Absence::Withheld)), |content| leave_out(&entry, content))?;
            *text = absence.map_or(*text, Text::Absent);
        }
        open.get_or_insert_with(|| FrameBuilder::new(entry.seq(), entry.previous_hash()))
            .push_entry(&entry, &texts);
    }
    open.map_or(Ok(()), finish)
}

/// The key and the checkpoint, with hashes for all that `shown` leaves out.
pub(super) fn header(reader: &Reader, shown: &[Range<u64>]) -> Result<Header> {
    let checkpoint = reader.checkpoint();
    let starts = [0].into_iter().chain(shown.iter().map(|events| events.end));
    let ends = shown.iter().map(|events| events.start).chain([checkpoint.head.size]);
    let gaps = starts.zip(ends).map(|(start, end)| reader.covering_hashes(start..end));
    let gaps = gaps.collect::<Result<Vec<_>>>()?.concat();
    Ok(Header {
        key: reader.key().to_string(),
        checkpoint: checkpoint.to_string(),
        gaps,
        complete: None,
    })
}
