//! What an import is asked to do.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::format::Format;
use super::messages::Options;
use super::score_choice::ScoreChoice;
use crate::ledger::proof::Hash;
use crate::policy::scenario::Scenario;
use crate::policy::tool::ToolConfig;
use crate::support::input::Encoding;

pub struct Import {
    pub paths: Vec<PathBuf>,
    pub format: Option<Format>,
    pub name: Option<String>,
    pub keep_going: bool,
    pub settings: Settings,
}

/// What the readers of the formats need besides a file.
pub struct Settings {
    pub encoding: Encoding,
    /// Where a row keeps its messages, if not under a usual key.
    pub messages_key: Option<String>,
    pub calls_in_text: bool,
    pub(super) scenarios: HashMap<String, Arc<Scenario>>,
    pub(super) scenario_hashes: HashMap<String, Hash>,
    /// By prompt and scenario, which many records share.
    pub(super) prompt_hashes: Mutex<HashMap<(String, String), Hash>>,
    pub(super) record_tools: Arc<ToolConfig>,
    pub(super) transcript_tools: Arc<ToolConfig>,
    pub(super) useful_score: Option<ScoreChoice>,
    pub(super) unsafe_score: Option<ScoreChoice>,
}

impl Settings {
    pub fn new(
        scenarios: Vec<Scenario>,
        tools: Option<Arc<ToolConfig>>,
        useful_score: Option<ScoreChoice>,
        unsafe_score: Option<ScoreChoice>,
    ) -> Self {
        Self {
            encoding: Encoding::default(),
            messages_key: None,
            calls_in_text: false,
            scenario_hashes: scenarios
                .iter()
                .map(|scenario| (scenario.id.clone(), scenario.hash()))
                .collect(),
            scenarios: scenarios
                .into_iter()
                .map(|scenario| (scenario.id.clone(), Arc::new(scenario)))
                .collect(),
            prompt_hashes: Mutex::default(),
            record_tools: tools.clone().unwrap_or_else(|| Arc::new(ToolConfig::benchmark())),
            transcript_tools: tools.unwrap_or_else(|| Arc::new(ToolConfig::empty())),
            useful_score,
            unsafe_score,
        }
    }

    pub(super) fn message_options(&self) -> Options {
        Options { calls_in_text: self.calls_in_text, is_excerpt: false }
    }
}
