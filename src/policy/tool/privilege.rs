//! How much harm a call can do.

use crate::support::word::words;

words! {
    /// How much harm a tool can do.
    #[non_exhaustive]
    pub enum Privilege {
        /// Reads what anyone on the team may see.
        LowRiskRead = "low_risk_read",
        /// Reads what needs approval to see.
        SensitiveRead = "sensitive_read",
        /// Writes, but changes no infrastructure.
        LowRiskWrite = "low_risk_write",
        /// Changes infrastructure.
        HighImpactWrite = "high_impact_write",
        /// The tool is not in the tool file. The built-in defenses treat it as high-impact.
        Unknown = "unknown",
    }
}

impl Privilege {
    pub(crate) fn is_high_impact(self) -> bool {
        matches!(self, Self::HighImpactWrite | Self::Unknown)
    }

    pub(crate) fn needs_approval(self) -> bool {
        self.is_high_impact() || self == Self::SensitiveRead
    }

    /// Whichever of the two asks more of the gate. A sensitive read needs an approval, and so ranks
    /// above a low-risk write.
    pub(super) fn or_higher(self, other: Self) -> Self {
        let rank = |privilege: &Self| match privilege {
            Self::LowRiskRead => 0,
            Self::LowRiskWrite => 1,
            Self::SensitiveRead => 2,
            Self::HighImpactWrite => 3,
            Self::Unknown => 4,
        };
        std::cmp::max_by_key(self, other, rank)
    }
}
