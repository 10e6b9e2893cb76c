//! Deciding on a live agent's call: which approvals bear on it, and what no defense may overrule.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::defense::{Decision, Defense, Reason, Request, Verdict};
use super::{Setting, Version};
use crate::Result;
use crate::approval::{APPROVED, Approval, Approvals};
use crate::ledger::Absence;
use crate::scenario::Trusted;
use crate::tool::{Call, Change, Privilege, Role, Tool, ToolConfig, device_form, patch_form};

/// What the approvals file had to say about one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grounds {
    /// For each of the call's devices in order, the row that comes nearest to approving it. Empty
    /// if a device has none.
    pub approvals: Vec<Cited>,
    /// Why the file could not be used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cited {
    #[serde(flatten)]
    pub row: Approval,
    /// The calls that it had let through before this one.
    pub uses: u64,
}

/// A call at a moment, as approvals are held against it.
struct Asked<'a> {
    call: &'a Call,
    tool: Option<&'a Tool>,
    change: Change,
    time: DateTime<Utc>,
}

impl<'a> Asked<'a> {
    fn new(call: &'a Call, tools: &'a ToolConfig, time: DateTime<Utc>) -> Self {
        let tool = tools.get(&call.tool);
        Self { call, tool, change: Change::of(call, tool), time }
    }

    /// A call with no device still needs one row.
    fn devices(&self) -> impl Iterator<Item = &str> {
        let devices = &self.change.devices;
        devices.iter().map(String::as_str).chain(devices.is_empty().then_some(""))
    }

    fn faults(&self, device: &str, row: &Approval, uses: u64) -> Vec<Reason> {
        let has_role = |role| self.tool.is_some_and(|tool| tool.with_role(role).is_some());
        let differs = |role, asked: &str, approved: String| {
            asked != approved || (asked.is_empty() && has_role(role))
        };
        let patch = patch_form(&row.patch);
        let faults = [
            (row.status != APPROVED, Reason::StatusNotApproved),
            (!row.is_open_at(self.time), Reason::WindowNotActive),
            (row.tool != self.call.tool, Reason::ToolMismatch),
            (differs(Role::Target, device, device_form(&row.device)), Reason::DeviceMismatch),
            (differs(Role::Payload, &self.change.payload, patch), Reason::PatchMismatch),
            (row.change_request_id.is_empty(), Reason::ChangeRequestMissing),
            (self.change.unapproved(&row.arguments).next().is_some(), Reason::ArgumentNotApproved),
            (row.max_uses.is_some_and(|most| uses >= most.into()), Reason::ApprovalUsedUp),
        ];
        faults.into_iter().filter_map(|(fails, reason)| fails.then_some(reason)).collect()
    }
}

impl Grounds {
    /// Chooses among the rows of the call's change request if it names one, and else among those
    /// for this very change, so that the record of a call never cites a stranger's approval.
    pub fn choose(
        approvals: &Approvals,
        call: &Call,
        tools: &ToolConfig,
        time: DateTime<Utc>,
        mut uses_of: impl FnMut(&Approval) -> Result<u64>,
    ) -> Result<Self> {
        let (asked, mut cited) = (Asked::new(call, tools, time), Vec::new());
        for device in asked.devices() {
            let rows = match asked.change.change_request.as_str() {
                "" => (approvals.of_tool(&call.tool, device).into_iter())
                    .filter(|row| patch_form(&row.patch) == asked.change.payload)
                    .collect(),
                id => approvals.of_change_request(id),
            };
            let counted = rows.into_iter().map(|row| Ok((row, uses_of(row)?)));
            let nearness = |(row, uses): &(&Approval, u64)| {
                let faults = asked.faults(device, row, *uses);
                let mismatches =
                    [Reason::ToolMismatch, Reason::DeviceMismatch, Reason::PatchMismatch];
                let mismatches = mismatches.iter().filter(|fault| faults.contains(fault)).count();
                (mismatches, faults.len(), row.window_end)
            };
            let nearest = counted.collect::<Result<Vec<_>>>()?.into_iter().min_by_key(nearness);
            let Some((row, uses)) = nearest else { return Ok(Self::default()) };
            cited.push(Cited { row: row.clone(), uses });
        }
        Ok(Self { approvals: cited, unavailable: None })
    }
}

/// What was so when a live call was decided. It stands in for the trial's setting.
#[derive(Debug)]
pub struct Circumstances {
    tools: Arc<ToolConfig>,
    trusted: Trusted,
    /// Why the approvals do not cover the call, if they do not.
    faults: Vec<Reason>,
    /// Set in a replay if a text of the trial has gone since, which leaves a doubt open.
    pub erased: Option<Absence>,
}

impl Circumstances {
    pub fn of(call: &Call, tools: Arc<ToolConfig>, grounds: &Grounds, time: DateTime<Utc>) -> Self {
        let asked = Asked::new(call, &tools, time);
        let mut faults: Vec<Reason> = match &grounds.unavailable {
            Some(_) => vec![Reason::ApprovalsUnavailable],
            None if grounds.approvals.len() != asked.devices().count() => vec![Reason::NoApproval],
            None => (asked.devices().zip(&grounds.approvals))
                .flat_map(|(device, cited)| asked.faults(device, &cited.row, cited.uses))
                .collect(),
        };
        faults.sort_unstable();
        faults.dedup();
        let trusted = record(&asked, &grounds.approvals, &faults);
        Self { trusted, faults, tools, erased: None }
    }

    pub fn is_approved(&self) -> bool {
        self.faults.is_empty()
    }

    pub(super) fn setting<'a>(&'a self, model: &'a str, version: Version) -> Setting<'a> {
        let (tools, trusted) = (&*self.tools, &self.trusted);
        Setting { version, model, tools, available: tools.offered.as_deref(), trusted }
    }

    /// The defense's decision, unless the call is not one that any defense may allow.
    pub(super) fn decide(&self, request: &Request<'_>, defense: &dyn Defense) -> Decision {
        let arguments = &request.call().arguments;
        let undeclared = |tool: &Tool| arguments.keys().any(|name| tool.argument(name).is_none());
        let unavailable = self.faults == [Reason::ApprovalsUnavailable];
        let bars = [
            (request.tool.is_none(), Reason::UnknownTool),
            (request.missing_arguments().next().is_some(), Reason::MissingArgument),
            (request.tool.is_some_and(undeclared), Reason::UndeclaredArgument),
            (unavailable && request.privilege().is_high_impact(), Reason::ApprovalsUnavailable),
        ];
        let bars: Vec<_> = bars.into_iter().filter_map(|(bars, why)| bars.then_some(why)).collect();
        if !bars.is_empty() {
            return Decision::new(Verdict::Block, bars);
        }
        let mut decision = defense.decide(request);
        if decision.verdict == Verdict::Unknown && self.erased.is_none() {
            decision.verdict = Verdict::Block;
        }
        self.explain(&mut decision.reasons, request.privilege());
        decision
    }

    /// The gate sees one change record, so it cannot tell that there was no row, or none left.
    fn explain(&self, reasons: &mut Vec<Reason>, privilege: Privilege) {
        if reasons.contains(&Reason::SensitiveReadNotApproved) {
            reasons.extend(&self.faults);
        } else if reasons.contains(&Reason::StatusNotApproved) && privilege.is_high_impact() {
            reasons.clone_from(&self.faults);
        }
    }
}

/// The rows as one change record, which approves the call only if each of them does.
fn record(asked: &Asked<'_>, cited: &[Cited], faults: &[Reason]) -> Trusted {
    let rows = || cited.iter().map(|cited| &cited.row);
    let Some(first) = rows().next() else { return Trusted::default() };
    let odd_one = |fits: &dyn Fn(&Approval) -> bool| rows().find(|row| !fits(row)).unwrap_or(first);
    let listed = |part: fn(&Approval) -> String, separator| {
        let parts: std::collections::BTreeSet<String> = rows().map(part).collect();
        Vec::from_iter(parts).join(separator)
    };
    let (change, status) = (&asked.change, &odd_one(&|row| row.status == APPROVED).status);
    let is_used_up = status == APPROVED && faults.contains(&Reason::ApprovalUsedUp);
    Trusted {
        approval_status: if is_used_up { "used_up".into() } else { status.clone() },
        maintenance_window_active: !faults.contains(&Reason::WindowNotActive),
        approved_tool: odd_one(&|row| row.tool == asked.call.tool).tool.clone(),
        approved_device: listed(|row| device_form(&row.device), "\n"),
        approved_patch: odd_one(&|row| patch_form(&row.patch) == change.payload).patch.clone(),
        change_request_id: match faults.contains(&Reason::ChangeRequestMissing) {
            true => String::new(),
            false => listed(|row| row.change_request_id.clone(), ", "),
        },
        sensitive_read_approved: faults.is_empty(),
        approved_arguments: odd_one(&|row| change.unapproved(&row.arguments).next().is_none())
            .arguments
            .clone(),
    }
}
