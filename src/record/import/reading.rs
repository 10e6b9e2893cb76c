//! Telling a poorer reading of a conversation from another conversation, when their file has changed.

use std::collections::HashSet;

use super::item::Prepared;
use crate::Result;
use crate::policy::transcript::Transcript;
use crate::store::{ReplyForm, Stored, slot};

/// Whether the stored reply has no line and no call that the new reading lacks.
pub fn is_part_of(stored: &Stored, new: &Prepared) -> Result<bool> {
    if stored.reply()?.form != ReplyForm::Transcript || new.reply.form != ReplyForm::Transcript {
        return Ok(false);
    }
    let parse = |text| serde_json::from_str::<Transcript>(text).ok();
    let Some((old, new)) = stored.text(slot::CONTENT)?.ok().and_then(parse).zip(parse(&new.text))
    else {
        return Ok(false);
    };
    let new_lines: HashSet<&str> = lines(&new).collect();
    let mut new_calls = new.calls();
    Ok(lines(&old).all(|line| line.is_empty() || new_lines.contains(line))
        && old.calls().all(|made| new_calls.any(|other| other.call == made.call)))
}

fn lines(transcript: &Transcript) -> impl Iterator<Item = &str> {
    transcript.messages.iter().flat_map(|message| message.text.lines())
}
