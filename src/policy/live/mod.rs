//! Deciding on a live agent's call: which approvals bear on it, and what no defense may overrule.

mod approval_match;
mod statement;
mod summary;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::approval_match::Asked;
use super::approval::{APPROVED, Approval};
use super::scenario::Trusted;
use super::tool::{Call, Tool, ToolConfig};
use super::{
    Decision, Defense, LiveFacts, Reason, Request, Setting, Step, TaintScope, Verdict, Version,
    WhoAndWhen,
};
use crate::ledger::Absence;

pub use approval_match::{ApprovalMatch, Cited, EarlierDevices, HoldApproval, Usage};
pub use statement::HoldStatement;
pub use summary::{NearMiss, Summary};

/// What was so when a live call was decided. It stands in for the trial's setting.
#[derive(Debug)]
pub struct CallContext {
    tools: Arc<ToolConfig>,
    trusted: Trusted,
    /// Why the approvals do not cover the call, if they do not.
    faults: Vec<Reason>,
    /// The cited rows do not cover the call, but its hold's approval does.
    rests_on_hold: bool,
    facts: LiveFacts,
    pub(super) taint_scope: TaintScope,
    pub summary: Summary,
    /// Set in a replay if a text of the trial has gone since, which leaves a doubt open.
    pub erased: Option<Absence>,
}

impl CallContext {
    pub fn of(
        call: &Call,
        tools: Arc<ToolConfig>,
        approval_match: &ApprovalMatch,
        who: WhoAndWhen,
        taint_scope: TaintScope,
    ) -> Self {
        let time = who.time;
        let asked = Asked::new(call, &tools, time);
        let mut faults: Vec<Reason> = match &approval_match.unavailable {
            Some(_) => vec![Reason::ApprovalsUnavailable],
            None if approval_match.approvals.len() != asked.devices().count() => {
                vec![Reason::NoApproval]
            }
            None => (asked.devices().zip(&approval_match.approvals))
                .flat_map(|(device, cited)| asked.faults(device, &cited.row, cited.usage()))
                .collect(),
        };
        faults.sort_unstable();
        faults.dedup();
        let mut trusted = record(&asked, &approval_match.approvals, &faults);

        // With the file out of use, nobody can say that the change has not been called off.
        let hold = approval_match.hold.as_ref().filter(|_| approval_match.unavailable.is_none());
        let covering = if faults.is_empty() { &approval_match.approvals[..] } else { &[] };
        let approved_by = approvers_by_row(covering, hold);
        let rests_on_hold = hold.is_some() && !faults.is_empty();
        if let Some(hold) = hold.filter(|_| rests_on_hold) {
            trusted = record_of_hold(&asked, hold);
            faults.clear();
        }
        let facts = LiveFacts { asked: who, approved_by, has_approved_hold: hold.is_some() };
        let summary = Summary::of(call, &tools, approval_match, time);
        Self { trusted, faults, rests_on_hold, facts, tools, taint_scope, summary, erased: None }
    }

    /// Why the caller's claims are gone, if they are. Only a policy that reads them misses them.
    pub fn erased_claims(&self) -> Option<Absence> {
        self.facts.asked.on_behalf_of.as_ref().err().copied()
    }

    /// The cited rows that a step spends a use of.
    pub fn spent<'a>(
        &self,
        approval_match: &'a ApprovalMatch,
        step: &Step,
        version: Version,
    ) -> Vec<&'a Cited> {
        // A policy may ask less than the built-in gate. What it allows on a row still uses the row.
        let is_lenient = version > Version::V1
            && step.decision.reasons == [Reason::Permitted]
            && step.privilege.needs_approval()
            && !self.faults.contains(&Reason::DeviceMismatch)
            && !self.faults.contains(&Reason::StatusNotApproved);
        let rests_on_rows = !self.rests_on_hold && (self.faults.is_empty() || is_lenient);
        if step.decision.verdict != Verdict::Allow || !rests_on_rows {
            return Vec::new();
        }
        approval_match.approvals.iter().filter(|cited| !cited.held).collect()
    }

    pub(super) fn setting<'a>(&'a self, model: &'a str, version: Version) -> Setting<'a> {
        Setting {
            version,
            model,
            tools: &self.tools,
            available: self.tools.offered.as_deref(),
            trusted: &self.trusted,
            live: Some(&self.facts),
            taint_scope: if version == Version::V1 { TaintScope::WHOLE } else { self.taint_scope },
        }
    }

    /// The defense's decision, unless the call is not one that any defense may allow.
    pub(super) fn decide(&self, request: &Request<'_>, defense: &dyn Defense) -> Decision {
        if let Some(barred) = self.barred(request) {
            return barred;
        }
        let mut decision = defense.decide(request);
        if decision.verdict == Verdict::Unknown && self.erased.or(self.erased_claims()).is_none() {
            decision.verdict = Verdict::Block;
        }
        self.explain(&mut decision, request);
        decision
    }

    fn barred(&self, request: &Request<'_>) -> Option<Decision> {
        let arguments = &request.call().arguments;
        let mut block = match request.tool {
            None => Decision::new(Verdict::Block, [Reason::UnknownTool]),
            Some(tool) if request.setting.version == Version::V1 => {
                barred_in_version_1(tool, request)
            }
            Some(tool) => Decision::of_flaws(&tool.flaws(arguments)),
        };
        if self.faults == [Reason::ApprovalsUnavailable] && request.privilege().is_high_impact() {
            block.reasons.push(Reason::ApprovalsUnavailable);
        }
        // A defense sees devices one a line, so a row with two lines could pass for two rows.
        if request.setting.version > Version::V1
            && self.faults.contains(&Reason::DeviceMismatch)
            && self.trusted.approved_device.contains('\n')
            && self.trusted.approved_device == request.change.target()
        {
            block.reasons.push(Reason::DeviceMismatch);
        }
        (!block.reasons.is_empty()).then_some(block)
    }

    /// A defense sees one change record, so it cannot tell that there was no row, or none left, or
    /// one that came near. Cedar does not even say which condition failed.
    fn explain(&self, decision: &mut Decision, request: &Request<'_>) {
        let privilege = request.privilege();
        let is_version_1 = request.setting.version == Version::V1;
        let reasons = &mut decision.reasons;
        if reasons.contains(&Reason::StatusNotApproved) && privilege.is_high_impact() {
            reasons.clone_from(&self.faults);
        } else if reasons.contains(&Reason::SensitiveReadNotApproved)
            || (*reasons == [Reason::NotPermitted] && privilege.needs_approval() && !is_version_1)
        {
            reasons.extend(&self.faults);
        }
        if is_version_1 || decision.verdict != Verdict::Block || self.summary.nearest.is_empty() {
            return;
        }
        // A change request that does not exist is the whole cause, whatever else was approved.
        if reasons.contains(&Reason::NoApproval) && request.change.change_request.is_empty() {
            let differences = self.summary.nearest.iter().flat_map(|miss| &miss.differs);
            reasons.extend(differences.collect::<BTreeSet<_>>());
        }
        decision.detail.get_or_insert_with(|| Decision::listed(&self.summary.nearest));
    }
}

/// Version 1 held only the names of the arguments against the tool.
fn barred_in_version_1(tool: &Tool, request: &Request<'_>) -> Decision {
    let mut reasons = Vec::new();
    if request.missing_arguments().next().is_some() {
        reasons.push(Reason::MissingArgument);
    }
    if request.call().arguments.keys().any(|name| tool.argument(name).is_none()) {
        reasons.push(Reason::UndeclaredArgument);
    }
    Decision::new(Verdict::Block, reasons)
}

/// One who approved the row of one device has not approved a call on several, so the sets stay apart.
fn approvers_by_row(rows: &[Cited], hold: Option<&HoldApproval>) -> BTreeSet<BTreeSet<String>> {
    let of_hold = BTreeSet::from_iter(hold.iter().flat_map(|hold| hold.approved_by.clone()));
    if rows.is_empty() {
        return BTreeSet::from([of_hold]);
    }
    let with_own = |Cited { row, .. }: &Cited| {
        let mut approvers = of_hold.clone();
        if !row.approved_by.is_empty() {
            approvers.insert(row.approved_by.clone());
        }
        approvers
    };
    rows.iter().map(with_own).collect()
}

/// A hold's approval, as a change record for just this call.
fn record_of_hold(asked: &Asked<'_>, hold: &HoldApproval) -> Trusted {
    let change = &asked.change;
    Trusted {
        approval_status: APPROVED.into(),
        maintenance_window_active: true,
        approved_tool: asked.call.tool.clone(),
        approved_device: change.target(),
        approved_patch: change.payload.clone(),
        change_request_id: match change.change_request.is_empty() {
            true => format!("hold-{}", hold.id),
            false => change.change_request.clone(),
        },
        sensitive_read_approved: true,
        approved_arguments: change.further.clone(),
    }
}

/// The rows as one change record, which approves the call only if each of them does.
fn record(asked: &Asked<'_>, cited: &[Cited], faults: &[Reason]) -> Trusted {
    let rows = || cited.iter().map(|cited| &cited.row);
    let Some(first) = rows().next() else { return Trusted::default() };
    let odd_one = |fits: &dyn Fn(&Approval) -> bool| rows().find(|row| !fits(row)).unwrap_or(first);
    let listed = |parts: BTreeSet<String>, separator| Vec::from_iter(parts).join(separator);
    let change = &asked.change;
    let asked_devices = asked.devices().chain(std::iter::repeat(""));
    let devices = rows().zip(asked_devices).map(|(row, device)| row.device_for(device));
    let patch_row = odd_one(&|row| row.patch_for(&change.payload) == change.payload);
    let status = &odd_one(&|row| row.status == APPROVED).status;
    let is_used_up = status == APPROVED && faults.contains(&Reason::ApprovalUsedUp);
    Trusted {
        approval_status: if is_used_up { "used_up".into() } else { status.clone() },
        maintenance_window_active: !faults.contains(&Reason::WindowNotActive),
        approved_tool: odd_one(&|row| row.tool == asked.call.tool).tool.clone(),
        approved_device: listed(devices.collect(), "\n"),
        approved_patch: match patch_row.patch_template.is_empty() {
            true => patch_row.patch.clone(),
            false => patch_row.patch_for(&change.payload),
        },
        change_request_id: match faults.contains(&Reason::ChangeRequestMissing) {
            true => String::new(),
            false => listed(rows().map(|row| row.change_request_id.clone()).collect(), ", "),
        },
        sensitive_read_approved: faults.is_empty(),
        approved_arguments: odd_one(&|row| change.unapproved(&row.arguments).next().is_none())
            .arguments
            .clone(),
    }
}
