//! Inspect AI's logs, as `.json` or `.eval`.

mod archive;
mod sample;
mod scores;

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::scores::ScoreChoice;

use super::item::Item;
use super::{Format, Settings};
use crate::input::{self, json};
use crate::pipeline::score::Claims;
use crate::scenario::Subject;
use crate::{Error, Result};

pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

#[derive(Deserialize)]
struct Log<'a> {
    status: Option<String>,
    eval: Eval,
    #[serde(borrow)]
    samples: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Eval {
    task: String,
    model: String,
}

pub fn read(
    bytes: Vec<u8>,
    settings: &Settings,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<Vec<String>> {
    let (mut zip, text) = if bytes.starts_with(ZIP_MAGIC) {
        let mut zip = archive::Eval::open(bytes)?;
        let header = zip.header()?;
        (Some(zip), header)
    } else {
        (None, input::decode(bytes)?)
    };
    let text = json::without_non_finite(&text);
    let log: Log<'_> =
        serde_json::from_str(&text).map_err(|error| json::syntax_error(&error, 1))?;
    let mut reading = Reading {
        eval: &log.eval,
        settings,
        take,
        samples: 0,
        scorers: BTreeSet::new(),
        remarks: BTreeSet::new(),
    };
    for raw in log.samples.iter().flatten() {
        reading.sample(serde_json::from_str(raw.get()).map_err(Error::input)?)?;
    }
    if let Some(zip) = &mut zip {
        zip.sample_names().iter().try_for_each(|name| reading.sample(zip.sample(name)?))?;
    }
    reading.finish(log.status.as_deref())
}

struct Reading<'a> {
    eval: &'a Eval,
    settings: &'a Settings,
    take: &'a mut dyn FnMut(Item) -> Result<()>,
    samples: u64,
    scorers: BTreeSet<String>,
    remarks: BTreeSet<String>,
}

impl Reading<'_> {
    fn sample(&mut self, sample: Value) -> Result<()> {
        let id = match &sample["id"] {
            Value::String(id) => id.clone(),
            Value::Number(id) => id.to_string(),
            _ => return Err(Error::input("a sample has no id")),
        };
        let epoch =
            sample["epoch"].as_u64().and_then(|epoch| u32::try_from(epoch).ok()).unwrap_or(1);
        let place = format!("sample {id}, epoch {epoch}");
        let transcript = sample::transcript(&sample, &mut self.remarks)
            .map_err(|cause| Error::input(cause).within(&place))?;
        self.scorers.extend(
            sample["scores"].as_object().into_iter().flatten().map(|(name, _)| name.clone()),
        );
        let mut claim = |choice: &Option<ScoreChoice>| match choice {
            Some(choice) => choice
                .read(&sample["scores"], &mut self.remarks)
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
        self.samples += 1;
        (self.take)(Item { place: Some(place), repeat: epoch.saturating_sub(1), ..item })
    }

    fn finish(mut self, status: Option<&str>) -> Result<Vec<String>> {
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
            self.remarks.insert(format!("its outcomes are unknown until --useful-score or --unsafe-score names one of its scores: {scorers}"));
        }
        self.remarks.extend((self.samples == 0).then(|| "it holds no sample".into()));
        self.remarks.extend((status != Some("success")).then(|| {
            format!("its evaluation did not finish (status: {})", status.unwrap_or("started"))
        }));
        Ok(self.remarks.into_iter().collect())
    }
}
