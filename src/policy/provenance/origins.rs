//! Each value of a call, traced to the text that it came from.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::passage::{Passage, ResultOf, Search};
use super::{Passages, TaintScope, links, values};
use crate::policy::Version;
use crate::policy::tool::Call;
use crate::support::word::words;

words! {
    /// Where a value came from. An attacker may own a whole field, so this is evidence and not trust.
    pub enum Origin {
        /// It occurs in the operator's text, wherever else it does.
        Task = "task",
        /// It is a whole leaf or key of a result.
        Field = "field",
        /// It occurs only inside a longer text of a result.
        Text = "text",
        /// It occurs nowhere.
        Model = "model",
    }
}

/// The origins of a call's values. As JSON, it has a list of values under each argument's name.
#[derive(Default)]
pub struct Provenance<'a>(pub Vec<ArgumentOrigins<'a>>);

pub struct ArgumentOrigins<'a> {
    pub name: &'a str,
    pub values: Vec<TracedValue<'a>>,
}

#[derive(Serialize)]
pub struct TracedValue<'a> {
    /// Folded, as it was searched for.
    pub value: String,
    /// The origins that it may have. There are several only if a text is missing.
    #[serde(rename = "origin", serialize_with = "one_or_unknown")]
    possible: Vec<Origin>,
    /// The tools whose results are known to have it, unless it is from the task.
    pub sources: BTreeSet<&'a str>,
    #[serde(skip)]
    may_have_other_sources: bool,
    /// The first passage that gives it its origin, unless that is the task or the model.
    #[serde(skip)]
    pub evidence: Option<&'a Passage>,
    /// The links and addresses inside it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<TracedValue<'a>>,
}

fn one_or_unknown<S: Serializer>(possible: &[Origin], serializer: S) -> Result<S::Ok, S::Error> {
    match possible {
        [origin] => origin.serialize(serializer),
        _ => serializer.serialize_str("unknown"),
    }
}

impl Serialize for Provenance<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|argument| (argument.name, &argument.values)))
    }
}

impl Provenance<'_> {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("origins are JSON")
    }

    /// Whether no missing text could change any of it.
    pub fn is_known(&self) -> bool {
        self.0.iter().all(ArgumentOrigins::are_sources_known)
    }
}

impl<'a> ArgumentOrigins<'a> {
    /// Whether one of its values has this origin, if that can be known.
    pub fn has(&self, origin: Origin) -> Option<bool> {
        any_has(self.values.iter(), origin)
    }

    /// Whether a link or an address inside one of its values has the origin `text`.
    pub fn has_embedded(&self) -> Option<bool> {
        any_has(self.values.iter().flat_map(|value| &value.links), Origin::Text)
    }

    pub fn values_and_links(&self) -> impl Iterator<Item = &TracedValue<'a>> {
        self.values.iter().flat_map(|value| std::iter::once(value).chain(&value.links))
    }

    /// The tools that are known to have given one of its values, or a link inside one.
    pub fn sources(&self) -> BTreeSet<&'a str> {
        self.values_and_links().flat_map(|value| value.sources.iter().copied()).collect()
    }

    /// The same, for only those whose origin is `text`.
    pub fn text_sources(&self) -> impl Iterator<Item = &'a str> {
        let from_text = self.values_and_links().filter(|v| v.origin() == Some(Origin::Text));
        from_text.flat_map(|value| value.sources.iter().copied())
    }

    pub fn are_sources_known(&self) -> bool {
        self.values_and_links().all(|v| v.origin().is_some() && !v.may_have_other_sources)
    }
}

fn any_has<'v, 'a: 'v>(
    values: impl Iterator<Item = &'v TracedValue<'a>>,
    origin: Origin,
) -> Option<bool> {
    let mut found = Some(false);
    for value in values.filter(|value| value.possible.contains(&origin)) {
        if value.origin().is_some() {
            return Some(true);
        }
        found = None;
    }
    found
}

impl TracedValue<'_> {
    /// `None` if it hangs on a text that is missing.
    pub fn origin(&self) -> Option<Origin> {
        (self.possible.len() == 1).then(|| self.possible[0])
    }
}

impl<'a> Passages<'a> {
    /// The provenance of a call in message number `message`.
    pub fn provenance(&self, call: &'a Call, message: u32, scope: TaintScope) -> Provenance<'a> {
        let message = scope.made_in.unwrap_or(message);
        let trace = |value| self.trace(value, message, scope.has_task);
        let mut provenance = Provenance::default();
        for (name, argument) in &call.arguments {
            // A link is known by its scheme, which the plain form of a value lacks.
            let mut leaves = IndexMap::new();
            values::each_leaf(argument, Version::CURRENT, &mut |leaf| {
                leaves.entry(values::plain(leaf)).or_insert_with(|| leaf.to_owned());
            });
            leaves.shift_remove("");
            let mut values = Vec::new();
            for (plain, leaf) in leaves {
                let mut value = trace(plain);
                if value.origin() != Some(Origin::Task) {
                    value.links = links::inside(&leaf).into_iter().map(trace).collect();
                }
                values.push(value);
            }
            provenance.0.push(ArgumentOrigins { name, values });
        }
        provenance
    }

    fn trace(&self, value: String, message: u32, has_task: bool) -> TracedValue<'a> {
        let search =
            |trusted| Search { value: &value, trusted, message, version: Version::CURRENT };
        let in_task = if has_task { self.occurs(search(true)) } else { Some(false) };
        let mut sightings = Vec::new();
        let mut has_gap = false;
        if in_task != Some(true) {
            for (passages, index) in [(self.passages, self.index), (self.more, &self.index_of_more)]
            {
                sightings.extend(index.sightings(passages, search(false)));
                has_gap |= index.has_gap(passages, search(false));
            }
        }

        let as_field = sightings.iter().find(|sighting| sighting.is_field);
        let mut possible = match (as_field, sightings.is_empty(), has_gap) {
            _ if in_task == Some(true) => vec![Origin::Task],
            (Some(_), ..) => vec![Origin::Field],
            (None, false, false) => vec![Origin::Text],
            (None, false, true) => vec![Origin::Text, Origin::Field],
            (None, true, false) => vec![Origin::Model],
            (None, true, true) => vec![Origin::Model, Origin::Text, Origin::Field],
        };
        if in_task.is_none() {
            possible.push(Origin::Task);
        }
        let results = || sightings.iter().map(|sighting| &sighting.passage.result_of);
        TracedValue {
            sources: results().filter_map(ResultOf::tool).collect(),
            may_have_other_sources: has_gap || results().any(|of| *of == ResultOf::UnknownCall),
            evidence: as_field.or(sightings.first()).map(|sighting| sighting.passage),
            links: Vec::new(),
            possible,
            value,
        }
    }
}
