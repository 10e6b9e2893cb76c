//! All that Cedar is told of a step, and the answers that it has given so far.

use std::collections::HashMap;
use std::sync::{LazyLock, PoisonError, RwLock};

use cedar_policy::{Context, EntityId, EntityTypeName, EntityUid, RestrictedExpression};
use serde::Serialize;

use crate::policy::{Decision, Reason};

/// For each set of policies. They take about a megabyte.
const MOST_ANSWERS: usize = 4096;

/// A value of one of Cedar's types.
#[derive(Serialize)]
pub enum Term {
    Bool(bool),
    Long(i64),
    Text(String),
    Decimal(String),
    Datetime(String),
    Set(Vec<Term>),
    Record(Vec<(String, Term)>),
}

impl Term {
    /// Cedar's JSON reader would let an argument named `__entity` or `__extn` forge a value.
    fn into_cedar(self) -> RestrictedExpression {
        match self {
            Self::Bool(flag) => RestrictedExpression::new_bool(flag),
            Self::Long(number) => RestrictedExpression::new_long(number),
            Self::Text(text) => RestrictedExpression::new_string(text),
            Self::Decimal(digits) => RestrictedExpression::new_decimal(digits),
            Self::Datetime(time) => RestrictedExpression::new_datetime(time),
            Self::Set(items) => {
                RestrictedExpression::new_set(items.into_iter().map(Self::into_cedar))
            }
            Self::Record(fields) => {
                let fields = fields.into_iter().map(|(name, term)| (name, term.into_cedar()));
                RestrictedExpression::new_record(fields).expect("no name occurs twice")
            }
        }
    }
}

/// Under one set of policies, the decision depends on nothing else.
#[derive(Serialize)]
pub struct Question<'a> {
    pub model: &'a str,
    pub tool: &'a str,
    pub has_approved_hold: bool,
    pub context: Vec<(&'static str, Term)>,
}

impl Question<'_> {
    pub fn into_cedar(self) -> Result<cedar_policy::Request, String> {
        static TYPES: LazyLock<[EntityTypeName; 3]> = LazyLock::new(|| {
            ["Agent", "Action", "Tool"].map(|name| name.parse().expect("a valid type name"))
        });
        let [agent, action, tool] = TYPES.clone();
        let entity = |kind, id| EntityUid::from_type_name_and_id(kind, EntityId::new(id));
        let fields = self.context.into_iter().map(|(name, term)| (name.into(), term.into_cedar()));
        let context = Context::from_pairs(fields).map_err(|cause| cause.to_string())?;
        cedar_policy::Request::new(
            entity(agent, self.model),
            entity(action, self.tool),
            entity(tool, self.tool),
            context,
            None,
        )
        .map_err(|cause| cause.to_string())
    }
}

/// Most rules read only names of tools and arguments, so the same question comes again and again.
/// Only a question's hash is kept, and none of its text.
#[derive(Debug, Default)]
pub struct Answers(RwLock<HashMap<blake3::Hash, Decision>>);

impl Answers {
    pub fn get_or_ask(
        &self,
        question: Question<'_>,
        ask: impl FnOnce(Question<'_>) -> Decision,
    ) -> Decision {
        let key = blake3::hash(&serde_json::to_vec(&question).expect("it has no map"));
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return known.clone();
        }
        let decision = ask(question);
        // An error may quote a value.
        if !decision.reasons.contains(&Reason::PolicyError) {
            let mut answers = self.0.write().unwrap_or_else(PoisonError::into_inner);
            if answers.len() >= MOST_ANSWERS {
                answers.clear();
            }
            answers.insert(key, decision.clone());
        }
        decision
    }
}
