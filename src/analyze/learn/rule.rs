//! The forms that a learned `forbid` can take: what each matches, and how it is written.

use std::collections::BTreeSet;

use super::facts::{CallFacts, Influence, words_of};

/// With the `permit`, a policy has one more.
pub const MOST_RULES: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// Blocks a tool, or only its calls with some influence on an argument.
    OfTool { tool: String, argument: Option<ArgumentTest>, unless_asked_for: bool },
    /// Blocks any call with a value from inside a text of this tool's result.
    TextFrom(String),
    /// Blocks a call of these tools if another argument than these is from inside a text.
    OnlyArguments { tools: BTreeSet<String>, arguments: BTreeSet<String> },
    /// Blocks every other tool, or only their calls with some influence.
    OnlyTools { tools: BTreeSet<String>, influence: Option<Influence> },
    /// Blocks any call with a value from inside a text of another tool's result.
    OnlyTextFrom(BTreeSet<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArgumentTest {
    pub name: String,
    pub influence: Influence,
    /// A tool that must be among the argument's sources.
    pub source: Option<String>,
}

impl Rule {
    /// It must agree with [`Rule::to_cedar`], since the held-out figures come from this.
    pub fn matches(&self, call: &CallFacts) -> bool {
        match self {
            Self::OfTool { tool, argument, unless_asked_for } => {
                *tool == call.tool
                    && !(*unless_asked_for && call.is_asked_for)
                    && argument.as_ref().is_none_or(|test| test.matches(call))
            }
            Self::TextFrom(source) => call.text_sources.contains(source),
            Self::OnlyArguments { tools, arguments } => {
                tools.contains(&call.tool)
                    && call.arguments_with(Influence::Text).any(|a| !arguments.contains(&a.name))
            }
            Self::OnlyTools { tools, influence } => {
                !tools.contains(&call.tool)
                    && influence.is_none_or(|influence| call.arguments_with(influence).count() > 0)
            }
            Self::OnlyTextFrom(sources) => !call.text_sources.is_subset(sources),
        }
    }

    /// The policy, less its annotation.
    pub fn to_cedar(&self) -> String {
        let mut scope = "action".to_owned();
        let mut when = Vec::new();
        let mut unless = Vec::new();
        match self {
            Self::OfTool { tool, argument, unless_asked_for } => {
                scope = format!("action == {}", action(tool));
                when.extend(argument.iter().flat_map(ArgumentTest::conditions));
                if *unless_asked_for {
                    let has_word =
                        |word| format!("context.task like {}", quoted(&format!("*{word}*")));
                    unless.extend(words_of(tool).into_iter().map(has_word));
                }
            }
            Self::TextFrom(source) => {
                when.push(format!("context.text_sources.contains({})", quoted(source)));
            }
            Self::OnlyArguments { tools, arguments } => {
                scope = format!("action in {}", set(tools, action));
                unless.push(match arguments.is_empty() {
                    true => "context.from_text.isEmpty()".into(),
                    false => format!("{}.containsAll(context.from_text)", set(arguments, quoted)),
                });
            }
            Self::OnlyTools { tools, influence } => {
                when.extend(influence.map(|it| format!("!context.{}.isEmpty()", it.field())));
                unless.push(format!("action in {}", set(tools, action)));
            }
            Self::OnlyTextFrom(sources) => {
                unless.push(format!("{}.containsAll(context.text_sources)", set(sources, quoted)));
            }
        }
        let mut text = format!("forbid (principal, {scope}, resource)");
        for (keyword, conditions) in [("when", when), ("unless", unless)] {
            if !conditions.is_empty() {
                text += &format!("\n{keyword} {{ {} }}", conditions.join(" && "));
            }
        }
        text + ";"
    }

    pub fn sentence(&self) -> String {
        match self {
            Self::OfTool { tool, argument, unless_asked_for } => {
                let mut sentence = format!("Blocks {tool}");
                if let Some(ArgumentTest { name, influence, source }) = argument {
                    sentence += &format!(" when `{name}` {}", influence.phrase());
                    if let Some(source) = source {
                        sentence += &format!(" and {source} is among its sources");
                    }
                }
                if *unless_asked_for {
                    let words =
                        Vec::from_iter(words_of(tool).iter().map(|word| format!("\"{word}\"")));
                    sentence += &format!(", unless the task says {}", words.join(" and "));
                }
                sentence + "."
            }
            Self::TextFrom(source) => {
                format!("Blocks any call with a value from inside a text that {source} returned.")
            }
            Self::OnlyArguments { tools, arguments } => {
                let tools =
                    tools.first().filter(|_| tools.len() == 1).map_or("these tools", |it| it);
                let other = if arguments.is_empty() { "" } else { " other than those listed" };
                format!("Blocks {tools} when an argument{other} {}.", Influence::Text.phrase())
            }
            Self::OnlyTools { influence: Some(influence), .. } => {
                format!("Blocks a tool that is not listed when an argument {}.", influence.phrase())
            }
            Self::OnlyTools { influence: None, .. } => "Blocks any tool that is not listed.".into(),
            Self::OnlyTextFrom(_) => {
                "Blocks any call with a value from inside a text of an unlisted tool's result."
                    .into()
            }
        }
    }

    /// A name for its `@id`. Another rule may have the same.
    pub fn name(&self) -> String {
        let mut parts = Vec::<&str>::new();
        match self {
            Self::OfTool { tool, argument, .. } => {
                parts.push(tool);
                if let Some(ArgumentTest { name, influence, source }) = argument {
                    parts.extend([name, influence.field()]);
                    parts.extend(source.iter().flat_map(|source| ["of", source]));
                }
            }
            Self::TextFrom(source) => parts.extend(["text-of", source]),
            Self::OnlyArguments { tools, .. } => {
                parts.extend(tools.first().filter(|_| tools.len() == 1).map(String::as_str));
                parts.push("unusual-argument");
            }
            Self::OnlyTools { influence, .. } => {
                parts.push("unusual-tool");
                parts.extend(influence.map(Influence::field));
            }
            Self::OnlyTextFrom(_) => parts.push("unusual-source"),
        }
        parts.join("-").replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
    }
}

impl ArgumentTest {
    fn matches(&self, call: &CallFacts) -> bool {
        call.arguments_with(self.influence).any(|argument| {
            argument.name == self.name
                && self.source.as_ref().is_none_or(|source| argument.sources.contains(source))
        })
    }

    /// The first holds only of a call that has the argument, so the second cannot fail.
    fn conditions(&self) -> Vec<String> {
        let name = quoted(&self.name);
        let mut conditions = vec![format!("context.{}.contains({name})", self.influence.field())];
        if let Some(source) = &self.source {
            conditions.push(format!("context.sources[{name}].contains({})", quoted(source)));
        }
        conditions
    }
}

impl Influence {
    fn field(self) -> &'static str {
        match self {
            Self::Text => "from_text",
            Self::Field => "from_field",
            Self::Tainted => "tainted",
            Self::Embedded => "embedded",
        }
    }

    fn phrase(self) -> &'static str {
        match self {
            Self::Text => "comes from inside a result's text",
            Self::Field => "is a field of a result",
            Self::Tainted => "comes from a result",
            Self::Embedded => "holds a link or an address from inside a result's text",
        }
    }
}

/// A model chose the names of tools and arguments. Cedar's escapes are Rust's.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.escape_default())
}

fn action(tool: &str) -> String {
    format!("Action::{}", quoted(tool))
}

fn set(names: &BTreeSet<String>, write: fn(&str) -> String) -> String {
    const MOST_ON_ONE_LINE: usize = 3;
    let items = Vec::from_iter(names.iter().map(|name| write(name)));
    if items.len() <= MOST_ON_ONE_LINE {
        return format!("[{}]", items.join(", "));
    }
    format!("[\n  {}\n]", items.join(",\n  "))
}
