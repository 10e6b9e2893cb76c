//! What recomputing one trial can come to.

use crate::policy::Version;
use crate::trust::verify::options::SkipCause;
use crate::{Error, Result};

pub enum Finding {
    Follows { on_sources_word: bool },
    Excused(SkipCause, String),
    Differs(String),
}

/// A trial of a version that this program lacks may still follow under the latest that it has.
pub fn version_named(number: u32) -> Version {
    Version::from_number(number).unwrap_or(Version::CURRENT)
}

pub fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::damaged(otherwise)) }
}
