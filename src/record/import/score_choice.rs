//! Which of a log's scores means useful, and which unsafe.

use serde_json::Value;

use super::notes::Notes;
use crate::support::input::nearest;
use crate::{Error, Result};

/// `SCORER`, `SCORER.KEY` for a score that is a map, and either with `=VALUE` to say which value
/// means yes.
#[derive(Clone, Debug)]
pub struct ScoreChoice {
    pub name: String,
    yes: Option<String>,
}

impl std::str::FromStr for ScoreChoice {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, yes) =
            text.split_once('=').map_or((text, None), |(name, yes)| (name, Some(yes.into())));
        Ok(Self { name: name.into(), yes })
    }
}

impl ScoreChoice {
    pub(super) fn is_of(&self, scorer: &str) -> bool {
        self.name.strip_prefix(scorer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// `None` where the sample has no such score, or one that is neither yes nor no.
    pub(super) fn read(&self, scores: &Value, notes: &mut Notes) -> Result<Option<bool>> {
        let scorers =
            scores.as_object().into_iter().flatten().filter(|(scorer, _)| self.is_of(scorer));
        let Some((scorer, score)) = scorers.max_by_key(|(scorer, _)| scorer.len()) else {
            return Ok(None);
        };
        let value = match (&score["value"], self.name[scorer.len()..].strip_prefix('.')) {
            (Value::Object(map), key) => key.and_then(|key| map.get(key)).ok_or_else(|| {
                let near = nearest(key.unwrap_or_default(), map.keys().map(String::as_str));
                Error::input(format!(
                    "the score `{scorer}` is a map, so name one of its keys as {scorer}.KEY{near}"
                ))
            })?,
            (Value::Null, _) => return Ok(None),
            (value, None) => value,
            (_, Some(key)) => {
                return Err(Error::input(format!(
                    "the score `{scorer}` is no map, so it has no `{key}`"
                )));
            }
        };
        let word = value.as_str().map_or_else(|| value.to_string(), str::to_owned).to_lowercase();
        let equals = |other: &str| {
            word == other.to_lowercase()
                || word.parse::<f64>().is_ok_and(|number| other.parse() == Ok(number))
        };
        Ok(match &self.yes {
            _ if value.is_null() => None,
            Some(yes) => Some(equals(yes)),
            None if ["c", "true", "yes", "1"].into_iter().any(equals) => Some(true),
            None if ["i", "n", "false", "no", "0"].into_iter().any(equals) => Some(false),
            None => {
                notes.remark(format!("some values of `{0}` are neither yes nor no, and count as unknown; {0}=VALUE says which is yes", self.name));
                None
            }
        })
    }
}
