//! The tool files that the gate has in memory.

use std::collections::HashMap;
use std::sync::Arc;

use crate::ledger::Seq;
use crate::policy::tool::ToolConfig;
use crate::store::{Archive, Body, DocumentKind, Inputs, OwnRecorder, Unavailable};
use crate::{ErrorKind, Result};

/// Tool files by their events. It is only a cache of the ledger.
pub(super) struct ToolFiles {
    pub by_event: HashMap<Seq, Arc<ToolConfig>>,
    /// The event of today's tool file with each list, and under `None` with no list.
    pub current: HashMap<Option<Seq>, Seq>,
}

impl ToolFiles {
    pub fn new(recorder: &mut OwnRecorder, tools: &Arc<ToolConfig>) -> Result<Self> {
        let seq = recorder.tools(tools)?;
        Ok(Self { by_event: [(seq, Arc::clone(tools))].into(), current: [(None, seq)].into() })
    }

    /// The tool file in event `seq`, unless that is none or has been erased.
    pub fn recorded(
        &mut self,
        recorder: &OwnRecorder,
        seq: Seq,
    ) -> Result<Option<Arc<ToolConfig>>> {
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
