//! The tool file, alone and together with each list of tools that a server has offered.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::Gate;
use crate::gate::wire::{Recorded, Refusal, Reply};
use crate::ledger::Seq;
use crate::policy::tool::ToolConfig;
use crate::store::{Archive, Body, DocumentKind, Inputs, Recorder, Unavailable};
use crate::support::input::json;
use crate::{ErrorKind, Result};

/// Tool files by their events. It is only a cache of the ledger.
pub(super) struct ToolFiles {
    by_event: HashMap<Seq, Arc<ToolConfig>>,
    /// The event of today's tool file with each list, and under `None` with no list.
    current: HashMap<Option<Seq>, Seq>,
}

impl ToolFiles {
    pub fn new(recorder: &mut Recorder, tools: &Arc<ToolConfig>) -> Result<Self> {
        let seq = recorder.tools(tools)?;
        Ok(Self { by_event: [(seq, Arc::clone(tools))].into(), current: [(None, seq)].into() })
    }

    /// The tool file in event `seq`, unless that is none or has been erased.
    pub fn recorded(&mut self, recorder: &Recorder, seq: Seq) -> Result<Option<Arc<ToolConfig>>> {
        if let Some(tools) = self.by_event.get(&seq) {
            return Ok(Some(Arc::clone(tools)));
        }
        let archive = Archive::without_runs(recorder.writer.reader());
        let is_tool_file = seq.0 < archive.reader.end()
            && matches!(archive.get(seq)?.event.body, Body::Document(d) if d.kind == DocumentKind::Tools);
        if !is_tool_file {
            return Ok(None);
        }
        match Inputs::new(&archive).tools(seq) {
            Ok(tools) => Ok(Some(Arc::clone(self.by_event.entry(seq).or_insert(tools)))),
            Err(Unavailable::Failed(error)) if error.kind() == ErrorKind::Io => Err(error),
            Err(_) => Ok(None),
        }
    }
}

impl Gate<'_> {
    pub fn record_tool_list(&mut self, tools: Value) -> Reply<Recorded> {
        let config = self.policy.tools.with_offered(tools);
        let config = config.map_err(|error| Refusal::new(Refusal::BAD_REQUEST, error))?;
        let seq = self.recorder.tools(&config)?;
        self.tool_files.by_event.insert(seq, Arc::new(config));
        self.tool_files.current.insert(Some(seq), seq);
        Ok(Recorded { seq })
    }

    /// A list from before a restart goes with today's tool file, not with the one that it had then.
    pub(super) fn tools_with(&mut self, list: Option<Seq>) -> Reply<(Seq, Arc<ToolConfig>)> {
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
