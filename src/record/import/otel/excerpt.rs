//! The part of a trace that belongs to one conversation.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::record::Attributes;
use super::span::Kind;
use super::tree::{Lineage, Node, Tree};
use crate::policy::transcript::OfferedTool;
use crate::record::import::turn::{Part, Turn};
use crate::support::input::json;
use crate::support::numbered::Numbered;

/// What one trace has of one conversation.
#[derive(Default, Serialize, Deserialize)]
pub struct Excerpt {
    pub conversation: String,
    pub trace: String,
    /// That of its first span.
    pub arrival: u64,
    pub start: i64,
    pub missing_parent: bool,
    pub has_erased_spans: bool,
    /// Its trace begins with a tool's span, so whatever led to that call is in another.
    pub begins_with_tool: bool,
    /// With its version.
    pub model: Option<(String, Option<String>)>,
    pub tools: Vec<OfferedTool>,
    #[serde(deserialize_with = "json::strict_object")]
    pub metadata: Attributes,
    pub turns: Vec<Turn>,
    pub activities: Vec<Activity>,
}

/// A span that has to do with the conversation.
#[derive(Serialize, Deserialize)]
pub struct Activity {
    /// One of the first four.
    pub kind: Kind,
    pub start: i64,
    pub end: i64,
    // By the numbers of their turns.
    pub input: Option<Vec<u32>>,
    pub output: Option<Vec<u32>>,
    /// It is below a tool's span, so its prompt is another agent's words.
    pub is_under_tool: bool,
    /// A tool's span is below it, so it may have asked the model many times.
    pub runs_tools: bool,
    /// Several instrumentations may each give one request or call a span. Those share this number.
    pub group: u32,
}

impl Excerpt {
    /// `members` are the conversation's spans, of which there is at least one.
    pub fn of(tree: &Tree<'_>, members: &[usize], turns: &Numbered<Turn>) -> Self {
        let nodes = || members.iter().map(|number| &tree.nodes[*number]);
        let model = nodes().find_map(|node| {
            Some((node.outline.model.clone()?, node.outline.model_version.clone()))
        });
        let mut names = HashSet::new();
        let tools = nodes().flat_map(|node| &node.tools).filter(|tool| names.insert(&tool.name));

        let mut activities = activities(tree, members, turns);
        // The excerpt takes only its own turns with it, so they get new numbers.
        let mut own_turns = Numbered::default();
        for Activity { input, output, .. } in &mut activities {
            for turn in input.iter_mut().chain(output).flatten() {
                *turn = own_turns.number(*turn);
            }
        }
        let first = &tree.nodes[members[0]];
        Self {
            trace: first.outline.trace.clone(),
            arrival: first.arrival,
            start: first.outline.start,
            missing_parent: tree.missing_parent,
            begins_with_tool: first.outline.kind == Kind::Tool && first.outline.parent.is_none(),
            model,
            tools: tools.cloned().collect(),
            metadata: tree.metadata(members),
            turns: own_turns.values().map(|turn| turns[*turn].clone()).collect(),
            activities,
            ..Self::default()
        }
    }

    pub fn has_anything(&self) -> bool {
        self.activities.iter().any(|activity| match activity.kind {
            Kind::Agent => activity.input.is_some() || activity.output.is_some(),
            kind => kind != Kind::Retrieval,
        })
    }
}

fn activities(tree: &Tree<'_>, members: &[usize], turns: &Numbered<Turn>) -> Vec<Activity> {
    let is_captured = |node: &Node| {
        let is_whole = |turn: &u32| !turns[*turn].parts.contains(&Part::Missing);
        node.input.as_ref().is_some_and(|input| input.iter().all(is_whole))
    };
    let groups_with = |has: &dyn Fn(&Node) -> bool| -> HashSet<usize> {
        let having = members.iter().filter(|number| has(&tree.nodes[**number]));
        having.map(|number| tree.lineages[*number].group).collect()
    };
    let captured = groups_with(&is_captured);
    let answered = groups_with(&|node| node.output.is_some());
    let tools = members.iter().filter(|number| tree.nodes[**number].outline.kind == Kind::Tool);
    let around_tools: HashSet<usize> = tools
        .filter_map(|number| Some(tree.lineages[tree.lineages[*number].enclosing?].group))
        .collect();

    let mut activities = Vec::new();
    for &number in members {
        let node @ Node { outline, input, output, .. } = &tree.nodes[number];
        let Lineage { is_under_tool, group, .. } = tree.lineages[number];
        // What one span of a request lacks, another may have.
        let input = match input {
            _ if outline.kind == Kind::Tool || is_captured(node) => input.clone(),
            _ if captured.contains(&group) && output.is_none() => continue,
            _ if captured.contains(&group) => Some(Vec::new()),
            None if answered.contains(&group) && output.is_none() => continue,
            _ => input.clone(),
        };
        // A log's time is that of the answer, and the model had read no more than at its span's start.
        let start =
            if outline.id.is_empty() { tree.nodes[group].outline.start } else { outline.start };
        activities.push(Activity {
            kind: outline.kind,
            start,
            end: outline.end,
            input,
            output: output.clone(),
            is_under_tool,
            runs_tools: around_tools.contains(&group),
            group: group as u32,
        });
    }
    activities
}
