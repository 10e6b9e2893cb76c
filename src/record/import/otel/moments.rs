//! The order in which a conversation's spans are taken.

use std::collections::HashMap;

use super::calls_seen::content_key;
use super::excerpt::{Activity, Excerpt};
use super::span::Kind;

/// In the order that they are taken in when their times are equal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    ToolEnds,
    /// With the length of its history, since the shorter is the earlier.
    Request(usize),
    ToolBegins,
    /// It took no time, or the clock is coarse.
    ToolEndsAtOnce,
    /// Of a span around many requests.
    AgentEnds,
}

/// The beginning or the end of a span.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    time: i64,
    pub phase: Phase,
    pub excerpt: usize,
    pub activity: &'a Activity,
    /// Tells its span from all the others.
    pub span: usize,
    /// It ran within a tool's call, so what it has as the operator's words are another agent's.
    pub is_delegated: bool,
}

pub fn in_order(excerpts: &[Excerpt]) -> Vec<Moment<'_>> {
    let mut activities = Vec::new();
    for (number, excerpt) in excerpts.iter().enumerate() {
        activities.extend(excerpt.activities.iter().map(|activity| (number, activity)));
    }
    activities.sort_by_key(|(_, activity)| activity.start);

    let mut first_proposed = HashMap::new();
    for (excerpt, activity) in activities.iter().filter(|(_, activity)| is_one_request(activity)) {
        for call in named_calls(&excerpts[*excerpt], &activity.output) {
            first_proposed.entry(call).or_insert(activity.start);
        }
    }

    let mut moments = Vec::new();
    let mut tools_run_until = i64::MIN;
    for (span, (excerpt, activity)) in activities.into_iter().enumerate() {
        let Activity { start, end, .. } = *activity;
        // A sub-agent's spans may be beside the tool's and not below it, or in another trace.
        let is_delegated = activity.is_under_tool || end < tools_run_until;
        let mut add = |time, phase| {
            moments.push(Moment { time, phase, excerpt, activity, span, is_delegated })
        };
        let request = Phase::Request(history_length(&excerpts[excerpt], &activity.input));
        match activity.kind {
            Kind::Tool => {
                tools_run_until = tools_run_until.max(end);
                // Whatever its host's clock says, a call ran after the request that proposed it.
                let call = named_calls(&excerpts[excerpt], &activity.input).next();
                let proposed = call.and_then(|call| first_proposed.get(&call));
                let start = proposed.map_or(start, |proposed| start.max(*proposed));
                add(start, Phase::ToolBegins);
                if start < end {
                    add(end, Phase::ToolEnds);
                } else {
                    // The sort is stable, so this stays right behind its beginning.
                    add(start, Phase::ToolEndsAtOnce);
                }
            }
            Kind::Retrieval => add(end, Phase::ToolEnds),
            // Its answer can have used nothing that came after its start.
            _ if is_one_request(activity) => add(start, request),
            _ => {
                add(start, request);
                add(end, Phase::AgentEnds);
            }
        }
    }
    moments.sort_by_key(|moment| match moment.phase {
        Phase::ToolEndsAtOnce => (moment.time, Phase::ToolBegins),
        phase => (moment.time, phase),
    });
    moments
}

pub fn is_one_request(activity: &Activity) -> bool {
    activity.kind == Kind::Model && !activity.runs_tools
}

fn history_length(excerpt: &Excerpt, turns: &Option<Vec<u32>>) -> usize {
    turns.iter().flatten().map(|turn| excerpt.turns[*turn as usize].messages()).sum()
}

/// The id and the content of each call that has an id.
fn named_calls<'a>(
    excerpt: &'a Excerpt,
    turns: &'a Option<Vec<u32>>,
) -> impl Iterator<Item = (&'a str, String)> {
    let calls = turns.iter().flatten().flat_map(|turn| excerpt.turns[*turn as usize].calls());
    calls.filter_map(|made| Some((made.id.as_deref()?, content_key(made))))
}
