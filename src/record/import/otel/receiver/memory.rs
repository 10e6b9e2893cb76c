//! What must be known of a trace to store its next span. It holds no text, so none outlives a redaction.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::stored::{self, NewSpan, StoredSpan};
use crate::ledger::proof::Hash;
use crate::policy::tool::ToolConfig;
use crate::record::import::otel::secrets::SecretCalls;
use crate::record::import::otel::span::{Content, Kind, Repeats, Span};

/// A conversation is recorded again with each span while it is smaller than this. After that, it is
/// recorded at about so many bytes a second, or a long one would cost the square of its length.
const BYTES_A_SECOND: usize = 64 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct TraceMemory {
    digests: HashSet<Hash>,
    /// By the hash of some turns, the first span whose input begins with them.
    beginnings: HashMap<Hash, Repeats>,
    spans: u32,
    secret_calls: SecretCalls,
    /// What its trials were last put together from, and what has been stored since.
    settled_bytes: usize,
    new_bytes: usize,
    has_new_root: bool,
}

impl TraceMemory {
    /// The next history is then stored whole once more.
    pub fn of(stored: Vec<StoredSpan>, tools: &ToolConfig) -> Self {
        let mut memory = Self::default();
        for StoredSpan { digest, bytes, span, .. } in stored {
            memory.digests.insert(digest);
            memory.spans += 1;
            memory.settled_bytes += bytes;
            span.iter().for_each(|span| memory.secret_calls.learn(span, tools));
        }
        memory
    }

    pub fn size(&self) -> usize {
        self.digests.len() + self.beginnings.len() + self.secret_calls.len()
    }

    /// The spans that it has not had yet, in the form that they are stored in.
    pub fn take(
        &mut self,
        trace: Hash,
        spans: Vec<Span>,
        digest_of: impl Fn(&Span) -> Hash,
        tools: &ToolConfig,
    ) -> Vec<NewSpan> {
        spans.iter().for_each(|span| self.secret_calls.learn(span, tools));
        let mut new = Vec::new();
        for mut span in spans {
            let digest = digest_of(&span);
            if !self.digests.insert(digest) {
                continue;
            }
            self.secret_calls.hash_in(&mut span, tools);
            if span.outline.kind != Kind::Tool {
                self.abridge(&mut span.content);
            }
            self.spans += 1;
            self.has_new_root |= span.outline.parent.is_none() && !span.outline.kind.is_log();
            let texts = [stored::json(&span.content), stored::json(&span.outline)];
            self.new_bytes += texts.iter().map(String::len).sum::<usize>();
            new.push(NewSpan { trace, digest, texts });
        }
        new
    }

    /// Leaves out the history that an earlier span has.
    fn abridge(&mut self, content: &mut Content) {
        let Some(input) = &mut content.input else { return };
        let mut hasher = blake3::Hasher::new();
        for (turns, turn) in (1..).zip(input.iter()) {
            let beginning = Hash(hasher.update(stored::json(turn).as_bytes()).finalize().into());
            let own = Repeats { span: self.spans, turns };
            let first = *self.beginnings.entry(beginning).or_insert(own);
            if first.span != self.spans {
                content.repeats = Some(first);
            }
        }
        input.drain(..content.repeats.map_or(0, |repeats| repeats.turns as usize));
    }

    /// How long its new spans may wait for their trial. A root is mostly the last span to come.
    pub fn patience(&self) -> Duration {
        if self.has_new_root || 4 * self.new_bytes >= self.settled_bytes {
            return Duration::ZERO;
        }
        Duration::from_secs((self.settled_bytes / BYTES_A_SECOND) as u64).min(LONGEST_WAIT)
    }

    pub fn note_settled(&mut self, bytes: usize) {
        self.settled_bytes = bytes;
        self.new_bytes = 0;
        self.has_new_root = false;
    }
}
