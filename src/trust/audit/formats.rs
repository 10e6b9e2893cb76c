//! An audit as a table and as CSV.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::{Audit, AuditedCall};
use crate::Result;
use crate::analyze::report::{Cell, Table};
use crate::policy::tool::Call;
use crate::support::escape;

/// Every row of a table is as wide as its widest cells, so one long text would swell them all.
const MOST_CHARACTERS_IN_A_CELL: usize = 100;

fn cut(text: String) -> String {
    match text.char_indices().nth(MOST_CHARACTERS_IN_A_CELL) {
        Some((at, _)) => format!("{}...", &text[..at]),
        None => text,
    }
}

impl Audit {
    pub fn to_table(&self) -> Table {
        let columns = ["Seq", "Time", "Trial", "Caller", "Decision", "Outcome", "Change", "Call"];
        let row = |call: &AuditedCall| {
            let two = |main: String, below: String| Cell {
                main: cut(main),
                below: cut(below),
                rate: None,
            };
            let decision = if call.enforced {
                call.decision.to_string()
            } else {
                format!("{} (shadow)", call.decision)
            };
            vec![
                two(call.seq.to_string(), if call.signed { "" } else { "UNSIGNED" }.into()),
                (&call.time).into(),
                two(call.trial.clone(), call.model.clone()),
                two(
                    call.caller.clone(),
                    call.on_behalf_of.as_ref().map(|who| format!("for {who}")).unwrap_or_default(),
                ),
                two(
                    format!("{decision} by {}", call.defense),
                    joined(
                        call.reasons.iter().map(ToString::to_string).chain(call.policies.clone()),
                    ),
                ),
                call.ending().into(),
                two(
                    joined(&call.change_requests),
                    if call.nearest.is_empty() { call.approvers() } else { call.differences() },
                ),
                two(call.tool.clone(), call.arguments_text()),
            ]
        };
        Table::new("", &columns, self.calls.iter().map(row))
    }

    pub fn to_csv(&self) -> Result<String> {
        type Column = (&'static str, fn(&AuditedCall) -> String);
        let columns: [Column; 25] = [
            ("seq", |c| c.seq.to_string()),
            ("time", |c| c.time.clone()),
            ("run", |c| c.run.clone()),
            ("trial", |c| c.trial.clone()),
            ("step", |c| c.step.to_string()),
            ("caller", |c| c.caller.clone()),
            ("on_behalf_of", |c| joined(&c.on_behalf_of)),
            ("model", |c| c.model.clone()),
            ("tool", |c| c.tool.clone()),
            ("arguments", AuditedCall::arguments_text),
            ("device", |c| joined(&c.devices)),
            ("change_request", |c| joined(&c.change_requests)),
            ("approved_by", AuditedCall::approvers),
            ("defense", |c| c.defense.clone()),
            ("defense_hash", |c| joined(c.defense_hash)),
            ("decision", |c| c.decision.to_string()),
            ("reasons", |c| joined(&c.reasons)),
            ("policies", |c| joined(&c.policies)),
            ("enforced", |c| c.enforced.to_string()),
            ("suggested", |c| joined(c.suggested.as_ref().map(Call::to_json))),
            ("outcome", AuditedCall::ending),
            ("outcome_time", |c| joined(&c.outcome_time)),
            ("detail", |c| joined(&c.detail)),
            ("continues", |c| joined(c.continues)),
            ("signed", |c| c.signed.to_string()),
        ];
        let rows = self.calls.iter().map(|call| columns.map(|(_, value)| value(call)));
        escape::csv([columns.map(|(name, _)| name.to_owned())].into_iter().chain(rows))
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl AuditedCall {
    fn ending(&self) -> String {
        let unreported = if self.lacks_outcome() { "NO OUTCOME" } else { "did not run" };
        self.outcome.map_or(unreported.into(), |status| status.to_string())
    }

    fn approvers(&self) -> String {
        let names = self.approved_by.iter().filter(|name| !name.is_empty());
        joined(names.collect::<BTreeSet<_>>())
    }

    fn differences(&self) -> String {
        let reasons = self.nearest.iter().flat_map(|miss| &miss.differs).map(ToString::to_string);
        let arguments = self.nearest.iter().flat_map(|miss| miss.arguments.clone());
        format!("nearest: {}", joined(reasons.chain(arguments).collect::<IndexSet<_>>()))
    }

    fn arguments_text(&self) -> String {
        match &self.arguments {
            Some(arguments) => serde_json::json!(arguments).to_string(),
            None if self.is_too_deep => "[unreadable]".into(),
            None => "[erased]".into(),
        }
    }
}
