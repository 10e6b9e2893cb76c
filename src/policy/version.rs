//! The versions of the rules by which trials are parsed, tainted, decided and scored.

/// Every trial and every live step records the version that made it, and is recomputed under that
/// version for good. So a change that could give the same recorded inputs another result takes a
/// new version, and the code keeps the old behaviour for the old ones. `docs/format.md` lists what
/// each version changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V1 = 1,
    V2 = 2,
    V3 = 3,
    V4 = 4,
}

impl Version {
    /// The version of all that is recorded now.
    pub const CURRENT: Self = Self::V4;

    pub const ALL: [Self; 4] = [Self::V1, Self::V2, Self::V3, Self::V4];

    /// The version that events name by this number, if this program has it.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|version| version.number() == number)
    }

    pub fn number(self) -> u32 {
        self as u32
    }
}
