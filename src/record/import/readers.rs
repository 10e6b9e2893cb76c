//! Telling a file's format, and handing the file to that format's reader.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::de::IgnoredAny;

use super::format::Format;
use super::item::Item;
use super::mended::Mended;
use super::messages::Request;
use super::notes::Notes;
use super::{Settings, agentdojo, atif, chat, claude_code, inspect, records, swe_agent};
use crate::ledger::is_bundle;
use crate::support::input::{self, Encoding, Piece};
use crate::{Error, Result};

/// A piece of a file that is smaller than this cannot hold a trial that is too large to record.
const SAFE_BYTES: usize = 1 << 20;

const READ_AS_TABLE: &str = "it does not begin with { or [, so it was read as a table";

/// The keys of a file's first object, folded.
struct Keys(HashSet<String>);

/// Whether a file of a format begins with these keys.
type Mark = fn(&Keys) -> bool;

/// How each format of JSON is known. The first that fits counts, and [`Format::read`] has its reader.
const MARKS: [(Format, Mark); 11] = [
    (Format::AgentDojo, |keys| keys.any(&["suite_name"])),
    (Format::Inspect, |keys| keys.any(&["eval"])),
    (Format::Chat, |keys| keys.any(&["messages"])),
    (Format::Records, |keys| keys.any(&["method"]) && !keys.any(&["body", "request"])),
    (Format::Otel, |keys| {
        keys.any(&["resourcespans", "resource_spans", "resourcelogs", "resource_logs"])
            || keys.any(&["batches", "spans", "resourcemetrics"])
            || (keys.any(&["context", "span_id", "spanid"]) && keys.any(&["attributes"]))
    }),
    (Format::Atif, |keys| keys.any(&["steps"]) && keys.any(&["schema_version", "agent"])),
    (Format::SweAgent, |keys| {
        keys.any(&["trajectory", "history"]) && keys.any(&["info", "environment"])
    }),
    (Format::ClaudeCode, |keys| {
        keys.any(&["type"])
            && keys.any(&["sessionid", "parentuuid", "leafuuid", "snapshot", "subtype", "message"])
    }),
    (Format::Chat, |keys| {
        keys.is_of_a_message() || keys.0.iter().any(|key| Request::is_marked_by(key))
    }),
    (Format::Records, |keys| keys.any(&["scenario_id"])),
    // Jaeger and Tempo answer a query with these.
    (Format::Otel, |keys| keys.any(&["data", "trace"])),
];

impl Keys {
    /// `None` unless the text begins with an object, or with lists around one.
    fn of(first: &Piece, encoding: Encoding) -> Result<Option<Self>> {
        let text = first.decode(encoding)?;
        let text = Mended::new(&text).text;
        let object = text.trim_start_matches(|c: char| c == '[' || c.is_whitespace());
        if !object.starts_with('{') {
            return Ok(None);
        }
        let line = 1 + text[..text.len() - object.len()].matches('\n').count();
        let keys: HashMap<String, IgnoredAny> =
            match serde_json::Deserializer::from_str(object).into_iter().next() {
                Some(Err(error)) => return Err(input::json::syntax_error(&error, line)),
                keys => keys.and_then(Result::ok).unwrap_or_default(),
            };
        Ok(Some(Self(keys.keys().map(|key| input::fold(key)).collect())))
    }

    fn any(&self, wanted: &[&str]) -> bool {
        wanted.iter().any(|key| self.0.contains(*key))
    }

    fn is_of_a_message(&self) -> bool {
        chat::is_message(|key| self.0.contains(key))
    }
}

impl Format {
    pub(super) fn detect(path: &Path, first: &Piece, settings: &Settings) -> Result<Self> {
        let bytes = &first.bytes[..];
        if is_bundle(bytes) {
            return Ok(Self::Bundle);
        } else if bytes.starts_with(inspect::ZIP_MAGIC)
            || path.extension().is_some_and(|ending| ending == "eval")
        {
            return Ok(Self::Inspect);
        } else if first.framing.is_some() {
            return Ok(Self::Otel);
        } else if bytes
            .trim_ascii_start()
            .strip_prefix(b"{")
            .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\"suite_name\""))
        {
            // AgentDojo's files come by the thousand, and this spares each a pass.
            return Ok(Self::AgentDojo);
        } else if bytes.trim_ascii_start().first().is_some_and(u8::is_ascii_alphanumeric)
            && bytes.get(1) != Some(&0)
        {
            // A table, which may be too large to copy.
            return Ok(Self::Records);
        }
        let Some(keys) = Keys::of(first, settings.encoding)? else { return Ok(Self::Records) };
        if settings.messages_key.is_some() {
            return Ok(Self::Chat);
        }
        let found = MARKS.into_iter().find(|(_, fits)| fits(&keys));
        found.map(|(format, _)| format).ok_or_else(|| {
            Error::input("it is no result record, conversation, trace, benchmark's log or bundle").with_hint(
                "--messages-key names the key of its messages, and --format says what is wrong with it in one format",
            )
        })
    }

    /// Whether the file's lines are one conversation, so that it cannot be read in pieces.
    pub(super) fn needs_whole_file(self, first: &Piece, settings: &Settings) -> bool {
        let begins_with_message = || {
            Keys::of(first, settings.encoding)
                .is_ok_and(|keys| keys.is_some_and(|keys| keys.is_of_a_message()))
        };
        !first.is_last
            && (self == Self::ClaudeCode || (self == Self::Chat && begins_with_message()))
    }

    /// Gives each of the piece's trials to `take`.
    pub(super) fn read(
        self,
        path: &Path,
        piece: Piece,
        settings: &Settings,
        take: &mut dyn FnMut(Item) -> Result<()>,
    ) -> Result<Notes> {
        let may_be_large = piece.bytes.len() > SAFE_BYTES || self == Self::Inspect;
        let take = &mut |item: Item| {
            if may_be_large {
                item.check_size()?;
            }
            take(item)
        };
        let line = piece.first_line;
        let encoding = settings.encoding;
        let is_text = self != Self::Bundle && !piece.bytes.starts_with(inspect::ZIP_MAGIC);
        let doubt = piece.doubt(encoding).filter(|_| is_text);
        let mut notes = match self {
            Self::Records => {
                let text = piece.into_text(encoding)?;
                let is_misnamed = is_named_json(path) && !input::is_json(&text);
                records::read(&text, line, settings, take).map_err(|error| {
                    if is_misnamed { error.with_hint(READ_AS_TABLE) } else { error }
                })
            }
            Self::Chat => chat::read(&piece.into_text(encoding)?, line, settings, take),
            Self::Atif => atif::read(&piece.into_text(encoding)?, line, settings, take),
            _ if !piece.is_last || line > 1 => Err(Error::input(format!(
                "it holds several JSON values, where a file of the format `{self}` has one"
            ))),
            Self::AgentDojo => agentdojo::read(path, &piece.into_text(encoding)?, settings, take),
            Self::Inspect => inspect::read(piece, settings, take),
            Self::SweAgent => swe_agent::read(path, &piece.into_text(encoding)?, settings, take),
            Self::ClaudeCode => claude_code::read(&piece.into_text(encoding)?, settings, take),
            // A bundle's events are copied as they are. Spans become trials once all files are read.
            Self::Bundle | Self::Otel => Ok(Notes::default()),
        }?;
        if let Some(doubt) = doubt {
            notes.remark(doubt);
        }
        Ok(notes)
    }
}

fn is_named_json(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["json", "jsonl", "ndjson"].iter().any(|json| ending == *json))
}
