//! The ZIP behind an `.eval` log.

use std::io::{Cursor, Read};

use serde_json::Value;
use zip::ZipArchive;

use crate::record::import::mended::{Mended, Parsed};
use crate::support::input::json;
use crate::{Error, Result};

const MAX_MEMBER_BYTES: u64 = 256 << 20;
const CHUNKED_SHELL: &str = "/sample.json";

pub struct Eval {
    zip: ZipArchive<Cursor<Vec<u8>>>,
    names: Vec<String>,
    /// Whether members are read as their twins (see [`Mended`]), and whether one has had a twin.
    reads_twins: bool,
    has_met_twin: bool,
}

impl Eval {
    pub fn open(bytes: Vec<u8>) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes))
            .map_err(|cause| Error::input(format!("it is no whole ZIP file: {cause}")))?;
        let names = zip
            .file_names()
            .map(|name| name.map(|name| name.into_owned()))
            .collect::<Result<_, _>>()
            .map_err(Error::input)?;
        Ok(Self { zip, names, reads_twins: false, has_met_twin: false })
    }

    /// A log that is still being written has only the start of its journal.
    pub fn header(&mut self) -> Result<String> {
        let name = ["header.json", "_journal/start.json"]
            .into_iter()
            .find(|name| self.names.iter().any(|found| found == name));
        self.text(name.ok_or_else(|| Error::input("it is a ZIP file, but no Inspect log"))?)
    }

    pub fn sample_names(&self) -> Vec<String> {
        let is_sample = |name: &&String| {
            let stem = name.strip_suffix(CHUNKED_SHELL).or(name.strip_suffix(".json"));
            let epoch = stem.and_then(|stem| stem.strip_prefix("samples/")?.rsplit_once("_epoch_"));
            epoch.is_some_and(|(_, epoch)| epoch.parse::<u32>().is_ok())
        };
        self.names.iter().filter(is_sample).cloned().collect()
    }

    pub fn sample(&mut self, name: &str) -> Result<Parsed> {
        self.reads_twins = false;
        self.has_met_twin = false;
        let value = self.assemble(name)?;
        self.reads_twins = true;
        let twin = if self.has_met_twin { Some(self.assemble(name)?) } else { None };
        Ok(Parsed { value, twin })
    }

    /// A sample, put together from its chunks if it has that layout.
    fn assemble(&mut self, name: &str) -> Result<Value> {
        let mut sample = self.json(name)?;
        let Some(prefix) = name.strip_suffix(CHUNKED_SHELL).filter(|_| sample.is_object()) else {
            return Ok(sample);
        };
        let pool = self.sequence(prefix, "messages")?;
        let mut messages = Vec::new();
        for range in sample["message_refs"].as_array().into_iter().flatten() {
            let end = |i: usize| range[i].as_u64().and_then(|end| usize::try_from(end).ok());
            let part = end(0)
                .zip(end(1))
                .and_then(|(start, end)| pool.get(start..end))
                .filter(|part| messages.len() + part.len() <= 2 * pool.len());
            messages.extend_from_slice(part.ok_or_else(|| {
                Error::input("it refers to messages that the log lacks").within(name)
            })?);
        }
        sample["events_data"] = Value::from_iter([("messages", pool)]);
        let attachments =
            (0..).map(|number: u32| number.to_string()).zip(self.sequence(prefix, "attachments")?);
        sample["attachments"] = Value::Object(attachments.collect());
        sample["messages"] = messages.into();
        sample["events"] = self.sequence(prefix, "events")?.into();
        let metadata = format!("{prefix}/metadata.json");
        if self.names.contains(&metadata) {
            sample["metadata"] = self.json(&metadata)?;
        }
        Ok(sample)
    }

    /// The items of the chunks in one folder. Each chunk is named by the number of its first item.
    fn sequence(&mut self, prefix: &str, kind: &str) -> Result<Vec<Value>> {
        let folder = format!("{prefix}/{kind}/");
        let mut starts: Vec<usize> = self
            .names
            .iter()
            .filter_map(|name| name.strip_prefix(&folder)?.strip_suffix(".json")?.parse().ok())
            .collect();
        starts.sort_unstable();
        let mut items = Vec::new();
        for start in starts {
            match self.json(&format!("{folder}{start}.json"))? {
                Value::Array(chunk) if start == items.len() => items.extend(chunk),
                _ => {
                    return Err(Error::input(format!(
                        "{folder}: the chunk from item {} is missing",
                        items.len()
                    )));
                }
            }
        }
        Ok(items)
    }

    fn json(&mut self, name: &str) -> Result<Value> {
        let text = self.text(name)?;
        let Mended { text, twin } = Mended::new(&text);
        self.has_met_twin |= twin.is_some();
        let text = twin.as_deref().filter(|_| self.reads_twins).unwrap_or(&text);
        json::parse(text).map_err(|error| json::syntax_error(&error, 1).within(name))
    }

    fn text(&mut self, name: &str) -> Result<String> {
        self.unpack(name).map_err(|cause| Error::input(cause).within(name))
    }

    fn unpack(&mut self, name: &str) -> Result<String, Box<dyn std::error::Error>> {
        let member = self.zip.by_name(name)?;
        let size = member.size();
        if size > MAX_MEMBER_BYTES {
            return Err(format!(
                "it unpacks to more than the limit of {} MiB",
                MAX_MEMBER_BYTES >> 20
            )
            .into());
        }
        let mut text = String::new();
        member.take(size + 1).read_to_string(&mut text)?;
        if text.len() as u64 == size {
            Ok(text)
        } else {
            Err("it does not unpack to its stated size".into())
        }
    }
}
