//! What the spans of one trace are to each other, and which conversation each is of.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::record::Attributes;
use super::span::{Kind, Outline, Repeats, Span};
use crate::ledger::proof::Hash;
use crate::policy::transcript::{OfferedTool, Speaker};
use crate::record::import::calls;
use crate::record::import::turn::{Part, ToolResult, Turn};
use crate::support::input::json;
use crate::support::numbered::Numbered;

/// Providers' ids of calls are longer than this, and unique. Mocks' and some servers' are neither.
const UNIQUE_ID_BYTES: usize = 16;

/// Spans that come in any order. Each model's span repeats the history, so a turn is held once.
#[derive(Default)]
pub struct Trace {
    turns: Numbered<Turn>,
    nodes: Vec<Node>,
    has_erased_spans: bool,
}

struct Node {
    outline: Outline,
    /// Tells the order of spans that began at the same time.
    arrival: u64,
    input: Option<Vec<u32>>,
    output: Option<Vec<u32>>,
    tools: Vec<OfferedTool>,
    metadata: Attributes,
}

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
    /// It ran within a tool's call, so what it has as the user's words are another agent's.
    pub is_delegated: bool,
    /// Several instrumentations may each give one request or call a span. Those share this number.
    pub group: u32,
}

/// What follows for a span from those above it.
#[derive(Clone, Copy)]
struct Lineage {
    /// The outermost span that names a conversation, and the same for a session.
    named_by: [Option<usize>; 2],
    is_under_tool: bool,
    /// The nearest span above it that has to do with the conversation.
    enclosing: Option<usize>,
    group: usize,
}

impl Trace {
    /// A span that `repeats` another must come after it, with none left out between them.
    pub fn add(&mut self, Span { outline, content }: Span, arrival: u64) {
        let mut input = self.numbered(content.input);
        let mut output = self.numbered(content.output);
        if let Some(Repeats { span, turns }) = content.repeats {
            let earlier = self.nodes.get(span as usize).and_then(|node| node.input.as_deref());
            let history = match earlier.and_then(|earlier| earlier.get(..turns as usize)) {
                Some(history) => history.to_vec(),
                None => vec![self.turns.number(Turn::missing()); turns as usize],
            };
            input = Some([history, input.unwrap_or_default()].concat());
        }
        if outline.kind == Kind::Tool {
            let tool = outline.tool.as_deref().unwrap_or(crate::policy::tool::UNPRINTABLE);
            let call = Part::Call(calls::without_arguments(tool, outline.call_id.clone()));
            input = input
                .or_else(|| self.numbered(Some(vec![Turn::new(Speaker::Assistant, vec![call])])));
            let result = Part::Result(ToolResult::not_captured(None));
            output = output
                .or_else(|| self.numbered(Some(vec![Turn::new(Speaker::Tool, vec![result])])));
        }
        let (tools, metadata) = (content.tools, content.metadata);
        self.nodes.push(Node { outline, arrival, input, output, tools, metadata });
    }

    /// Takes the place of a span of which nothing can be read any more.
    pub fn add_erased(&mut self) {
        self.has_erased_spans = true;
        self.add(Span::default(), 0);
    }

    fn numbered(&mut self, turns: Option<Vec<Turn>>) -> Option<Vec<u32>> {
        turns.map(|turns| turns.into_iter().map(|turn| self.turns.number(turn)).collect())
    }

    /// One for each conversation that has a span about a model or a tool.
    pub fn into_excerpts(self) -> Vec<Excerpt> {
        let Self { turns, mut nodes, has_erased_spans } = self;
        nodes.retain(|node| !node.outline.trace.is_empty());
        nodes.sort_by_key(|node| (node.outline.start, node.arrival));
        let nodes = with_logs_joined(nodes);
        let tree = Tree::of(&nodes);
        let mut by_name = IndexMap::<String, Vec<usize>>::new();
        let names = tree.names(&turns);
        for (number, name) in names.into_iter().enumerate() {
            if nodes[number].outline.kind != Kind::Other {
                by_name.entry(name).or_default().push(number);
            }
        }
        let excerpt = |(conversation, members): (String, Vec<usize>)| Excerpt {
            conversation,
            has_erased_spans,
            ..tree.excerpt(&members, &turns)
        };
        by_name.into_iter().map(excerpt).filter(Excerpt::has_anything).collect()
    }
}

impl Excerpt {
    fn has_anything(&self) -> bool {
        self.activities.iter().any(|activity| match activity.kind {
            Kind::Agent => activity.input.is_some() || activity.output.is_some(),
            kind => kind != Kind::Retrieval,
        })
    }
}

/// Makes a model's span of each request that is in logs, below the span that they name.
fn with_logs_joined(nodes: Vec<Node>) -> Vec<Node> {
    let mut joined = Vec::<Node>::new();
    // For each span, the request that its messages so far belong to.
    let mut open = HashMap::<String, usize>::new();
    for mut node in nodes {
        if !node.outline.kind.is_log() {
            joined.push(node);
            continue;
        }
        let span = std::mem::take(&mut node.outline.id);
        if node.outline.kind == Kind::Message {
            let is_open =
                |request: &usize| joined[*request].output.is_none() || node.input.is_none();
            if let Some(request) = open.get(&span).copied().filter(is_open) {
                let request = &mut joined[request];
                for (all, more) in
                    [(&mut request.input, node.input), (&mut request.output, node.output)]
                {
                    if let Some(more) = more {
                        all.get_or_insert_default().extend(more);
                    }
                }
                continue;
            }
            open.insert(span.clone(), joined.len());
        }
        node.outline.kind = Kind::Model;
        node.outline.parent = Some(span).filter(|span| !span.is_empty());
        joined.push(node);
    }
    joined
}

/// A trace's spans in the order of time, with their places among each other.
struct Tree<'a> {
    nodes: &'a [Node],
    parents: Vec<Option<usize>>,
    lineages: Vec<Lineage>,
    missing_parent: bool,
}

impl<'a> Tree<'a> {
    fn of(nodes: &'a [Node]) -> Self {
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
    fn names(&self, turns: &Numbered<Turn>) -> Vec<String> {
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

    /// `members` are the conversation's spans, of which there is at least one.
    fn excerpt(&self, members: &[usize], turns: &Numbered<Turn>) -> Excerpt {
        let first = &self.nodes[members[0]];
        let mut excerpt = Excerpt {
            trace: first.outline.trace.clone(),
            arrival: first.arrival,
            start: first.outline.start,
            missing_parent: self.missing_parent,
            metadata: self.metadata(members),
            ..Excerpt::default()
        };
        let is_captured = |node: &Node| {
            let is_whole = |turn: &u32| !turns[*turn].parts.contains(&Part::Missing);
            node.input.as_ref().is_some_and(|input| input.iter().all(is_whole))
        };
        let groups = members.iter().filter(|number| is_captured(&self.nodes[**number]));
        let captured: HashSet<usize> = groups.map(|number| self.lineages[*number].group).collect();
        let with_logs = members.iter().filter(|number| self.nodes[**number].output.is_some());
        let answered: HashSet<usize> =
            with_logs.map(|number| self.lineages[*number].group).collect();

        let mut own_turns = Numbered::default();
        let mut tools_run_until = i64::MIN;
        for &number in members {
            let Node { outline, input, output, tools, .. } = &self.nodes[number];
            let Lineage { is_under_tool, group, .. } = self.lineages[number];
            // Some instrumentations put a sub-agent's spans beside the tool's, and not below it.
            let is_delegated = is_under_tool || outline.end < tools_run_until;
            if outline.kind == Kind::Tool {
                tools_run_until = tools_run_until.max(outline.end);
            }
            if excerpt.model.is_none() {
                excerpt.model =
                    outline.model.clone().map(|model| (model, outline.model_version.clone()));
            }
            for tool in tools {
                if !excerpt.tools.iter().any(|known| known.name == tool.name) {
                    excerpt.tools.push(tool.clone());
                }
            }
            let mut renumbered =
                |listed: &Vec<u32>| listed.iter().map(|turn| own_turns.number(*turn)).collect();
            // What one span of a request lacks, another may have.
            let input = match input {
                _ if outline.kind == Kind::Tool || is_captured(&self.nodes[number]) => {
                    input.as_ref().map(&mut renumbered)
                }
                _ if captured.contains(&group) && output.is_none() => continue,
                _ if captured.contains(&group) => Some(Vec::new()),
                None if answered.contains(&group) && output.is_none() => continue,
                _ => input.as_ref().map(&mut renumbered),
            };
            // A log's time is that of the answer, and the model had read no more than at its span's start.
            let start =
                if outline.id.is_empty() { self.nodes[group].outline.start } else { outline.start };
            excerpt.activities.push(Activity {
                kind: outline.kind,
                start,
                end: outline.end,
                input,
                output: output.as_ref().map(renumbered),
                is_delegated,
                group: group as u32,
            });
        }
        excerpt.turns = own_turns.values().map(|turn| turns[*turn].clone()).collect();
        excerpt
    }

    /// That of the first span about a model or a tool, and of those above it. The outermost counts.
    fn metadata(&self, members: &[usize]) -> Attributes {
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
