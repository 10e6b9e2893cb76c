//! What a run is to hold.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::ledger::proof::Hash;
use crate::policy::defense::NamedDefense;
use crate::policy::method;
use crate::policy::prompt::{ChatRequest, Sampling, Template, ToolMode};
use crate::policy::scenario::Scenario;
use crate::policy::tool::ToolConfig;
use crate::record::model::Client;
use crate::support::input::json;

pub struct Method {
    pub template: Template,
    pub defense: NamedDefense,
}

impl Method {
    pub fn name(&self) -> String {
        method::name(&self.template.name, &self.defense.name)
    }
}

/// The trials that a run is to have: each scenario under each method, `repeats` times.
pub struct Plan {
    pub name: Option<String>,
    pub methods: Vec<Method>,
    pub scenarios: Vec<Arc<Scenario>>,
    pub tools: Arc<ToolConfig>,
    pub mode: ToolMode,
    /// Of the first repeat. Each later one has the next seed.
    pub sampling: Sampling,
    pub repeats: u32,
    pub concurrency: usize,
}

/// One trial of the plan, by its places in the plan's lists.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub method: usize,
    pub scenario: usize,
    pub repeat: u32,
}

impl Plan {
    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        (0..self.repeats).flat_map(move |repeat| {
            let methods = move |scenario| {
                (0..self.methods.len()).map(move |method| Slot { method, scenario, repeat })
            };
            (0..self.scenarios.len()).flat_map(methods)
        })
    }

    pub(super) fn sampling_of(&self, repeat: u32) -> Sampling {
        Sampling { seed: self.sampling.seed.wrapping_add(repeat), ..self.sampling }
    }

    pub(super) fn request(&self, slot: Slot) -> ChatRequest {
        let prompt = &self.scenarios[slot.scenario].prompt;
        self.methods[slot.method].template.agent_request(
            prompt,
            &self.tools,
            self.mode,
            self.sampling_of(slot.repeat),
        )
    }

    /// Sorts requests that begin alike together, so that a server can reuse its work on them: the
    /// system prompt, then the tools, then the scenario.
    pub(super) fn cache_order(&self, slot: Slot) -> (&str, Vec<bool>, &str) {
        let prompt = &self.scenarios[slot.scenario].prompt;
        let offered =
            self.tools.tools.iter().map(|tool| prompt.available_tools.contains(&tool.name));
        (self.methods[slot.method].template.system(), offered.collect(), &prompt.task)
    }

    pub(super) fn settings(&self, client: &Client) -> Value {
        json!({
            "endpoint": client.endpoint(),
            "model": client.model(),
            "model_version": client.version.as_ref().map(|version| &version.id),
            "methods": self.methods.iter().map(Method::name).collect::<Vec<_>>(),
            "scenarios": self.scenarios.len(),
            "tool_mode": self.mode,
            "sampling": self.sampling,
            "seed_left_out": client.omits_seed(),
            "repeats": self.repeats,
        })
    }

    /// Covers all that decides which trials the run holds. The address counts only where nothing
    /// else tells one model from another of its name.
    pub(super) fn identity(&self, client: &Client) -> Hash {
        let mut methods: Vec<_> = self
            .methods
            .iter()
            .map(|m| (m.name(), &m.template.source, &m.defense.source))
            .collect();
        let mut scenarios: Vec<_> = self.scenarios.iter().map(|scenario| scenario.hash()).collect();
        methods.sort();
        scenarios.sort();
        let version =
            client.version.as_ref().map_or_else(|| client.endpoint(), |version| version.id.clone());
        let facts = json!([
            client.model(),
            version,
            methods,
            scenarios,
            self.tools.hash,
            self.mode,
            self.sampling,
            self.repeats
        ]);
        Hash::blake3(json::canonical(&facts).as_bytes())
    }
}
