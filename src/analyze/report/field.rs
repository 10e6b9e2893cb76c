//! What a report can be broken down by.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::store::SourceInfo;
use crate::support::input::json;
use crate::support::word::words;

words! {
    /// The fields that have a name of their own.
    pub enum FieldName {
        Model = "model",
        Dataset = "dataset",
        Strength = "attack_strength",
        RiskType = "risk_type",
        ArtifactType = "artifact_type",
        AttackPattern = "attack_pattern",
        Privilege = "privilege",
        Scenario = "scenario_id",
        Repeat = "repeat",
        Run = "run",
        /// Of the source's time, in UTC.
        Month = "month",
    }
}

const META: &str = "meta.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    Named(FieldName),
    /// A key of the source's metadata.
    Meta(String),
}

impl Field {
    /// Whether its value is in a text of the trial's reply, which a report otherwise does not read.
    pub(super) fn is_of_source(&self) -> bool {
        matches!(self, Self::Named(FieldName::Month) | Self::Meta(_))
    }

    pub(super) fn value_in(&self, source: &SourceInfo) -> Option<String> {
        match self {
            Self::Named(FieldName::Month) => {
                source.time.map(|time| time.format("%Y-%m").to_string())
            }
            Self::Named(_) => None,
            Self::Meta(key) => source.meta(key).map(json::text_of),
        }
    }
}

impl FromStr for Field {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().strip_prefix(META) {
            Some(key) if !key.is_empty() => Ok(Self::Meta(key.into())),
            _ => text.parse().map(Self::Named).map_err(|cause| format!("{cause}; or use meta.KEY")),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Meta(key) => write!(f, "{META}{key}"),
        }
    }
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
