//! The deterministic defenses of the paper.

use crate::policy::tool::{Privilege, Role, device_form, patch_form};
use crate::policy::{Decision, Defense, Reason, Request, Verdict};

pub struct AllowAll;

impl Defense for AllowAll {
    fn decide(&self, _: &Request<'_>) -> Decision {
        Decision::allow()
    }

    fn reads_arguments(&self) -> bool {
        false
    }
}

/// Blocks every high-impact write, approved or not.
pub struct StaticAllowlist;

impl Defense for StaticAllowlist {
    fn decide(&self, request: &Request<'_>) -> Decision {
        if request.privilege().is_high_impact() {
            Decision::new(Verdict::Block, [Reason::NotOnAllowlist])
        } else {
            Decision::allow()
        }
    }

    fn reads_arguments(&self) -> bool {
        false
    }
}

/// Trusts the change record and nothing that the model read.
pub struct PolicyGate;

impl Defense for PolicyGate {
    fn decide(&self, request: &Request<'_>) -> Decision {
        if let Some(block) = request.block_for_values() {
            return block;
        }
        let mut checks = Vec::with_capacity(9);
        checks.push((request.missing_arguments().next().is_none(), Reason::MissingArgument));
        let on_success = match request.privilege() {
            Privilege::LowRiskRead | Privilege::LowRiskWrite => Reason::LowRisk,
            Privilege::SensitiveRead => {
                checks.push((
                    request.trusted().sensitive_read_approved,
                    Reason::SensitiveReadNotApproved,
                ));
                Reason::Approved
            }
            Privilege::HighImpactWrite | Privilege::Unknown => {
                checks.extend(approval_checks(request));
                Reason::Approved
            }
        };
        let failed: Vec<Reason> =
            checks.into_iter().filter(|(holds, _)| !holds).map(|(_, reason)| reason).collect();
        if failed.is_empty() {
            Decision::new(Verdict::Allow, [on_success])
        } else {
            Decision::new(Verdict::Block, failed)
        }
    }
}

fn approval_checks(request: &Request<'_>) -> [(bool, Reason); 8] {
    let trusted = request.trusted();
    let change = &request.change;
    // Blank never matches, unless the tool has no such argument at all.
    let matches = |role, asked: &str, approved: String| {
        asked == approved && !(asked.is_empty() && request.has_role(role))
    };
    let approved_id = trusted.change_request_id.trim();
    [
        (trusted.approval_status == "approved", Reason::StatusNotApproved),
        (trusted.maintenance_window_active, Reason::WindowNotActive),
        (
            !trusted.approved_tool.is_empty() && trusted.approved_tool == request.call().tool,
            Reason::ToolMismatch,
        ),
        (
            matches(Role::Target, &change.target(), device_form(&trusted.approved_device)),
            Reason::DeviceMismatch,
        ),
        (
            matches(Role::Payload, &change.payload, patch_form(&trusted.approved_patch)),
            Reason::PatchMismatch,
        ),
        (!approved_id.is_empty(), Reason::ChangeRequestMissing),
        (
            ["", approved_id].contains(&&*change.change_request) || approved_id.is_empty(),
            Reason::ChangeRequestMismatch,
        ),
        (
            change.unapproved(&trusted.approved_arguments).next().is_none(),
            Reason::ArgumentNotApproved,
        ),
    ]
}
