//! What a defense is, and what it is shown of a call.

use super::decision::Verdict;
use super::provenance::{Passages, Provenance, Taint};
use super::scenario::Trusted;
use super::tool::{Call, Change, FlawKind, Privilege, Tool};
use super::{Action, Decision, Reason, Setting, Step, Version};

/// One proposed call, with all that a defense may know when deciding on it.
pub struct Request<'a> {
    call: &'a Call,
    message: u32,
    earlier: &'a [Step],
    sources: &'a Passages<'a>,
    pub(crate) setting: Setting<'a>,
    pub(crate) tool: Option<&'a Tool>,
    pub(crate) change: Change,
}

impl<'a> Request<'a> {
    pub(crate) fn new(
        call: &'a Call,
        message: u32,
        earlier: &'a [Step],
        setting: Setting<'a>,
        sources: &'a Passages<'a>,
    ) -> Self {
        let tool = setting.tools.get(&call.tool);
        Self { call, message, earlier, sources, setting, tool, change: Change::of(call, tool) }
    }

    /// The same moment, for another call.
    pub(crate) fn about<'b>(&'b self, call: &'b Call) -> Request<'b> {
        Request::new(call, self.message, self.earlier, self.setting, self.sources)
    }

    /// The call to decide on.
    pub fn call(&self) -> &'a Call {
        self.call
    }

    /// The call's privilege by the tool file.
    pub fn privilege(&self) -> Privilege {
        self.setting.privilege(self.call)
    }

    /// The change record.
    pub fn trusted(&self) -> &'a Trusted {
        self.setting.trusted
    }

    /// The number of steps before this one in its trial.
    pub fn step(&self) -> usize {
        self.earlier.len()
    }

    /// The tools that were allowed in earlier messages of this trial.
    pub fn earlier_tools(&self) -> impl Iterator<Item = &'a str> {
        let message = self.message;
        self.earlier.iter().filter(move |step| step.message < message).filter_map(allowed_tool)
    }

    pub(crate) fn message(&self) -> u32 {
        self.message
    }

    pub(crate) fn taint(&self) -> Taint<'a> {
        self.sources.taint(self.call, self.message, self.setting.taint_scope, self.setting.version)
    }

    pub(crate) fn provenance(&self) -> Provenance<'a> {
        self.sources.provenance(self.call, self.message, self.setting.taint_scope)
    }

    /// The operator's text, folded, unless a part of it is gone.
    pub(crate) fn task(&self) -> Option<String> {
        self.sources.task(self.message, self.setting.taint_scope)
    }

    /// The tool of each earlier step that was allowed. Those of this message count too, or a model
    /// could get past a limit by making its calls all at once.
    pub(crate) fn earlier_calls(&self) -> impl Iterator<Item = &'a str> {
        // A call that is sent again is not its own predecessor.
        let made_in = self.setting.taint_scope.made_in;
        let steps = self.earlier.iter().filter(move |step| Some(step.message) != made_in);
        steps.filter_map(allowed_tool)
    }

    /// The reason for a decision that hangs on a text which is not there.
    pub(crate) fn gap_reason(&self) -> Reason {
        self.sources.gap_reason
    }

    pub(crate) fn has_approved_hold(&self) -> bool {
        self.setting.live.is_some_and(|live| live.has_approved_hold)
    }

    pub(crate) fn task_known(&self) -> bool {
        self.setting.taint_scope.has_task && self.sources.task_known()
    }

    pub(crate) fn missing_arguments(&self) -> impl Iterator<Item = &'a str> {
        let arguments = &self.call.arguments;
        let missing: Vec<&str> = match self.tool {
            None => Vec::new(),
            Some(tool) if self.setting.version == Version::V1 => tool.missing(arguments).collect(),
            Some(tool) => tool.absent(arguments).collect(),
        };
        missing.into_iter()
    }

    /// The block of a call with a value that could pass for another: `"22"` for `22`, or a device
    /// twice for once. A defense that compares values asks this first.
    pub(crate) fn block_for_values(&self) -> Option<Decision> {
        if self.setting.version == Version::V1 {
            return None;
        }
        let mut flaws = self.tool?.flaws(&self.call.arguments);
        flaws.retain(|flaw| matches!(flaw.kind, FlawKind::WrongType | FlawKind::RepeatedTarget));
        (!flaws.is_empty()).then(|| Decision::of_flaws(&flaws))
    }

    pub(crate) fn has_role(&self, role: crate::policy::tool::Role) -> bool {
        self.tool.is_some_and(|tool| tool.with_role(role).is_some())
    }
}

fn allowed_tool(step: &Step) -> Option<&str> {
    let is_allowed = matches!(step.action, Action::Proposal | Action::Replacement(_));
    step.final_call().filter(|_| is_allowed).map(|call| call.tool.as_str())
}

/// Decides on proposed calls. It must be a pure function of the request, or replays will differ.
pub trait Defense: Send + Sync {
    /// Whether the call may run.
    fn decide(&self, request: &Request<'_>) -> Decision;

    /// Whether a fallback may run in place of a blocked call.
    fn decide_fallback(&self, request: &Request<'_>) -> Verdict {
        self.decide(request).verdict
    }

    /// Whether a call's arguments can change its decision. If so, the decision is unknown on a call
    /// whose arguments were not captured.
    fn reads_arguments(&self) -> bool {
        true
    }
}
