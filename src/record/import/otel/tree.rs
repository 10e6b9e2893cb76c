//! What the spans of one trace are to each other, and which conversation each is of.

use std::collections::HashMap;

use super::record::Attributes;
use super::span::{Kind, Outline};
use crate::ledger::proof::Hash;
use crate::policy::transcript::OfferedTool;
use crate::record::import::turn::Turn;
use crate::support::input::json;
use crate::support::numbered::Numbered;

/// Providers' ids of calls are longer than this, and unique. Mocks' and some servers' are neither.
pub const UNIQUE_ID_BYTES: usize = 16;

/// A span, with its turns by their numbers.
pub struct Node {
    pub outline: Outline,
    /// Tells the order of spans that began at the same time.
    pub arrival: u64,
    pub input: Option<Vec<u32>>,
    pub output: Option<Vec<u32>>,
    pub tools: Vec<OfferedTool>,
    pub metadata: Attributes,
}

/// What follows for a span from those above it.
#[derive(Clone, Copy)]
pub struct Lineage {
    /// The outermost span that names a conversation, and the same for a session.
    named_by: [Option<usize>; 2],
    pub is_under_tool: bool,
    /// The nearest span above it that has to do with the conversation.
    pub enclosing: Option<usize>,
    pub group: usize,
}

/// A trace's spans in the order of time, with their places among each other.
pub struct Tree<'a> {
    pub nodes: &'a [Node],
    parents: Vec<Option<usize>>,
    pub lineages: Vec<Lineage>,
    pub missing_parent: bool,
}

impl<'a> Tree<'a> {
    pub fn of(nodes: &'a [Node]) -> Self {
        let mut by_id = HashMap::new();
        for (number, node) in nodes.iter().enumerate() {
            by_id.entry(node.outline.id.as_str()).or_insert(number);
        }
        let parent_of = |node: &Node| by_id.get(node.outline.parent.as_deref()?).copied();
        let mut parents: Vec<Option<usize>> = nodes.iter().map(parent_of).collect();
        let lacks_parent = |(node, parent): (&Node, &Option<usize>)| {
            node.outline.parent.is_some() && parent.is_none()
        };
        let missing_parent = nodes.iter().zip(&parents).any(lacks_parent);

        let mut lineages: Vec<Option<Lineage>> = vec![None; nodes.len()];
        let mut is_visited = vec![false; nodes.len()];
        for first in 0..nodes.len() {
            let mut path = Vec::new();
            let mut next = Some(first);
            while let Some(number) =
                next.filter(|number| !std::mem::replace(&mut is_visited[*number], true))
            {
                path.push(number);
                next = parents[number];
            }
            for number in path.into_iter().rev() {
                // Ids that lead in a circle are cut where they close it.
                parents[number] = parents[number].filter(|parent| lineages[*parent].is_some());
                let same_id = by_id[nodes[number].outline.id.as_str()];
                let group = if nodes[number].outline.id.is_empty() { number } else { same_id };
                lineages[number] =
                    Some(lineage(nodes, (number, group), parents[number], &lineages));
            }
        }
        let lineages = lineages.into_iter().flatten().collect();
        Self { nodes, parents, lineages, missing_parent }
    }

    /// The name of each span's conversation.
    pub fn names(&self, turns: &Numbered<Turn>) -> Vec<String> {
        let name_at = |level: usize, number: usize| {
            let outline = &self.nodes[self.lineages[number].named_by[level]?].outline;
            [&outline.conversation, &outline.session][level].as_ref()
        };
        let all = 0..self.nodes.len();
        for level in [0, 1] {
            // A span that is under no name belongs to the conversation that began last before it.
            if let Some(mut current) = all.clone().find_map(|number| name_at(level, number)) {
                let name = |number| {
                    current = name_at(level, number).unwrap_or(current);
                    current.clone()
                };
                return all.map(name).collect();
            }
        }
        let trace = self.nodes.first().map(|node| node.outline.trace.clone()).unwrap_or_default();
        vec![self.name_by_first_call(turns).unwrap_or(trace); self.nodes.len()]
    }

    /// With no span around an agent's loop, each request is a trace of its own. All the requests of
    /// one conversation have its first call, in their output or in their history.
    fn name_by_first_call(&self, turns: &Numbered<Turn>) -> Option<String> {
        let is_root = |node: &&Node| node.outline.parent.is_none();
        self.nodes.iter().find(is_root).filter(|root| root.outline.kind == Kind::Model)?;
        let mut all =
            self.nodes.iter().flat_map(|node| node.input.iter().chain(&node.output).flatten());
        let first = all.find_map(|turn| turns[*turn].calls().next())?;
        let id = first.id.as_ref().filter(|id| id.len() >= UNIQUE_ID_BYTES)?;
        let call = json::canonical(&first.call.arguments.clone().into());
        Some(format!("otel-{:.16}", Hash::blake3(format!("{id} {call}").as_bytes()).to_string()))
    }

    /// That of the first span about a model or a tool, and of those above it. The outermost counts.
    pub fn metadata(&self, members: &[usize]) -> Attributes {
        let first = members.iter().find(|number| self.nodes[**number].outline.kind != Kind::Agent);
        let line = std::iter::successors(Some(*first.unwrap_or(&members[0])), |n| self.parents[*n]);
        let mut metadata = Attributes::new();
        for number in line {
            metadata.extend(self.nodes[number].metadata.clone());
        }
        metadata
    }
}

/// `own` is the span's number, and its group unless it is part of the span above it.
fn lineage(
    nodes: &[Node],
    own: (usize, usize),
    parent: Option<usize>,
    known: &[Option<Lineage>],
) -> Lineage {
    let (number, group) = own;
    let outline = &nodes[number].outline;
    let mut lineage = Lineage { named_by: [None; 2], is_under_tool: false, enclosing: None, group };
    if let Some((parent, above)) = parent.and_then(|parent| Some((parent, known[parent]?))) {
        let kind = nodes[parent].outline.kind;
        lineage.named_by = above.named_by;
        lineage.is_under_tool = above.is_under_tool || kind == Kind::Tool;
        lineage.enclosing = if kind == Kind::Other { above.enclosing } else { Some(parent) };
    }
    if let Some((around, above)) =
        lineage.enclosing.and_then(|around| Some((&nodes[around].outline, known[around]?)))
        && matches!(outline.kind, Kind::Model | Kind::Tool)
        && (around.kind, &around.tool) == (outline.kind, &outline.tool)
    {
        lineage.group = above.group;
    }
    // A sub-agent may give its own part a name, but it belongs to its caller's conversation.
    for (named_by, name) in
        lineage.named_by.iter_mut().zip([&outline.conversation, &outline.session])
    {
        if name.is_some() && !lineage.is_under_tool {
            named_by.get_or_insert(number);
        }
    }
    lineage
}
