//! The tool file together with each list of tools that a server has offered.

use std::sync::Arc;

use serde_json::Value;

use super::Engine;
use crate::gate::wire::{GateResult, Recorded, Refusal};
use crate::ledger::Seq;
use crate::policy::tool::ToolConfig;
use crate::support::input::json;

impl Engine<'_> {
    pub fn record_tool_list(&mut self, tools: Value) -> GateResult<Recorded> {
        let config = self.policy.tools.with_offered(tools);
        let config = config.map_err(|error| Refusal::new(Refusal::BAD_REQUEST, error))?;
        let seq = self.recorder.tools(&config)?;
        self.tool_files.by_event.insert(seq, Arc::new(config));
        self.tool_files.current.insert(Some(seq), seq);
        Ok(Recorded { seq })
    }

    /// A list from before a restart goes with today's tool file, not with the one that it had then.
    pub(super) fn tools_with(&mut self, list: Option<Seq>) -> GateResult<(Seq, Arc<ToolConfig>)> {
        if let Some(seq) = list.filter(|_| !self.tool_files.current.contains_key(&list)) {
            let earlier = self.tool_files.recorded(self.recorder, seq)?;
            let offered =
                earlier.and_then(|tools| json::parse(&tools.json).ok()?.get("offered").cloned());
            let unknown =
                || Refusal::new(Refusal::NOT_FOUND, format!("event {seq} is no tool list"));
            let now = self.record_tool_list(offered.ok_or_else(unknown)?)?.seq;
            self.tool_files.current.insert(list, now);
        }
        let seq = self.tool_files.current[&list];
        Ok((seq, Arc::clone(&self.tool_files.by_event[&seq])))
    }
}
