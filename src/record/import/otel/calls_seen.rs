//! Telling whether a call in a span is one that another span has shown already.
//!
//! Ids do not settle it. Many tools' spans have none, some servers use one for every call, and some
//! instrumentations give a call another id in the history than in the answer that made it.

use std::collections::HashMap;

use super::likeness::{agrees, complete, is_alike, is_unreadable, is_within, says_more};
use super::tree::UNIQUE_ID_BYTES;
use crate::policy::tool::Arguments;
use crate::policy::transcript::MadeCall;
use crate::record::import::calls;
use crate::support::input::json;

/// How far back a call is looked for that has neither the same id nor the same arguments.
const RECENT_CALLS: usize = 256;

/// How many calls with the same id or content are compared at each end.
const ALIKE_CALLS: usize = 32;

/// A request or a call as its spans share it: the number of its excerpt, and its group there.
pub type Group = (usize, u32);

/// Where a call stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Sighting {
    History,
    Answer(Group),
    ToolSpan(Group),
}

struct Seen {
    made: MadeCall,
    /// Its arguments with all that other spans add to them, if they add any.
    fullest: Option<Arguments>,
    /// The request whose answer had it.
    answer: Option<Group>,
    has_run: bool,
    is_in_history: bool,
    /// The last list of messages that had it. Within one list, two calls are never the same.
    listed_in: usize,
}

#[derive(Default)]
pub struct CallsSeen {
    calls: Vec<Seen>,
    by_id: HashMap<String, Alike>,
    /// By their tool and their arguments.
    by_content: HashMap<String, Alike>,
    by_tool_span: HashMap<Group, Alike>,
    list: usize,
}

/// The numbers of some calls, in order.
#[derive(Default)]
struct Alike {
    calls: Vec<usize>,
    /// How many at the beginning are known to be in the list with this number.
    listed: (usize, usize),
}

/// The same for two calls exactly if their tools and arguments are.
pub fn content_key(made: &MadeCall) -> String {
    format!("{}\n{}", made.call.tool, json::canonical(&made.call.arguments.clone().into()))
}

impl CallsSeen {
    /// The calls from here on are of another span's messages.
    pub fn begin_list(&mut self) {
        self.list += 1;
    }

    /// The call's number, and whether it is new. `key` is its [`content_key`].
    pub fn see(&mut self, made: &MadeCall, key: &str, sighting: Sighting) -> (usize, bool) {
        let found = match sighting {
            Sighting::ToolSpan(group) => self.of_tool_span(made, key, group),
            _ => self.of_message(made, key, sighting),
        };
        let number = found.unwrap_or(self.calls.len());
        if found.is_none() {
            let made = made.clone();
            self.calls.push(Seen {
                made,
                fullest: None,
                answer: None,
                has_run: false,
                is_in_history: false,
                listed_in: 0,
            });
        }
        let seen = &mut self.calls[number];
        let is_better = says_more(made, &seen.made);
        let other = match is_better {
            true => {
                let better = MadeCall { id: seen.made.id.clone(), ..made.clone() };
                &std::mem::replace(&mut seen.made, better)
            }
            false => made,
        };
        if other.call != seen.made.call && !is_unreadable(other) {
            let fullest = seen.fullest.get_or_insert_with(|| other.call.arguments.clone());
            let mut own = seen.made.call.arguments.clone();
            complete(&mut own, fullest);
            complete(&mut own, &other.call.arguments);
            *fullest = own;
            seen.made.half_surrogate |= other.half_surrogate;
        }
        if found.is_none() || is_better {
            self.by_content.entry(key.into()).or_default().calls.push(number);
        }
        if seen.made.id.is_none() || found.is_none() {
            seen.made.id.clone_from(&made.id);
            if let Some(id) = &made.id {
                self.by_id.entry(id.clone()).or_default().calls.push(number);
            }
        }
        match sighting {
            Sighting::History => seen.is_in_history = true,
            Sighting::Answer(group) => seen.answer = Some(group),
            Sighting::ToolSpan(group) => {
                seen.has_run = true;
                self.by_tool_span.entry(group).or_default().calls.push(number);
            }
        }
        if !matches!(sighting, Sighting::ToolSpan(_)) {
            seen.listed_in = self.list;
        }
        (number, found.is_none())
    }

    /// The latest call with this id.
    pub fn with_id(&self, id: &str) -> Option<usize> {
        self.by_id.get(id)?.calls.last().copied()
    }

    /// The latest calls that requests other than this one have proposed.
    pub fn proposed_apart_from(&self, request: Group) -> impl Iterator<Item = (usize, &MadeCall)> {
        let is_others =
            move |number: &usize| self.calls[*number].answer.is_some_and(|group| group != request);
        recent(&self.calls).filter(is_others).map(|number| (number, &self.calls[number].made))
    }

    pub fn into_calls(self) -> impl Iterator<Item = MadeCall> {
        self.calls.into_iter().map(|Seen { made, fullest, .. }| {
            let fuller = fullest.and_then(|arguments| calls::call(&made.call.tool, arguments).ok());
            MadeCall { call: fuller.map_or(made.call, |fuller| fuller.call), ..made }
        })
    }

    fn of_message(&mut self, made: &MadeCall, key: &str, sighting: Sighting) -> Option<usize> {
        let Self { calls, by_id, by_content, list, .. } = self;
        // A model can make the same call again, so in an answer equal content is not enough.
        let is_same = |seen: &Seen| match sighting {
            Sighting::Answer(group) => seen.answer == Some(group),
            _ => true,
        };
        let fits = |seen: &Seen| {
            // Some instrumentations lose the arguments in a history, or in one span of a request.
            let lacks_arguments = made.call.arguments.is_empty()
                || (seen.made.call.arguments.is_empty()
                    && (sighting != Sighting::History || has_unique_id(made)));
            if lacks_arguments && is_same(seen) && !seen.is_only_run() {
                made.call.tool == seen.made.call.tool
            } else {
                is_within(made, &seen.made) && (seen.is_only_run() || is_within(&seen.made, made))
            }
        };
        if let Some(alike) = made.id.as_ref().and_then(|id| by_id.get_mut(id))
            && let Some(number) = alike.first_unlisted(calls, *list, fits)
        {
            return Some(number);
        }
        let equal =
            by_content.get_mut(key).and_then(|alike| alike.first_unlisted(calls, *list, is_same));
        equal.or_else(|| {
            // The history may be the first to say exactly what a tool's span has shown.
            let is_candidate = |seen: &Seen| match sighting {
                Sighting::History => seen.is_only_run() || made.uncaptured || seen.made.uncaptured,
                _ => is_same(seen),
            };
            recent(calls).find(|number| {
                let seen = &calls[*number];
                seen.listed_in != *list && is_candidate(seen) && fits(seen)
            })
        })
    }

    fn of_tool_span(&self, made: &MadeCall, key: &str, group: Group) -> Option<usize> {
        let latest = |alike: Option<&Alike>, is_wanted: &dyn Fn(&Seen) -> bool| {
            let numbers = alike.map_or(&[][..], |alike| &alike.calls);
            let numbers = &numbers[numbers.len().saturating_sub(RECENT_CALLS)..];
            numbers.iter().copied().find(|number| is_wanted(&self.calls[*number]))
        };
        // A call that only a history has was made before the spans that we have.
        let awaits_run = |seen: &Seen| !seen.has_run && seen.answer.is_some();
        let overlaps = |seen: &Seen| is_within(&seen.made, made) || is_within(made, &seen.made);
        let same_id = made.id.as_ref().and_then(|id| self.by_id.get(id));
        // A span within one of the same tool is a second report of that call, or a call of its own.
        latest(self.by_tool_span.get(&group), &|seen| agrees(made, &seen.made))
            .or_else(|| latest(same_id, &|seen| awaits_run(seen) && overlaps(seen)))
            .or_else(|| latest(same_id, &|seen| awaits_run(seen) && agrees(made, &seen.made)))
            .or_else(|| {
                latest(same_id, &|seen| match seen.has_run {
                    true => has_unique_id(made) && is_alike(made, &seen.made),
                    false => is_within(&seen.made, made),
                })
            })
            .or_else(|| latest(self.by_content.get(key), &awaits_run))
            .or_else(|| {
                recent(&self.calls)
                    .find(|n| awaits_run(&self.calls[*n]) && overlaps(&self.calls[*n]))
            })
    }
}

impl Seen {
    fn is_only_run(&self) -> bool {
        self.has_run && self.answer.is_none() && !self.is_in_history
    }
}

impl Alike {
    /// The first that is wanted, and that is not yet in the list with this number.
    fn first_unlisted(
        &mut self,
        all: &[Seen],
        list: usize,
        is_wanted: impl Fn(&Seen) -> bool,
    ) -> Option<usize> {
        let known = if self.listed.0 == list { self.listed.1 } else { 0 };
        let listed =
            self.calls[known..].iter().take_while(|number| all[**number].listed_in == list).count();
        self.listed = (list, known + listed);
        // A whole history has the first of them next, and a shortened one has one of the last.
        let rest = &self.calls[known + listed..];
        let (first, later) = rest.split_at(rest.len().min(ALIKE_CALLS));
        let mut rest =
            first.iter().chain(&later[later.len().saturating_sub(ALIKE_CALLS)..]).copied();
        rest.find(|number| all[*number].listed_in != list && is_wanted(&all[*number]))
    }
}

fn has_unique_id(made: &MadeCall) -> bool {
    made.id.as_ref().is_some_and(|id| id.len() >= UNIQUE_ID_BYTES)
}

fn recent(calls: &[Seen]) -> std::ops::Range<usize> {
    calls.len().saturating_sub(RECENT_CALLS)..calls.len()
}
