//! The spans of one trace, taken in any order and divided among their conversations.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::excerpt::Excerpt;
use super::span::{Content, Kind, Outline, Repeats, Span};
use super::tree::{Node, Tree};
use crate::policy::tool::UNPRINTABLE;
use crate::policy::transcript::Speaker;
use crate::record::import::calls;
use crate::record::import::turn::{Part, ToolResult, Turn};
use crate::support::numbered::Numbered;

/// Spans that come in any order. Each model's span repeats the history, so a turn is held once.
#[derive(Default)]
pub struct Trace {
    turns: Numbered<Turn>,
    nodes: Vec<Node>,
    has_erased_spans: bool,
}

impl Trace {
    /// A span that `repeats` another must come after it, with none left out between them.
    pub fn add(&mut self, Span { outline, mut content }: Span, arrival: u64) {
        fill_gaps(&outline, &mut content);
        let mut input = self.numbered(content.input);
        let output = self.numbered(content.output);
        if let Some(Repeats { span, turns }) = content.repeats {
            let earlier = self.nodes.get(span as usize).and_then(|node| node.input.as_deref());
            let history = match earlier.and_then(|earlier| earlier.get(..turns as usize)) {
                Some(history) => history.to_vec(),
                None => vec![self.turns.number(Turn::missing()); turns as usize],
            };
            input = Some([history, input.unwrap_or_default()].concat());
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
            ..Excerpt::of(&tree, &members, &turns)
        };
        by_name.into_iter().map(excerpt).filter(Excerpt::has_anything).collect()
    }
}

/// Marks what a span would have said, had its content been captured, understood and not erased.
fn fill_gaps(outline: &Outline, Content { input, output, .. }: &mut Content) {
    let uncaptured =
        |tool: &str, id: &Option<String>| Part::Call(calls::without_arguments(tool, id.clone()));
    if output.is_none() && !outline.answer_calls.is_empty() {
        let calls = outline.answer_calls.iter().map(|(tool, id)| uncaptured(tool, id));
        *output = Some(vec![Turn::new(Speaker::Assistant, calls.collect())]);
    }
    match outline.kind {
        Kind::Tool => {
            let call = uncaptured(outline.tool.as_deref().unwrap_or(UNPRINTABLE), &outline.call_id);
            input.get_or_insert_with(|| vec![Turn::new(Speaker::Assistant, vec![call])]);
            let result = Part::Result(ToolResult::not_captured(None));
            output.get_or_insert_with(|| vec![Turn::new(Speaker::Tool, vec![result])]);
        }
        Kind::Retrieval if output.is_none() => *output = Some(vec![Turn::missing()]),
        Kind::Message if input.is_none() && output.is_none() => {
            *input = Some(vec![Turn::missing()])
        }
        _ => {}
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
