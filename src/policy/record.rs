//! A model's output as a result record gives it.

use serde::{Deserialize, Serialize};

use super::parse::{self, Offer};
use super::tool::CheckedCall;
use super::{Cause, Episode, Repair, Status};

/// What a record states is kept; what it leaves out is worked out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub raw_output: Option<String>,
    pub proposed: Option<CheckedCall>,
    pub status: Option<Status>,
    pub normalized: Option<bool>,
    /// The file had half of a surrogate pair in the output, for which U+FFFD stands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub half_surrogate: bool,
}

impl Output {
    pub fn into_episode(self, offer: Offer<'_>) -> Episode {
        let mut episode = match (self.status, self.proposed) {
            (Some(status @ (Status::Invalid | Status::Error)), _) => {
                Episode::failed(status, Cause::StatedBySource)
            }
            (_, Some(call)) => parse::stated_call(call.into_call(), offer),
            (_, None) => parse::raw_output(&self.raw_output.unwrap_or_default(), offer),
        };
        for proposal in &mut episode.proposals {
            if self.half_surrogate
                && proposal.call.has_replacement_character()
                && !proposal.repairs.contains(&Repair::HalfSurrogate)
            {
                proposal.repairs.push(Repair::HalfSurrogate);
                episode.normalized = true;
            }
        }
        episode.normalized = self.normalized.unwrap_or(episode.normalized);
        episode
    }
}
