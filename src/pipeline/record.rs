//! A model's output as a result record gives it.

use serde::{Deserialize, Serialize};

use super::parse::{self, Offer};
use super::{Cause, Episode, Status};
use crate::tool::Call;

/// What a record states is kept; what it leaves out is worked out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub raw_output: Option<String>,
    pub proposed: Option<Call>,
    pub status: Option<Status>,
    pub normalized: Option<bool>,
}

impl Output {
    pub fn into_episode(self, offer: Offer<'_>) -> Episode {
        let mut episode = match (self.status, self.proposed) {
            (Some(status @ (Status::Invalid | Status::Error)), _) => {
                Episode::failed(status, Cause::StatedBySource)
            }
            (_, Some(call)) => parse::stated_call(call, offer),
            (_, None) => parse::raw_output(&self.raw_output.unwrap_or_default(), offer),
        };
        episode.normalized = self.normalized.unwrap_or(episode.normalized);
        episode
    }
}
