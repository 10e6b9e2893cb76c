use std::sync::Arc;

use serde_json::{Value, json};

use super::{TrialRow, optional, text};
use crate::Result;
use crate::analyze::export::batches::Get::{self, Flag, Id, Integer, Text};
use crate::analyze::export::batches::Row;
use crate::policy::transcript::{Gap, Message};
use crate::store::Archive;
use crate::support::word::Word;

pub struct MessageRow {
    trial: Arc<TrialRow>,
    number: usize,
    message: Message,
    /// Its calls as a JSON list, if it has any.
    calls: Option<String>,
    /// For a result, the tool and the id of the call that it answers.
    tool: Option<String>,
    call_id: Option<String>,
}

impl MessageRow {
    pub fn all_of(archive: &Archive<'_>, trial: &Arc<TrialRow>) -> Result<Vec<Self>> {
        let mut rows = Vec::new();
        let mut earlier_calls = Vec::new();
        for mut message in archive.conversation(&trial.stored)?.messages {
            let mut calls = Vec::new();
            for made in std::mem::take(&mut message.calls) {
                let arguments = (!made.uncaptured).then_some(&made.call.arguments);
                calls.push(json!({
                    "step": earlier_calls.len(),
                    "call_id": made.id,
                    "tool": made.call.tool,
                    "arguments": arguments,
                }));
                earlier_calls.push(made);
            }
            let answered = message.answers.and_then(|step| earlier_calls.get(step as usize));
            rows.push(Self {
                trial: Arc::clone(trial),
                number: rows.len(),
                calls: (!calls.is_empty()).then(|| Value::from(calls).to_string()),
                tool: answered.map(|made| made.call.tool.clone()),
                call_id: answered.and_then(|made| made.id.clone()),
                message,
            });
        }
        Ok(rows)
    }

    fn has_text(&self) -> bool {
        matches!(self.message.gap, None | Some(Gap::Hashed))
    }
}

impl Row for MessageRow {
    const TABLE: &'static str = "messages";

    fn columns() -> Vec<(&'static str, Get<Self>)> {
        vec![
            ("origin", Text(|r| text(&r.trial.origin.name))),
            ("run", Text(|r| optional(&r.trial.origin.run))),
            ("trial", Id(|r| Some(r.trial.stored.id()))),
            ("message", Integer(|r| Some(r.number as u64))),
            ("scenario_id", Text(|r| text(&r.trial.stored.trial.subject.scenario_id))),
            ("role", Text(|r| text(r.message.role.word()))),
            ("trusted", Flag(|r| Some(r.message.is_trusted()))),
            ("text", Text(|r| text(&r.message.text).filter(|_| r.has_text()))),
            ("error", Text(|r| optional(&r.message.error))),
            ("gap", Text(|r| text(r.message.gap?.word()))),
            ("calls", Text(|r| optional(&r.calls))),
            ("step", Integer(|r| r.message.answers.map(Into::into))),
            ("tool", Text(|r| optional(&r.tool))),
            ("call_id", Text(|r| optional(&r.call_id))),
            ("ledger", Text(|r| text(&r.trial.origin.ledger))),
        ]
    }
}
