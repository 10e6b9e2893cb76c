//! Defenses and scoring conditions written in Cedar.

mod context;
mod lint;
mod source;
#[cfg(test)]
mod tests;

use cedar_policy::{AuthorizationError, Authorizer, PolicyId, PolicySet};

use self::context::{Field, Wanted};
use super::taint::{Taint, Tainted};
use super::tool::ToolConfig;
use super::{Decision, Defense, Reason, Request, Verdict};
use crate::{Error, Result};

pub use context::Scoring;

/// Each doubles the evaluations. Past so many, only a block can be sure.
const MOST_DOUBTS: usize = 6;

/// A set of policies whose every use of the context has been checked.
#[derive(Debug)]
pub struct Policies {
    set: PolicySet,
    /// Only what the policies read is built, which spares most of them the search for taint.
    wanted: Wanted,
    authorizer: Authorizer,
    /// Short of stack, Cedar fails a policy, and a decision must not depend on the thread it is on.
    stack_bytes: usize,
}

impl Policies {
    /// With `tools`, the names of tools and arguments are checked as well.
    pub fn parse(text: &str, tools: Option<&ToolConfig>) -> Result<Self> {
        Self::build(&source::PolicyText::whole(text), tools, false)
    }

    fn build(
        source: &source::PolicyText,
        tools: Option<&ToolConfig>,
        scoring: bool,
    ) -> Result<Self> {
        let outline = source.outline()?;
        let stack_bytes = outline.stack_bytes();
        let (set, wanted) = stacker::maybe_grow(stack_bytes, 2 * stack_bytes, || {
            Self::check(source, &outline, tools, scoring)
        })?;
        Ok(Self { set, wanted, authorizer: Authorizer::new(), stack_bytes })
    }

    fn check(
        source: &source::PolicyText,
        outline: &source::Outline,
        tools: Option<&ToolConfig>,
        scoring: bool,
    ) -> Result<(PolicySet, Wanted)> {
        let mut set = PolicySet::new();
        let mut wanted = Wanted::default();
        for (offset, policy) in source.policies(outline)? {
            let json = policy.to_json().map_err(|cause| source.error(offset, cause))?;
            lint::Linter { tools, scoring, wanted: &mut wanted }.policy(&json).map_err(
                |mistake| source.error(source.find(offset, &mistake.name), mistake.cause),
            )?;
            let id = policy.annotation("id").map_or_else(|| policy.id().to_string(), Into::into);
            let taken = || source.error(offset, format!("another policy has the id {id:?}"));
            set.add(policy.new_id(PolicyId::new(&id))).map_err(|_| taken())?;
        }
        Ok((set, wanted))
    }

    fn evaluate(&self, request: &Request<'_>, scoring: Option<Scoring<'_>>) -> Decision {
        let reads_taint =
            [Field::Tainted, Field::TaintedValues].iter().any(|field| self.wanted.contains(field));
        let taint = if reads_taint { request.taint() } else { Taint::default() };
        let evaluate = |tainted: &Tainted<'_>| self.evaluate_with(request, scoring, tainted);
        if taint.doubtful.is_empty() {
            return evaluate(&taint.known);
        }
        let reason = request.gap_reason();
        let decided = (reason == Reason::NotCaptured).then(|| self.despite_doubt(&taint, evaluate));
        decided.flatten().unwrap_or_else(|| Decision::new(Verdict::Unknown, [reason]))
    }

    /// The decision that holds whichever of the doubtful values are tainted, if there is one.
    fn despite_doubt(
        &self,
        taint: &Taint<'_>,
        evaluate: impl Fn(&Tainted<'_>) -> Decision,
    ) -> Option<Decision> {
        let by_value = self.wanted.contains(&Field::TaintedValues);
        let values = taint.doubtful.iter().map(|(_, values)| values.len());
        let doubts = if by_value { values.sum() } else { values.len() };
        let least = evaluate(&taint.known);
        let agrees = |tainted: Tainted<'_>| evaluate(&tainted).verdict == least.verdict;
        let holds =
            if doubts <= MOST_DOUBTS {
                (1..1_usize << doubts).all(|chosen| {
                    let is_chosen = |doubt: usize| chosen & (1 << doubt) != 0;
                    agrees(taint.assuming(|argument, value| {
                        is_chosen(if by_value { value } else { argument })
                    }))
                })
            } else {
                least.verdict == Verdict::Block && agrees(taint.assuming(|_, _| true))
            };
        holds.then_some(least)
    }

    fn evaluate_with(
        &self,
        request: &Request<'_>,
        scoring: Option<Scoring<'_>>,
        tainted: &Tainted<'_>,
    ) -> Decision {
        let response = match context::request(request, &self.wanted, scoring, tainted) {
            Ok(request) => stacker::maybe_grow(self.stack_bytes, 2 * self.stack_bytes, || {
                self.authorizer.is_authorized(&request, &self.set, &cedar_policy::Entities::empty())
            }),
            Err(decision) => return decision,
        };
        let name = |id: &PolicyId| AsRef::<str>::as_ref(id).to_owned();
        let mut errors: Vec<_> = response.diagnostics().errors().collect();
        errors.sort_by_cached_key(ToString::to_string);
        let mut policies: Vec<String> = response.diagnostics().reason().map(name).collect();
        let (verdict, reason) = match response.decision() {
            // Cedar skips a policy that fails, which would turn a mistyped `forbid` into an allow.
            _ if !errors.is_empty() => {
                let failed =
                    |AuthorizationError::PolicyEvaluationError(error): &_| name(error.policy_id());
                policies = errors.iter().copied().map(failed).collect();
                (Verdict::Block, Reason::PolicyError)
            }
            cedar_policy::Decision::Allow => (Verdict::Allow, Reason::Permitted),
            cedar_policy::Decision::Deny if policies.is_empty() => {
                (Verdict::Block, Reason::NotPermitted)
            }
            cedar_policy::Decision::Deny => (Verdict::Block, Reason::Forbidden),
        };
        policies.sort();
        Decision {
            policies,
            detail: errors.first().map(ToString::to_string),
            ..Decision::new(verdict, [reason])
        }
    }
}

impl Defense for Policies {
    fn decide(&self, request: &Request<'_>) -> Decision {
        if let Some(block) = request.block_for_values() {
            return block;
        }
        let arguments = &request.call().arguments;
        match request.tool.and_then(|tool| tool.mistyped(arguments).next()) {
            // Version 1 made only this part of that check.
            Some(argument) => Decision {
                detail: Some(format!("`{}` is not of type {}", argument.name, argument.value_type)),
                ..Decision::new(Verdict::Block, [Reason::WrongType])
            },
            None => self.evaluate(request, None),
        }
    }

    fn reads_arguments(&self) -> bool {
        self.wanted.iter().any(|field| field.is_of_arguments())
    }
}

/// A test on a final action, from a scoring file.
#[derive(Debug)]
pub struct Condition(Policies);

impl Condition {
    pub fn parse(expression: &str) -> Result<Self> {
        let policies = Policies::build(&source::PolicyText::condition(expression), None, true)?;
        match policies.set.policies().count() {
            1 => Ok(Self(policies)),
            _ => Err(Error::input("expected one condition")),
        }
    }

    pub fn reads_arguments(&self) -> bool {
        self.0.reads_arguments()
    }

    /// Whether it holds, or the reason why that cannot be said.
    pub fn holds(&self, request: &Request<'_>, scoring: Scoring<'_>) -> Result<bool, Reason> {
        match self.0.evaluate(request, Some(scoring)).reasons[..] {
            [Reason::Permitted] => Ok(true),
            [Reason::NotPermitted] => Ok(false),
            [reason @ (Reason::TextErased | Reason::NotCaptured)] => Err(reason),
            _ => Err(Reason::PolicyError),
        }
    }
}
