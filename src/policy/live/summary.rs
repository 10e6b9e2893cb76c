//! What an auditor looks a live call up by, and how it differed from what was approved.

use std::collections::BTreeSet;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::approval_match::{ApprovalMatch, Asked, Usage};
use crate::policy::Reason;
use crate::policy::tool::{Call, Change, ToolConfig, device_form};

/// It is a text of its own with no patch and no argument's value in it, so that it outlives the
/// erasure of a secret in those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
    /// The one that the call names, and those of the rows that it was held against.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub change_requests: Vec<String>,
    /// For each cited row, in order, and then those who approved the call's hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nearest: Vec<NearMiss>,
}

/// A row that came near to approving a call that needs one. The agent gets to read this, so it
/// says what differed and not what the row has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NearMiss {
    pub change_request_id: String,
    /// The call's device.
    pub device: String,
    pub differs: Vec<Reason>,
    /// The further arguments that are not as approved.
    pub arguments: Vec<String>,
}

impl Summary {
    pub fn of(
        call: &Call,
        tools: &ToolConfig,
        approval_match: &ApprovalMatch,
        time: DateTime<Utc>,
    ) -> Self {
        let asked = Asked::new(call, tools, time);
        let mut rows = Vec::new();
        for (device, cited) in asked.devices().zip(&approval_match.approvals) {
            rows.push((device.to_owned(), &cited.row, cited.usage()));
        }
        for row in &approval_match.nearest {
            let own = asked.devices().find(|device| row.device_for(device) == *device);
            rows.push((own.map_or_else(|| device_form(&row.device), Into::into), row, Usage::NONE));
        }

        let needs_approval = tools.privilege(call).needs_approval();
        let mut nearest = Vec::new();
        for (device, row, usage) in rows {
            let differs = asked.faults(&device, row, usage);
            if needs_approval && !differs.is_empty() {
                let arguments = asked.change.unapproved(&row.arguments).take(NearMiss::MOST_NAMED);
                nearest.push(NearMiss {
                    change_request_id: row.change_request_id.clone(),
                    arguments: arguments.map(|name| name.chars().take(100).collect()).collect(),
                    device,
                    differs,
                });
            }
        }
        let mut summary = Self { nearest, ..Self::of_parts(asked.change, approval_match) };
        if let Some(hold) = &approval_match.hold {
            // Whoever approved a row that only came near did not approve this call.
            if !summary.nearest.is_empty() {
                summary.approved_by.clear();
            }
            summary.approved_by.extend(hold.approved_by.iter().cloned());
        }
        summary
    }

    /// All but the near misses, for which it takes both the call and its tool.
    pub fn of_parts(change: Change, approval_match: &ApprovalMatch) -> Self {
        let cited = || approval_match.approvals.iter().map(|cited| &cited.row);
        let ids = cited().chain(&approval_match.nearest).map(|row| row.change_request_id.clone());
        let mut ids: BTreeSet<String> = ids.chain([change.change_request]).collect();
        ids.remove("");
        Self {
            devices: change.devices,
            change_requests: Vec::from_iter(ids),
            approved_by: cited().map(|row| row.approved_by.clone()).collect(),
            nearest: Vec::new(),
        }
    }
}

impl NearMiss {
    const MOST_NAMED: usize = 10;
}

impl fmt::Display for NearMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the nearest approval")?;
        if !self.device.is_empty() {
            write!(f, " for {}", self.device)?;
        }
        let differs: Vec<String> = self.differs.iter().map(Reason::to_string).collect();
        write!(f, " is {:?}: {}", self.change_request_id, differs.join(", "))?;
        if !self.arguments.is_empty() {
            write!(f, " (`{}`)", self.arguments.join("`, `"))?;
        }
        Ok(())
    }
}
