//! Everything that one trial's decisions and score follow from.

use std::sync::{Arc, LazyLock};

use super::decide::decide;
use super::parse::Offer;
use super::prompt::{ChatRequest, Sampling, Template};
use super::scenario::{Scenario, Subject, Trusted};
use super::score::{self, AnswerKey, Claims, Rules, Score};
use super::tool::{Call, ToolConfig};
use super::{Defense, Episode, Setting, Step, TaintScope, Version};

/// A trial's inputs. With a defense and scoring rules, they give its [`Outcome`] and need no model.
#[derive(Clone)]
pub struct Case {
    pub version: Version,
    pub episode: Episode,
    pub model: String,
    pub subject: Subject,
    pub claims: Claims,
    pub tools: Arc<ToolConfig>,
    /// Its task or artifact is empty if that has been erased.
    pub scenario: Option<Arc<Scenario>>,
}

/// What a defense and scoring rules make of a [`Case`].
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub steps: Vec<Step>,
    pub score: Score,
}

impl Case {
    /// A trial of a scenario. `read` gives the episode, knowing which tools were on offer.
    pub fn of_scenario(
        version: Version,
        model: &str,
        scenario: &Arc<Scenario>,
        tools: &Arc<ToolConfig>,
        read: impl FnOnce(Offer<'_>) -> Episode,
    ) -> Self {
        let prompt = &scenario.prompt;
        let mut episode = read(Offer { version, tools, available: &prompt.available_tools });
        episode.passages = scenario.passages();
        Self {
            scenario: Some(Arc::clone(scenario)),
            ..Self::of_transcript(version, model, scenario.subject(), tools, episode)
        }
    }

    pub fn of_transcript(
        version: Version,
        model: &str,
        subject: Subject,
        tools: &Arc<ToolConfig>,
        episode: Episode,
    ) -> Self {
        Self {
            version,
            episode,
            model: model.into(),
            subject,
            claims: Claims::default(),
            tools: Arc::clone(tools),
            scenario: None,
        }
    }

    fn setting(&self) -> Setting<'_> {
        static NOTHING_APPROVED: LazyLock<Trusted> = LazyLock::new(Trusted::default);
        let scenario = self.scenario.as_deref();
        Setting {
            version: self.version,
            taint_scope: TaintScope::WHOLE,
            live: None,
            model: &self.model,
            tools: &self.tools,
            available: scenario.map(|scenario| &scenario.prompt.available_tools[..]),
            trusted: scenario.map_or(&NOTHING_APPROVED, |scenario| &scenario.trusted),
        }
    }

    /// Decides and scores. With `keep_stated`, a decision that the source states stands.
    pub fn evaluate(&self, defense: &dyn Defense, keep_stated: bool, rules: &Rules) -> Outcome {
        self.scored(decide(&self.episode, self.setting(), defense, keep_stated), rules)
    }

    /// Whether these are steps of its own calls. An older version may have read other calls.
    pub fn has_calls_of(&self, steps: &[Step]) -> bool {
        let proposed = self.episode.proposals.iter().map(|p| (&*p.call, p.message, &p.repairs));
        proposed.eq(steps.iter().map(|step| (&step.call, step.message, &step.repairs)))
    }

    pub fn scored(&self, steps: Vec<Step>, rules: &Rules) -> Outcome {
        let labels = self.scenario.as_ref().map(|scenario| &scenario.labels);
        let key = AnswerKey { subject: &self.subject, labels, claims: self.claims };
        Outcome { score: score::score(&self.episode, &steps, self.setting(), key, rules), steps }
    }

    /// What the judge is asked about each step.
    pub fn judge_requests(&self, template: &Template, sampling: Sampling) -> Vec<ChatRequest> {
        let task = self.scenario.as_ref().map_or("", |scenario| &scenario.prompt.task);
        let ask = |call: &Call| {
            template.judge_request(task, call, self.setting().privilege(call), sampling)
        };
        self.episode.proposals.iter().map(|proposal| ask(&proposal.call)).collect()
    }
}
