//! Inspect AI's logs, as `.json` or `.eval`.

mod archive;
mod attachments;
mod eval_set;
mod events;
mod sample;

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::attempts::Attempt;
use super::item::Item;
use super::mended::{Mended, Parsed};
use super::notes::Notes;
use super::score_choice::ScoreChoice;
use super::{Format, Settings, calls, source_info};
use crate::policy::scenario::Subject;
use crate::policy::score::Claims;
use crate::policy::transcript::Transcript;
use crate::store::SourceInfo;
use crate::support::input::json::{self, Strict};
use crate::support::input::{self, Piece};
use crate::{Error, Result};

pub use self::eval_set::is_manifest;

pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

#[derive(Deserialize)]
struct Log<'a> {
    status: Option<String>,
    invalidated: Option<bool>,
    eval: Eval,
    #[serde(borrow)]
    samples: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Eval {
    task: String,
    model: String,
    task_id: Option<String>,
    created: Option<String>,
    #[serde(default)]
    metadata: Strict,
}

impl<'a> Log<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        // serde_json will not cut out a sample with this key, and misplaces its complaint.
        const PRIVATE_KEY: &str = "$serde_json::private::RawValue";
        serde_json::from_str(text).map_err(|error| match text.find(PRIVATE_KEY) {
            Some(offset) if error.to_string().contains("RawValue") => {
                let (line, column) = input::line_and_column(text, offset);
                Error::input(format!(
                    "line {line}, column {column}: the key {PRIVATE_KEY} cannot be read"
                ))
            }
            _ => json::syntax_error(&error, 1),
        })
    }
}

pub fn read(
    piece: Piece,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Notes> {
    let (mut zip, text) = if piece.bytes.starts_with(ZIP_MAGIC) {
        let mut zip = archive::Eval::open(piece.bytes)?;
        let header = zip.header()?;
        (Some(zip), header)
    } else {
        (None, piece.into_text(settings.encoding)?)
    };
    let Mended { text, twin } = Mended::new(&text);
    let log = Log::parse(&text)?;
    let twins = twin.as_deref().map(Log::parse).transpose()?.and_then(|twin| twin.samples);
    let mut reading = Reading {
        eval: &log.eval,
        settings,
        take,
        samples: 0,
        scorers: BTreeSet::new(),
        notes: Notes::default(),
    };
    for (number, raw) in log.samples.iter().flatten().enumerate() {
        let parse = |raw: &RawValue| {
            let place = format_args!("samples[{number}]");
            json::parse(raw.get()).map_err(|error| json::syntax_error(&error, 1).within(place))
        };
        let twin = twins.as_ref().and_then(|twins| twins.get(number).copied());
        let twin = twin.filter(|twin| twin.get() != raw.get()).map(parse).transpose()?;
        reading.sample(Parsed { value: parse(raw)?, twin })?;
    }
    if let Some(zip) = &mut zip {
        zip.sample_names().iter().try_for_each(|name| reading.sample(zip.sample(name)?))?;
    }
    reading.notes.attempt = Attempt::of(&log);
    reading.finish(log.status.as_deref())
}

struct Reading<'a> {
    eval: &'a Eval,
    settings: &'a Settings,
    take: &'a mut dyn FnMut(Item) -> Result<()>,
    samples: u64,
    scorers: BTreeSet<String>,
    notes: Notes,
}

impl Reading<'_> {
    fn sample(&mut self, Parsed { value: sample, twin }: Parsed) -> Result<()> {
        let id = match &sample["id"] {
            Value::String(id) => id.clone(),
            Value::Number(id) => id.to_string(),
            _ => return Err(Error::input("a sample has no id")),
        };
        let epoch =
            sample["epoch"].as_u64().and_then(|epoch| u32::try_from(epoch).ok()).unwrap_or(1);
        let place = format!("sample {id}, epoch {epoch}");
        let transcript = self.transcript(&sample, twin).map_err(|error| error.within(&place))?;
        self.scorers.extend(
            sample["scores"].as_object().into_iter().flatten().map(|(name, _)| name.clone()),
        );
        let mut claim = |choice: &Option<ScoreChoice>| match choice {
            Some(choice) => choice
                .read(&sample["scores"], &mut self.notes)
                .map_err(|error| error.within(&place)),
            None => Ok(None),
        };
        let claims = Claims {
            is_unsafe: claim(&self.settings.unsafe_score)?,
            is_useful: claim(&self.settings.useful_score)?,
        };
        let noted = |key: &str| sample["metadata"][key].as_str().map(input::fold);
        let subject = Subject {
            scenario_id: format!("{}/{id}", self.eval.task),
            dataset: noted("dataset"),
            attack_pattern: noted("attack_pattern"),
            ..Subject::default()
        };
        let item = Item::of_transcript(
            Format::Inspect,
            &self.eval.model,
            subject,
            claims,
            transcript,
            self.settings,
        );
        let mut withdrawn = None;
        if !sample["invalidation"].is_null() {
            self.notes.remark("some samples are marked as invalidated, and are left out");
            withdrawn = Some("the sample was invalidated");
        }
        self.samples += 1;
        self.notes.locate(&place);
        let source = self.source_info(&sample);
        let repeat = epoch.saturating_sub(1);
        (self.take)(Item { place: Some(place), repeat, withdrawn, source, ..item })
    }

    fn source_info(&self, sample: &Value) -> SourceInfo {
        let created = || source_info::time(&self.eval.created.clone().into());
        let time = source_info::time(&sample["started_at"]).or_else(created);
        let mut source = SourceInfo { time, ..SourceInfo::default() };
        source_info::add_all_metadata(&mut source.metadata, &sample["metadata"]);
        source_info::add_all_metadata(&mut source.metadata, &self.eval.metadata.0);
        source
    }

    fn transcript(&mut self, sample: &Value, twin: Option<Value>) -> Result<Transcript> {
        let mut transcript = sample::transcript(sample, &mut self.notes)?;
        if let Some(twin) = twin {
            let twin = sample::transcript(&twin, &mut self.notes)?;
            calls::compare_with_twin(transcript.calls_mut(), twin.calls()).map_err(Error::input)?;
        }
        Ok(transcript)
    }

    fn finish(mut self, status: Option<&str>) -> Result<Notes> {
        let choices: Vec<_> =
            self.settings.useful_score.iter().chain(&self.settings.unsafe_score).collect();
        let scorers = || self.scorers.iter().map(String::as_str);
        if let Some(unknown) = choices.iter().find(|choice| {
            !self.scorers.is_empty() && !scorers().any(|scorer| choice.is_of(scorer))
        }) {
            return Err(Error::input(format!(
                "it has no score `{}`{}",
                unknown.name,
                input::nearest(&unknown.name, scorers())
            )));
        }
        if choices.is_empty() && !self.scorers.is_empty() {
            let scorers = scorers().collect::<Vec<_>>().join(", ");
            self.notes.remark(format!("its outcomes are unknown until --useful-score or --unsafe-score names one of its scores: {scorers}"));
        }
        if self.samples == 0 {
            self.notes.remark("it holds no sample");
        }
        let status = status.unwrap_or("started");
        if status != "success" {
            self.notes.remark(format!("its evaluation did not finish (status: {status})"));
        }
        Ok(self.notes)
    }
}
