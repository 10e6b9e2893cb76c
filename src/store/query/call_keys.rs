//! What lookup tables list a live call under, and finding calls by that.
//!
//! A table only narrows down where to look. It must list every call that an audit could take, and
//! the audit then checks each call for itself.

use std::ops::{Range, RangeInclusive};

use serde_json::Value;

use super::{Archive, Inputs, Part, StoredStep, TrialAssembler};
use crate::Result;
use crate::ledger::{Key, Posting, Seq, Table};
use crate::policy::tool::{Arguments, device_form};
use crate::store::{Body, Time, keys};
use crate::support::input::json;
use crate::support::observer;
use crate::support::word::words;

/// A call that names more than so many things is looked at by every audit of a name.
const MOST_NAMES_LISTED: usize = 256;

/// Where no tool file says which argument is the device or the change request, any of these may be.
pub fn argument_values(arguments: &Arguments) -> impl Iterator<Item = String> {
    fn items(value: &Value) -> &[Value] {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    arguments.values().flat_map(items).map(json::text_of)
}

/// What a table has for `events`: the keys of the segments' indexes, and those of live calls.
pub fn postings_of(inputs: &Inputs<'_>, events: Range<u64>) -> Result<Vec<Posting>> {
    let archive = inputs.archive;
    let mut found = Vec::new();
    let mut keys = Vec::new();
    // Whole blocks, since `events` may begin or end within a step.
    for block in archive.reader.blocks_over(events.clone())? {
        observer::check_cancelled()?;
        let mut assembler = TrialAssembler::default();
        for stored in archive.in_blocks(vec![block.start]) {
            let stored = stored?;
            keys::of_event(&stored.event, &mut keys);
            if let Body::Outcome { trial, step, .. } = stored.event.body {
                keys.push(keys::outcomes(trial, step));
            }
            found.extend(keys.drain(..).map(|key| (key, stored.seq())));

            let is_of_a_step = assembler.is_open() || matches!(stored.event.body, Body::Request(_));
            if is_of_a_step && let Some(Part::LiveStep(step)) = assembler.take(stored)? {
                add_keys_of_call(inputs, &step, &mut found)?;
            }
        }
    }
    found.retain(|(_, seq)| events.contains(&seq.0));
    Ok(Posting::of_events(found))
}

fn add_keys_of_call(
    inputs: &Inputs<'_>,
    step: &StoredStep,
    found: &mut Vec<(Key, Seq)>,
) -> Result<()> {
    let Some(live) = &step.live else { return Ok(()) };
    let request = &live.request;
    let call = step.call()?.ok();
    let details = inputs.details(request.tools, step, call.as_ref())?;

    let summary = details.summary;
    let lacks_roles = summary.devices.is_empty() || summary.change_requests.is_empty();
    let mut names = [summary.devices, summary.change_requests].concat();
    if let Some(call) = call.as_ref().filter(|_| lacks_roles) {
        names.extend(argument_values(&call.arguments).take(MOST_NAMES_LISTED + 1));
    }
    let is_erased = details.is_partial || (call.is_none() && lacks_roles);

    let mut keys = vec![
        keys::second_of_call(request.time),
        keys::tool_called(&step.tool),
        keys::caller(&request.caller),
    ];
    if is_erased || names.len() > MOST_NAMES_LISTED {
        keys.push(keys::UNLISTED_CALLS);
    } else {
        keys.extend(names.iter().map(|name| keys::named_by_call(&device_form(name))));
    }
    found.extend(keys.into_iter().map(|key| (key, live.request_event.seq())));
    Ok(())
}

words! {
    pub enum CallKind {
        Allow = "allow",
        /// In shadow mode too.
        Block = "block",
        /// It was held, or joined or used a hold.
        Hold = "hold",
    }
}

/// Which live calls are wanted. Each field that is set narrows the choice.
#[derive(Clone, Debug, Default)]
pub struct CallFilter {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub change_request: Option<String>,
    pub device: Option<String>,
    pub tool: Option<String>,
    pub trial: Option<String>,
    pub caller: Option<String>,
    pub decision: Option<CallKind>,
    /// Only calls whose decisions come after this event.
    pub after: Option<Seq>,
}

/// A call meets a condition only if it has a key in one of these ranges.
type Condition = Vec<RangeInclusive<Key>>;

impl CallFilter {
    fn conditions(&self, archive: &Archive<'_>) -> Result<Vec<Condition>> {
        let only = |key: Key| key..=key;
        let mut conditions = Vec::new();
        for name in [&self.change_request, &self.device].into_iter().flatten() {
            let named = keys::named_by_call(&device_form(name));
            conditions.push(vec![only(named), only(keys::UNLISTED_CALLS)]);
        }
        if self.since.is_some() || self.until.is_some() {
            let first = keys::second_of_call(self.since.unwrap_or(Time(i64::MIN)));
            let last = keys::second_of_call(self.until.unwrap_or(Time(i64::MAX)));
            conditions.push(vec![first..=last]);
        }
        if let Some(name) = &self.trial {
            let mut trials = Vec::new();
            for stored in archive.near(&[keys::scenario(name)]) {
                let stored = stored?;
                if let Body::LiveTrial { trial, .. } = &stored.event.body
                    && trial.subject.scenario_id == *name
                {
                    trials.push(only(keys::live_trial(stored.seq())));
                }
            }
            conditions.push(trials);
        }
        // Most stripes have these, so they are worth reading only if nothing else narrows the search.
        if conditions.is_empty() {
            conditions.extend(self.tool.iter().map(|tool| vec![only(keys::tool_called(tool))]));
            conditions.extend(self.caller.iter().map(|name| vec![only(keys::caller(name))]));
        }
        Ok(conditions)
    }

    /// The first event of each block that may have a wanted call of `runs` among the events of
    /// `tables`, in order. It is `None` if a table is damaged.
    pub(super) fn blocks(
        &self,
        archive: &Archive<'_>,
        runs: &[Seq],
        tables: &[Table],
    ) -> Result<Option<Vec<u64>>> {
        let mut conditions = self.conditions(archive)?;
        if conditions.is_empty() {
            conditions.push(runs.iter().map(|run| keys::run(*run)..=keys::run(*run)).collect());
        }
        let mut common: Option<Vec<u64>> = None;
        for condition in conditions {
            let mut blocks = Vec::new();
            for table in tables {
                for keys in &condition {
                    let Some(found) = archive.reader.blocks_in_table(table, keys)? else {
                        return Ok(None);
                    };
                    blocks.extend(found);
                }
            }
            blocks.sort_unstable();
            blocks.dedup();
            if let Some(earlier) = &common {
                blocks.retain(|block| earlier.binary_search(block).is_ok());
            }
            common = Some(blocks);
        }
        Ok(common)
    }
}
