//! Comparing two readings of a conversation: whether they are the same, or one has all of the other.

use std::collections::HashSet;

use super::item::Prepared;
use crate::Result;
use crate::policy::transcript::{Gap, MadeCall, Speaker, Transcript};
use crate::store::{Body, Reply, ReplyForm, Stored, slot};
use crate::support::codec;

/// Half of a hash, which keeps millions of them small.
pub type ReplyIdentity = [u8; 16];

fn reply_identity(reply: &Reply, texts: &[&str]) -> ReplyIdentity {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&codec::encode(reply));
    for text in texts {
        hasher.update(text.as_bytes());
    }
    let hash = hasher.finalize();
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// `None` unless it is a reply that still has its texts.
pub fn identity_of_stored(stored: &Stored) -> Result<Option<ReplyIdentity>> {
    let Body::Reply(reply) = &stored.event.body else { return Ok(None) };
    let texts: Result<Vec<&str>, _> =
        stored.entry.texts()?.into_iter().map(|text| text.content()).collect();
    Ok(texts.ok().map(|texts| reply_identity(reply, &texts)))
}

impl Prepared {
    pub fn identity(&self) -> ReplyIdentity {
        reply_identity(&self.reply, &self.reply_texts())
    }

    /// Its identity, and the one that it had before version 4 of the pipeline. That one lacks only
    /// what no decision reads, which is no cause to throw away the replays of an earlier reading.
    pub fn identities(&self) -> [ReplyIdentity; 2] {
        let plain =
            self.transcript().and_then(|all| serde_json::to_string(&all.without_details()).ok());
        [self.identity(), reply_identity(&self.reply, &[plain.as_deref().unwrap_or(&self.text)])]
    }
}

pub fn transcript_of(stored: &Stored) -> Result<Option<Transcript>> {
    let text = stored.text(slot::CONTENT)?.ok();
    let is_transcript = stored.reply()?.form == ReplyForm::Transcript;
    Ok(text.filter(|_| is_transcript).and_then(|text| serde_json::from_str(text).ok()))
}

/// Whether the stored reply has no line and no call that the new reading lacks.
pub fn is_part_of(stored: &Stored, new: &Prepared) -> Result<bool> {
    let Some((old, new)) = transcript_of(stored)?.zip(new.transcript()) else { return Ok(false) };
    Ok(has_lines_of(&new, &old, |_| true) && has_calls_of(&new, &old))
}

/// As [`is_part_of`], for traces. A further span may show a result in another form, or have the
/// arguments that were missing.
pub fn is_part_of_trace(part: &Transcript, whole: &Transcript) -> bool {
    has_lines_of(whole, part, |role| role == Speaker::User) && has_calls_of(whole, part)
}

fn has_lines_of(whole: &Transcript, part: &Transcript, is_compared: fn(Speaker) -> bool) -> bool {
    fn lines(
        transcript: &Transcript,
        is_compared: fn(Speaker) -> bool,
    ) -> impl Iterator<Item = &str> {
        let messages = transcript.messages.iter();
        let compared = messages
            .filter(move |message| is_compared(message.role) && message.gap != Some(Gap::Hashed));
        compared.flat_map(|message| message.text.lines())
    }
    let all: HashSet<&str> = lines(whole, |_| true).collect();
    lines(part, is_compared).all(|line| line.is_empty() || all.contains(line))
}

fn has_calls_of(whole: &Transcript, part: &Transcript) -> bool {
    let is_same = |made: &MadeCall, other: &MadeCall| {
        let has_other_id = made.id.is_some() && other.id.is_some() && made.id != other.id;
        !has_other_id
            && (made.call == other.call || (made.uncaptured && made.call.tool == other.call.tool))
    };
    let mut all = whole.calls();
    part.calls().all(|made| all.any(|other| is_same(made, other)))
}
