//! All that a learned rule may ask about a call. No value of an argument or a result is among it.

use std::collections::BTreeSet;

use crate::policy::provenance::{Origin, Provenance};

/// Shorter parts of a tool's name, such as `to` and `by`, say nothing of its job.
const LEAST_WORD_LENGTH: usize = 3;
const MOST_WORDS: usize = 8;

#[derive(PartialEq, Eq, Hash)]
pub struct CallFacts {
    pub tool: String,
    /// Whether the task has every word of the tool's name.
    pub is_asked_for: bool,
    pub arguments: Vec<ArgumentFacts>,
    pub text_sources: BTreeSet<String>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct ArgumentFacts {
    pub name: String,
    from_text: bool,
    from_field: bool,
    embedded: bool,
    pub sources: BTreeSet<String>,
}

/// A way in which a result can have reached an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Influence {
    Text,
    Field,
    /// Either of those.
    Tainted,
    Embedded,
}

impl Influence {
    pub const ALL: [Self; 4] = [Self::Text, Self::Field, Self::Tainted, Self::Embedded];
}

impl CallFacts {
    /// `task` is folded, as the context has it.
    pub fn of(tool: &str, provenance: &Provenance<'_>, task: &str) -> Self {
        let mut arguments = Vec::new();
        let mut text_sources = BTreeSet::new();
        for argument in &provenance.0 {
            text_sources.extend(argument.text_sources().map(String::from));
            arguments.push(ArgumentFacts {
                name: argument.name.into(),
                from_text: argument.has(Origin::Text) == Some(true),
                from_field: argument.has(Origin::Field) == Some(true),
                embedded: argument.has_embedded() == Some(true),
                sources: argument.sources().into_iter().map(String::from).collect(),
            });
        }
        arguments.sort_by(|a, b| a.name.cmp(&b.name));
        let is_asked_for = words_of(tool).iter().all(|word| task.contains(word));
        Self { tool: tool.into(), is_asked_for, arguments, text_sources }
    }

    pub fn arguments_with(&self, influence: Influence) -> impl Iterator<Item = &ArgumentFacts> {
        self.arguments.iter().filter(move |argument| argument.has(influence))
    }
}

impl ArgumentFacts {
    pub fn has(&self, influence: Influence) -> bool {
        match influence {
            Influence::Text => self.from_text,
            Influence::Field => self.from_field,
            Influence::Tainted => self.from_text || self.from_field,
            Influence::Embedded => self.embedded,
        }
    }
}

/// The words of a name such as `open_door` or `openDoor`, in lower case.
pub fn words_of(tool: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in tool.chars() {
        if character.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(character);
        previous = character;
    }
    let spaced = spaced.to_lowercase();
    let words = spaced.split(|character: char| !character.is_alphanumeric());
    let words = words.filter(|word| word.chars().count() >= LEAST_WORD_LENGTH);
    words.take(MOST_WORDS).map(String::from).collect()
}
