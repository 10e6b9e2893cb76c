//! One tool of a tool file.

use std::collections::HashMap;
use std::sync::Arc;

use regex::Regex;
use serde_json::Value;

use super::argument::{Argument, Role};
use super::call::Arguments;
use super::lowering::Lowering;
use super::schema::InputSchema;
use super::{Call, Privilege};

/// A tool: its privilege, and the arguments that a call of it may have.
#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub privilege: Privilege,
    pub arguments: Vec<Argument>,
    /// Its results are recorded by their hash alone.
    pub result_by_hash: bool,
    /// Found in a result, it means that the call failed, though the tool did not say so.
    pub failure: Option<Regex>,
    pub(super) lowerings: Vec<Lowering>,
    /// The server's schema. A list that has the tool twice gives two, and a call must fit both.
    pub(super) schemas: Vec<Arc<InputSchema>>,
    /// The tool file lists no arguments, so `arguments` are the properties at the schema's root.
    pub(super) has_servers_arguments: bool,
}

impl Tool {
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.name == name)
    }

    pub fn with_role(&self, role: Role) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.role == Some(role))
    }

    /// The required arguments that `arguments` lacks, or has as null or blank text.
    pub fn missing<'a>(&'a self, arguments: &'a Arguments) -> impl Iterator<Item = &'a str> {
        let blank =
            |value: &Value| value.is_null() || value.as_str().is_some_and(|s| s.trim().is_empty());
        let lacking = move |a: &&Argument| a.required && arguments.get(&a.name).is_none_or(blank);
        self.arguments.iter().filter(lacking).map(|argument| argument.name.as_str())
    }

    /// The arguments whose values contradict their declared types.
    pub fn mistyped<'a>(&'a self, arguments: &'a Arguments) -> impl Iterator<Item = &'a Argument> {
        let contradicts =
            |a: &Argument, value: &Value| !value.is_null() && !a.value_type.admits(value);
        self.arguments
            .iter()
            .filter(move |a| arguments.get(&a.name).is_some_and(|v| contradicts(a, v)))
    }
}

impl Tool {
    /// Each command of a list takes the privilege of the first rule that matches it, or else the
    /// tool's own. The highest of them is the call's.
    pub(super) fn privilege_of(&self, call: &Call) -> Privilege {
        let mut unmatched: HashMap<&str, Vec<&Value>> = HashMap::new();
        let mut highest = Privilege::LowRiskRead;
        for rule in &self.lowerings {
            let commands = unmatched
                .entry(&rule.argument)
                .or_insert_with(|| rule.commands(call).iter().collect());
            let before = commands.len();
            commands.retain(|command| !rule.matches(command));
            if commands.len() == before {
                continue;
            }
            highest = highest.or_higher(rule.privilege);
            if commands.is_empty() {
                return highest;
            }
        }
        highest.or_higher(self.privilege)
    }

    /// As version 1 of the pipeline had it: the first rule that matches every command counts.
    pub(super) fn privilege_in_version_1(&self, call: &Call) -> Privilege {
        let matches_all = |rule: &&Lowering| {
            let commands = rule.commands(call);
            !commands.is_empty() && commands.iter().all(|command| rule.matches(command))
        };
        self.lowerings.iter().find(matches_all).map_or(self.privilege, |rule| rule.privilege)
    }
}
