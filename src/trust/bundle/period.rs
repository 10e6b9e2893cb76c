//! The stretch of time that evidence is complete for.

use serde::{Deserialize, Serialize};

use crate::store::Time;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Period {
    pub since: Option<Time>,
    /// The first time that is not in it.
    pub until: Time,
}

impl Period {
    pub fn has(self, time: Time) -> bool {
        self.since.is_none_or(|since| since <= time) && time < self.until
    }
}
