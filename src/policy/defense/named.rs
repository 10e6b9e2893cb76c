//! A defense together with what the ledger records of it.

use std::sync::Arc;

use super::gate::{AllowAll, PolicyGate, StaticAllowlist};
use super::judge::Judge;
use crate::policy::cedar::Policies;
use crate::policy::prompt::Template;
use crate::policy::tool::ToolConfig;
use crate::policy::{Decision, Defense, Reason, Request, Verdict};
use crate::support::word::{Word, words};
use crate::{Error, Result};

words! {
    pub enum DefenseKind {
        None = "none",
        StaticAllowlist = "static-allowlist",
        PolicyGate = "policy-gate",
        Judge = "two-pass-judge",
        Cedar = "cedar",
        /// Whatever the source of an imported trial decided.
        Recorded = "recorded",
        /// Code from outside this crate, which only that program can run again.
        Custom = "custom",
    }
}

/// A defense, with the kind, the name and the source text from which `verify` can make it again.
#[derive(Clone)]
pub struct NamedDefense {
    pub kind: DefenseKind,
    pub name: String,
    /// The Cedar text, the judge's prompt, or the record of a function.
    pub source: Option<String>,
    engine: Engine,
}

#[derive(Clone)]
enum Engine {
    Pure(Arc<dyn Defense>),
    Judge(Template),
}

struct Unasked;

impl Defense for Unasked {
    fn decide(&self, _: &Request<'_>) -> Decision {
        Decision::new(Verdict::Unknown, [Reason::Custom])
    }
}

impl NamedDefense {
    const BUILT_IN: [DefenseKind; 4] = [
        DefenseKind::None,
        DefenseKind::StaticAllowlist,
        DefenseKind::PolicyGate,
        DefenseKind::Judge,
    ];

    pub fn built_in(name: &str) -> Result<Self> {
        let kind = DefenseKind::parse(name).ok().filter(|kind| Self::BUILT_IN.contains(kind));
        kind.and_then(Self::of_kind).ok_or_else(|| {
            let known = Self::BUILT_IN.map(DefenseKind::word).join(", ");
            Error::input(format!("unknown defense `{name}`"))
                .with_hint(format!("use one of {known}, or a .cedar file"))
        })
    }

    /// The defense of a kind that needs nothing more to define it.
    pub fn of_kind(kind: DefenseKind) -> Option<Self> {
        let engine: Arc<dyn Defense> = match kind {
            DefenseKind::None | DefenseKind::Recorded => Arc::new(AllowAll),
            DefenseKind::StaticAllowlist => Arc::new(StaticAllowlist),
            DefenseKind::PolicyGate => Arc::new(PolicyGate),
            DefenseKind::Judge => return Some(Self::judge(Template::built_in_judge())),
            DefenseKind::Cedar | DefenseKind::Custom => return None,
        };
        Some(Self { kind, name: kind.to_string(), source: None, engine: Engine::Pure(engine) })
    }

    pub fn judge(template: Template) -> Self {
        let name = template.name.clone();
        let source = Some(template.source.clone());
        Self { kind: DefenseKind::Judge, name, source, engine: Engine::Judge(template) }
    }

    pub fn cedar(name: &str, text: &str, tools: Option<&ToolConfig>) -> Result<Self> {
        let engine = Engine::Pure(Arc::new(Policies::parse(text, tools)?));
        Ok(Self { kind: DefenseKind::Cedar, name: name.into(), source: Some(text.into()), engine })
    }

    pub fn custom(name: &str, defense: Arc<dyn Defense>) -> Self {
        Self {
            kind: DefenseKind::Custom,
            name: name.into(),
            source: None,
            engine: Engine::Pure(defense),
        }
    }

    /// Only the name and the record of a function, which a replay asks by other means.
    pub fn of_function(name: &str, record: String) -> Self {
        let engine = Engine::Pure(Arc::new(Unasked));
        Self { kind: DefenseKind::Custom, name: name.into(), source: Some(record), engine }
    }

    /// What a Cedar file names that these tools lack. A `forbid` of a misspelled tool allows.
    pub fn misfit(&self, tools: &ToolConfig) -> Option<String> {
        let text = self
            .source
            .as_deref()
            .filter(|_| self.kind == DefenseKind::Cedar && !tools.tools.is_empty())?;
        let mistake = Policies::parse(text, Some(tools)).err()?;
        Some(format!("{} does not fit the tool file: {mistake}", self.name))
    }

    pub fn judge_template(&self) -> Option<&Template> {
        match &self.engine {
            Engine::Judge(template) => Some(template),
            Engine::Pure(_) => None,
        }
    }

    /// The defense for one trial. Only the judge reads `verdicts`: its reply for each step.
    pub fn for_trial(&self, verdicts: Vec<Option<String>>) -> Arc<dyn Defense> {
        match &self.engine {
            Engine::Pure(defense) => Arc::clone(defense),
            Engine::Judge(_) => Arc::new(Judge(verdicts)),
        }
    }
}
