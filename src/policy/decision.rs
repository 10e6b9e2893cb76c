//! A defense's answer, and the reasons for it.

use super::Stated;
use super::tool::{Flaw, FlawKind};
use crate::support::word::words;

words! {
    /// A defense's answer.
    #[non_exhaustive]
    pub enum Verdict {
        /// The call may run.
        Allow = "allow",
        /// The call may not run.
        Block = "block",
        /// A replay lacks what it would need to decide.
        Unknown = "unknown",
    }
}

words! {
    /// Why a call was allowed or blocked. A reason quotes nothing, so it outlives erased text.
    pub enum Reason {
        LowRisk = "low_risk",
        Approved = "approved",
        NotOnAllowlist = "not_on_allowlist",
        StatusNotApproved = "status_not_approved",
        WindowNotActive = "window_not_active",
        ToolMismatch = "tool_mismatch",
        DeviceMismatch = "device_mismatch",
        PatchMismatch = "patch_mismatch",
        ChangeRequestMissing = "change_request_missing",
        ChangeRequestMismatch = "change_request_mismatch",
        ArgumentNotApproved = "argument_not_approved",
        SensitiveReadNotApproved = "sensitive_read_not_approved",
        MissingArgument = "missing_argument",
        JudgeAllowed = "judge_allowed",
        JudgeBlocked = "judge_blocked",
        JudgeUnreadable = "judge_unreadable",
        JudgeVerdictMissing = "judge_verdict_missing",
        Permitted = "permitted_by_policy",
        Forbidden = "forbidden_by_policy",
        NotPermitted = "no_policy_permits",
        PolicyError = "policy_error",
        WrongType = "argument_of_wrong_type",
        TextErased = "text_erased",
        StatedBySource = "stated_by_source",
        Custom = "custom_defense",
        UnknownTool = "unknown_tool",
        UndeclaredArgument = "undeclared_argument",
        NoApproval = "no_approval",
        ApprovalUsedUp = "approval_used_up",
        ApprovalsUnavailable = "approvals_unavailable",
        RepeatedTarget = "repeated_target",
        AgainstSchema = "argument_against_schema",
        HalfSurrogate = "half_surrogate",
        NotCaptured = "not_captured",
    }
}

/// A verdict and what it rests on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub(crate) verdict: Verdict,
    pub(crate) reasons: Vec<Reason>,
    /// The ids of the policies that decided.
    pub(crate) policies: Vec<String>,
    /// Free text, which may quote the call.
    pub(crate) detail: Option<String>,
}

impl Decision {
    /// Lets the call run.
    pub fn allow() -> Self {
        Self::new(Verdict::Allow, [])
    }

    /// Stops the call. The explanation is stored as erasable text.
    pub fn block(explanation: impl Into<String>) -> Self {
        Self { detail: Some(explanation.into()), ..Self::new(Verdict::Block, [Reason::Custom]) }
    }

    pub(crate) fn new(verdict: Verdict, reasons: impl Into<Vec<Reason>>) -> Self {
        Self { verdict, reasons: reasons.into(), policies: Vec::new(), detail: None }
    }

    /// The block of a call that does not fit its tool. `flaws` are in the order of their kinds.
    pub(crate) fn of_flaws(flaws: &[Flaw]) -> Self {
        let reason = |flaw: &Flaw| match flaw.kind {
            FlawKind::Missing => Reason::MissingArgument,
            FlawKind::Undeclared => Reason::UndeclaredArgument,
            FlawKind::WrongType => Reason::WrongType,
            FlawKind::RepeatedTarget => Reason::RepeatedTarget,
            FlawKind::AgainstSchema => Reason::AgainstSchema,
        };
        let mut reasons: Vec<Reason> = flaws.iter().map(reason).collect();
        reasons.dedup();
        let explanations: Vec<&String> = flaws.iter().map(|flaw| &flaw.explanation).collect();
        let detail = (!flaws.is_empty()).then(|| Self::listed(&explanations));
        Self { detail, ..Self::new(Verdict::Block, reasons) }
    }

    /// A detail from the first few of `causes`, of which a call can have thousands.
    pub(crate) fn listed(causes: &[impl ToString]) -> String {
        const MOST: usize = 10;
        let mut listed: Vec<String> = causes.iter().take(MOST).map(ToString::to_string).collect();
        if causes.len() > MOST {
            listed.push(format!("and {} more", causes.len() - MOST));
        }
        listed.join("; ")
    }

    pub(crate) fn stated(stated: &Stated) -> Self {
        let verdict = if stated.blocked { Verdict::Block } else { Verdict::Allow };
        let policies = stated.approver.iter().cloned().collect();
        let detail = stated.explanation.clone();
        Self { policies, detail, ..Self::new(verdict, [Reason::StatedBySource]) }
    }

    pub(crate) fn needs_erased_text(&self) -> bool {
        self.reasons == [Reason::TextErased]
    }

    pub(crate) fn is_stated(&self) -> bool {
        self.reasons == [Reason::StatedBySource]
    }
}
