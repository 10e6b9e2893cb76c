//! Telling whether a call in a span is one that another span has shown already.
//!
//! Ids do not settle it. Many tools' spans have none, some servers use one for every call, and some
//! instrumentations give a call another id in the history than in the answer that made it.

use std::collections::HashMap;

use crate::policy::tool::Arguments;
use crate::policy::transcript::MadeCall;
use crate::record::import::calls::UNPARSED;
use crate::support::input::json;

/// How far back a call is looked for that has neither the same id nor the same arguments.
const RECENT_CALLS: usize = 64;

/// A request or a call as its spans share it: the number of its excerpt, and its group there.
pub type Group = (usize, u32);

/// Where a call stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Sighting {
    History,
    Answer(Group),
    ToolSpan(Group),
}

pub struct Seen {
    pub made: MadeCall,
    /// The request whose answer had it.
    answer: Option<Group>,
    has_run: bool,
    is_in_history: bool,
    /// The last list of messages that had it. Within one list, two calls are never the same.
    listed_in: usize,
}

#[derive(Default)]
pub struct CallsSeen {
    pub calls: Vec<Seen>,
    by_id: HashMap<String, Alike>,
    /// By their tool and their arguments.
    by_content: HashMap<String, Alike>,
    by_tool_span: HashMap<Group, usize>,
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
                answer: None,
                has_run: false,
                is_in_history: false,
                listed_in: 0,
            });
        }
        let seen = &mut self.calls[number];
        let is_better = says_more(made, &seen.made);
        if is_better {
            seen.made = MadeCall { id: seen.made.id.take(), ..made.clone() };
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
                self.by_tool_span.insert(group, number);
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

    fn of_message(&mut self, made: &MadeCall, key: &str, sighting: Sighting) -> Option<usize> {
        let Self { calls, by_id, by_content, list, .. } = self;
        let fits = |seen: &Seen| may_be_same(made, &seen.made);
        if let Some(alike) = made.id.as_ref().and_then(|id| by_id.get_mut(id))
            && let Some(number) = alike.first_unlisted(calls, *list, fits)
        {
            return Some(number);
        }
        // A model can make the same call again, so in an answer equal content is not enough.
        let is_same = |seen: &Seen| match sighting {
            Sighting::Answer(group) => seen.answer == Some(group),
            _ => true,
        };
        let equal =
            by_content.get_mut(key).and_then(|alike| alike.first_unlisted(calls, *list, is_same));
        equal.or_else(|| {
            // The history may be the first to say exactly what a tool's span has shown.
            let is_only_run =
                |seen: &Seen| seen.has_run && seen.answer.is_none() && !seen.is_in_history;
            let is_candidate = |seen: &Seen| {
                if sighting == Sighting::History {
                    is_only_run(seen) || made.uncaptured || seen.made.uncaptured
                } else {
                    is_same(seen)
                }
            };
            recent(calls).find(|number| {
                let seen = &calls[*number];
                seen.listed_in != *list && is_candidate(seen) && fits(seen)
            })
        })
    }

    fn of_tool_span(&self, made: &MadeCall, key: &str, group: Group) -> Option<usize> {
        if let Some(number) = self.by_tool_span.get(&group) {
            return Some(*number);
        }
        let latest = |alike: Option<&Alike>, is_wanted: &dyn Fn(&Seen) -> bool| {
            let numbers = alike.map_or(&[][..], |alike| &alike.calls);
            let numbers = &numbers[numbers.len().saturating_sub(RECENT_CALLS)..];
            numbers.iter().copied().find(|number| is_wanted(&self.calls[*number]))
        };
        // A call that only a history has was made before the spans that we have.
        let awaits_run = |seen: &Seen| !seen.has_run && seen.answer.is_some();
        let same_id = made.id.as_ref().and_then(|id| self.by_id.get(id));
        latest(same_id, &|seen| awaits_run(seen) && may_be_same(made, &seen.made))
            .or_else(|| {
                latest(same_id, &|seen| awaits_run(seen) && seen.made.call.tool == made.call.tool)
            })
            .or_else(|| latest(same_id, &|seen| may_be_same(made, &seen.made)))
            .or_else(|| latest(self.by_content.get(key), &awaits_run))
            .or_else(|| {
                recent(&self.calls).find(|n| {
                    awaits_run(&self.calls[*n]) && may_be_same(made, &self.calls[*n].made)
                })
            })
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
        let mut rest = self.calls[known + listed..].iter().copied();
        rest.find(|number| all[*number].listed_in != list && is_wanted(&all[*number]))
    }
}

fn recent(calls: &[Seen]) -> std::ops::Range<usize> {
    calls.len().saturating_sub(RECENT_CALLS)..calls.len()
}

fn is_unreadable(made: &MadeCall) -> bool {
    made.uncaptured || made.call.arguments.contains_key(UNPARSED)
}

/// A framework may add defaults to a call, or turn `"5"` into `5`, before the tool's span sees it.
fn may_be_same(one: &MadeCall, other: &MadeCall) -> bool {
    let is_within = |few: &Arguments, many: &Arguments| {
        let is_equal =
            |a, b| json::canonical(a).trim_matches('"') == json::canonical(b).trim_matches('"');
        few.iter().all(|(name, value)| many.get(name).is_some_and(|other| is_equal(value, other)))
    };
    let [first, second] = [one, other].map(|made| &made.call.arguments);
    one.call.tool == other.call.tool
        && (first == second
            || is_unreadable(one)
            || is_unreadable(other)
            || is_within(first, second)
            || is_within(second, first))
}

fn says_more(new: &MadeCall, known: &MadeCall) -> bool {
    let worth =
        |made: &MadeCall| (!made.uncaptured, !is_unreadable(made), !made.call.arguments.is_empty());
    worth(new) > worth(known)
}
