//! Telling a file's format, and handing the file to that format's reader.

use std::collections::HashMap;
use std::path::Path;

use serde::de::IgnoredAny;

use super::format::Format;
use super::item::Item;
use super::mended::Mended;
use super::notes::Notes;
use super::{Settings, agentdojo, chat, inspect, records};
use crate::ledger::is_bundle;
use crate::support::input::{self, Encoding, Piece};
use crate::{Error, Result};

/// A piece of a file that is smaller than this cannot hold a trial that is too large to record.
const SAFE_BYTES: usize = 1 << 20;

const READ_AS_TABLE: &str = "it does not begin with { or [, so it was read as a table";

impl Format {
    pub(super) fn detect(path: &Path, first: &Piece, encoding: Encoding) -> Result<Self> {
        let bytes = &first.bytes[..];
        if is_bundle(bytes) {
            return Ok(Self::Bundle);
        } else if bytes.starts_with(inspect::ZIP_MAGIC)
            || path.extension().is_some_and(|ending| ending == "eval")
        {
            return Ok(Self::Inspect);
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
        let text = first.decode(encoding)?;
        let text = Mended::new(&text).text;
        let first = text.trim_start().strip_prefix('[').unwrap_or(&text);
        if !first.trim_start().starts_with('{') {
            return Ok(Self::Records);
        }
        let keys: HashMap<String, IgnoredAny> =
            match serde_json::Deserializer::from_str(first).into_iter().next() {
                Some(Err(error)) => return Err(input::json::syntax_error(&error, 1)),
                keys => keys.and_then(Result::ok).unwrap_or_default(),
            };
        let marks = [
            ("suite_name", Self::AgentDojo),
            ("eval", Self::Inspect),
            ("messages", Self::Chat),
            ("scenario_id", Self::Records),
            ("method", Self::Records),
        ];
        let found =
            marks.into_iter().find(|(mark, _)| keys.keys().any(|key| input::fold(key) == *mark));
        found.map(|(_, format)| format).ok_or_else(|| {
            Error::input(
                "it is no result record, AgentDojo log, Inspect log, chat transcript or bundle",
            )
            .with_hint("--format says what is wrong with it as one of these")
        })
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
            _ if !piece.is_last || line > 1 => Err(Error::input(format!(
                "it holds several JSON values, where a file of the format `{self}` has one"
            ))),
            Self::AgentDojo => agentdojo::read(path, &piece.into_text(encoding)?, settings, take),
            Self::Inspect => inspect::read(piece, settings, take),
            // It holds events, which are checked and copied as they are.
            Self::Bundle => Ok(Notes::default()),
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
