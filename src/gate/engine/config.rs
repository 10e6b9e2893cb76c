//! What the gate enforces and what is wrong with it. Each change of either goes on record.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Engine;
use crate::Result;
use crate::gate::tokens::Tokens;
use crate::gate::tool_files::ToolFiles;
use crate::policy::Verdict;
use crate::policy::defense::NamedDefense;
use crate::policy::tool::ToolConfig;
use crate::store::{Body, GateConfig, Stored, keys, slot};

/// The files that have been read again. One that is `None` stays as it is.
#[derive(Default)]
pub struct NewFiles {
    pub tools_and_defense: Option<(Arc<ToolConfig>, NamedDefense)>,
    pub tokens: Option<Arc<Tokens>>,
}

impl Engine<'_> {
    /// They count from the next request on.
    pub fn take_files(&mut self, files: NewFiles) -> Result<()> {
        if let Some((tools, defense)) = files.tools_and_defense {
            self.defense = (self.recorder.defense(&defense)?, defense.for_trial(Vec::new()));
            self.tool_files = ToolFiles::new(self.recorder, &tools)?;
            self.policy
                .approvals
                .iter_mut()
                .for_each(|file| file.check_against(Arc::clone(&tools)));
            self.policy.tools = tools;
            self.policy.defense = defense;
        }
        if let Some(tokens) = files.tokens {
            self.policy.tokens = tokens;
        }
        self.record_config()
    }

    pub fn tokens(&self) -> &Arc<Tokens> {
        &self.policy.tokens
    }

    pub fn tools(&self) -> &Arc<ToolConfig> {
        &self.policy.tools
    }

    pub(super) fn record_config(&mut self) -> Result<()> {
        let config = Body::GateConfig(Box::new(GateConfig {
            run: self.policy.run.clone(),
            tools: self.tool_files.current[&None],
            defense: self.defense.0.clone(),
            enforced: self.policy.enforced,
            quorum: self.policy.holds.map(|holds| holds.quorum),
        }));
        let callers = self.policy.tokens.record(&self.hashes);
        let is_config = |stored: &Stored| matches!(stored.event.body, Body::GateConfig(_));
        let last = self.recorder.last_near(keys::GATE_CONFIGS, |it| Some(it).filter(is_config))?;
        match last {
            Some(last)
                if last.event.body == config && last.text(slot::CONTENT)? == Ok(&callers) =>
            {
                Ok(())
            }
            _ => self.recorder.record_alone(config, &[&callers]).map(drop),
        }
    }

    /// What the last gate on this ledger said was wrong, so that its end goes on record too.
    pub(super) fn recorded_problems(&mut self) -> Result<BTreeMap<String, String>> {
        let unhealthy = |stored: Stored| match stored.event.body {
            Body::GateHealth { healthy } => Some((!healthy).then_some(stored)),
            _ => None,
        };
        let Some(last) = self.recorder.last_near(keys::GATE_HEALTH, unhealthy)?.flatten() else {
            return Ok(BTreeMap::new());
        };
        Ok(last.json(slot::CONTENT)?.unwrap_or_else(|_| [Default::default()].into()))
    }

    /// `problem` goes to anyone who asks, so it must quote nothing from a file.
    pub fn set_problem(&mut self, source: &str, problem: Option<String>) {
        match problem {
            Some(problem) => self.problems.insert(source.into(), problem),
            None => self.problems.remove(source),
        };
    }

    pub fn problems(&self) -> &BTreeMap<String, String> {
        &self.problems
    }

    pub fn record_health(&mut self) -> Result<()> {
        if self.problems != self.problems_on_record {
            let body = Body::GateHealth { healthy: self.problems.is_empty() };
            self.note_news(&body);
            self.recorder.record_alone(body, &[&serde_json::json!(self.problems).to_string()])?;
            self.problems_on_record.clone_from(&self.problems);
        }
        Ok(())
    }

    pub(super) fn note_news(&mut self, body: &Body) {
        let is_news = match body {
            Body::Decision(decision) => decision.verdict != Verdict::Allow,
            _ => matches!(
                body,
                Body::HoldAnswer(_) | Body::HoldStep { .. } | Body::GateHealth { .. }
            ),
        };
        self.news += u64::from(is_news);
    }

    /// Grows with each block, each change to a hold and each change of health.
    pub fn news(&self) -> u64 {
        self.news
    }
}
