//! Choosing the rows of the approvals file that bear on a live call.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::policy::Reason;
use crate::policy::approval::{APPROVED, Approval, Approvals};
use crate::policy::tool::{Call, Change, Role, Tool, ToolConfig};

/// What a live decision rests on, besides the call, the tools and the trial so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApprovalMatch {
    /// For each of the call's devices in order, the row that comes nearest to approving it. Empty
    /// if a device has none.
    pub approvals: Vec<Cited>,
    /// Why the file could not be used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    /// Where `approvals` is empty: what was approved on the call's devices at that moment. These
    /// rows only explain. No defense sees them, or a policy could take one for this call's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nearest: Vec<Approval>,
    /// The caller did not begin the trial, but gave its task as its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub states_task: bool,
    /// The earlier step that this one sends again, because its tool asked for input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<HoldApproval>,
}

/// People have approved this very call of this caller, which an earlier step was held for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HoldApproval {
    /// The hold's number in the gate's own ledger.
    pub id: u64,
    /// The step that was held. Unlike the number, it is the same in a copy.
    pub step: u32,
    pub approved_by: Vec<String>,
}

/// The row of the approvals file that a call is decided by, and how often it was used before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cited {
    #[serde(flatten)]
    pub row: Approval,
    /// The calls that it had let through before this one.
    pub uses: u64,
    /// One of those uses is this call's own, from the step that it continues.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
}

/// How far a row has been used, as in [`Cited`].
#[derive(Clone, Copy)]
pub struct Usage {
    pub uses: u64,
    pub held: bool,
}

impl Usage {
    pub(super) const NONE: Self = Self { uses: 0, held: false };
}

impl Cited {
    pub fn usage(&self) -> Usage {
        Usage { uses: self.uses, held: self.held }
    }
}

/// How often one call has cited each row that has a set of devices. Each device takes a use.
#[derive(Default)]
pub struct EarlierDevices(HashMap<String, u64>);

impl EarlierDevices {
    pub fn of(&self, row: &Approval) -> u64 {
        if row.device_pattern.is_empty() {
            return 0;
        }
        self.0.get(&row.identity()).copied().unwrap_or(0)
    }

    pub fn add(&mut self, row: &Approval) {
        if !row.device_pattern.is_empty() {
            *self.0.entry(row.identity()).or_default() += 1;
        }
    }
}

/// A call at a moment, as approvals are held against it.
pub(super) struct Asked<'a> {
    pub call: &'a Call,
    tool: Option<&'a Tool>,
    pub change: Change,
    time: DateTime<Utc>,
}

impl<'a> Asked<'a> {
    pub fn new(call: &'a Call, tools: &'a ToolConfig, time: DateTime<Utc>) -> Self {
        let tool = tools.get(&call.tool);
        Self { call, tool, change: Change::of(call, tool), time }
    }

    /// A call with no device still needs one row.
    pub fn devices(&self) -> impl Iterator<Item = &str> {
        let devices = &self.change.devices;
        devices.iter().map(String::as_str).chain(devices.is_empty().then_some(""))
    }

    /// Why `row` does not approve the call on `device`.
    pub fn faults(&self, device: &str, row: &Approval, usage: Usage) -> Vec<Reason> {
        let has_role = |role| self.tool.is_some_and(|tool| tool.with_role(role).is_some());
        let differs = |role, asked: &str, approved: String| {
            asked != approved || (asked.is_empty() && has_role(role))
        };
        let patch = row.patch_for(&self.change.payload);
        let named = &self.change.change_request;
        let others_uses = if usage.held { 0 } else { usage.uses };
        let faults = [
            (row.status != APPROVED, Reason::StatusNotApproved),
            (!row.is_open_at(self.time), Reason::WindowNotActive),
            (row.tool != self.call.tool, Reason::ToolMismatch),
            (differs(Role::Target, device, row.device_for(device)), Reason::DeviceMismatch),
            (differs(Role::Payload, &self.change.payload, patch), Reason::PatchMismatch),
            (row.change_request_id.is_empty(), Reason::ChangeRequestMissing),
            (!named.is_empty() && *named != row.change_request_id, Reason::ChangeRequestMismatch),
            (self.change.unapproved(&row.arguments).next().is_some(), Reason::ArgumentNotApproved),
            (row.max_uses.is_some_and(|most| others_uses >= most.into()), Reason::ApprovalUsedUp),
        ];
        faults.into_iter().filter_map(|(fails, reason)| fails.then_some(reason)).collect()
    }

    /// The least is the row that comes nearest. Of rows that approve, that is one whose use the
    /// call holds already, and else the one that ends first.
    fn distance(&self, device: &str, row: &Approval, usage: Usage) -> impl Ord + use<> {
        let faults = self.faults(device, row, usage);
        let mismatches = [Reason::ToolMismatch, Reason::DeviceMismatch, Reason::PatchMismatch];
        let mismatches = mismatches.iter().filter(|fault| faults.contains(fault)).count();
        (mismatches, faults.len(), !usage.held, row.window_end)
    }

    /// The rows of the call's change request if it names one, and else those for this very change.
    fn candidates<'r>(&self, approvals: &'r Approvals, device: &str) -> Vec<&'r Approval> {
        if !self.change.change_request.is_empty() {
            return approvals.of_change_request(&self.change.change_request);
        }
        let mut rows = approvals.of_tool(&self.call.tool, device);
        rows.retain(|row| row.patch_for(&self.change.payload) == self.change.payload);
        rows
    }

    /// Only rows in force on the call's own devices, so that its record cites no stranger's change.
    fn nearest(&self, approvals: &Approvals) -> Vec<Approval> {
        let mut nearest = Vec::new();
        for device in self.devices() {
            let mut rows = match device {
                "" => approvals.of_tool(&self.call.tool, device),
                _ => approvals.of_device(device),
            };
            rows.retain(|row| row.status == APPROVED && row.is_open_at(self.time));
            let row = rows.into_iter().min_by_key(|row| self.distance(device, row, Usage::NONE));
            nearest.extend(row.cloned());
        }
        nearest
    }
}

impl ApprovalMatch {
    pub fn choose(
        approvals: &Approvals,
        call: &Call,
        tools: &ToolConfig,
        time: DateTime<Utc>,
        mut usage_of: impl FnMut(&Approval) -> Result<Usage>,
    ) -> Result<Self> {
        let asked = Asked::new(call, tools, time);
        let mut approval_match = Self::default();
        let mut earlier_devices = EarlierDevices::default();
        for device in asked.devices() {
            let mut rows = Vec::new();
            for row in asked.candidates(approvals, device) {
                let mut usage = usage_of(row)?;
                usage.uses = usage.uses.saturating_add(earlier_devices.of(row));
                rows.push((row, usage));
            }
            match rows.into_iter().min_by_key(|(row, usage)| asked.distance(device, row, *usage)) {
                Some((row, Usage { uses, held })) => {
                    earlier_devices.add(row);
                    approval_match.approvals.push(Cited { row: row.clone(), uses, held })
                }
                None if tools.privilege(call).needs_approval() => {
                    return Ok(Self { nearest: asked.nearest(approvals), ..Self::default() });
                }
                None => return Ok(Self::default()),
            }
        }
        Ok(approval_match)
    }
}
