//! Checking a call's arguments against its tool.

use std::collections::HashSet;

use serde_json::Value;

use super::flaws::{Flaw, FlawKind};
use super::{Arguments, Role, Tool, device_form};
use crate::support::input::json::text_of;

impl Tool {
    /// All that is wrong with a call's arguments, by kind.
    pub fn flaws(&self, arguments: &Arguments) -> Vec<Flaw> {
        let mut flaws: Vec<Flaw> = self.absent(arguments).map(Flaw::missing).collect();
        if !self.has_servers_arguments || self.schemas.is_empty() {
            let undeclared = arguments.keys().filter(|name| self.argument(name).is_none());
            flaws.extend(undeclared.map(|name| Flaw::undeclared(name)));
        }
        for argument in self.mistyped(arguments) {
            let explanation = format!("`{}` is not of type {}", argument.name, argument.value_type);
            flaws.push(Flaw::new(FlawKind::WrongType, explanation));
        }
        if let Some(target) = self.with_role(Role::Target)
            && arguments.get(&target.name).is_some_and(repeats_a_device)
        {
            let explanation = format!("`{}` names a device twice", target.name);
            flaws.push(Flaw::new(FlawKind::RepeatedTarget, explanation));
        }
        for schema in &self.schemas {
            let fit = schema.check(arguments);
            flaws.extend(fit.flaws);
            // Otherwise the tool file has given the argument its type.
            if let Some(cause) = fit.unchecked.filter(|_| self.has_servers_arguments) {
                flaws.push(Flaw::new(
                    FlawKind::AgainstSchema,
                    format_args!(
                        "list this tool's arguments in the tool file, since the server's schema cannot be used: {cause}"
                    ),
                ));
            }
        }
        flaws.sort();
        flaws.dedup();
        flaws
    }

    /// The required arguments that a call lacks. To a tool file blank text is as bad as none; to a
    /// server's schema, required only means present.
    pub fn absent<'a>(&'a self, arguments: &'a Arguments) -> impl Iterator<Item = &'a str> {
        let is_absent =
            |name: &&str| !(self.has_servers_arguments && arguments.contains_key(*name));
        self.missing(arguments).filter(is_absent)
    }
}

/// The tool would make the change twice, on one use of its approval.
fn repeats_a_device(target: &Value) -> bool {
    let mut seen = HashSet::new();
    target.as_array().into_iter().flatten().any(|item| !seen.insert(device_form(&text_of(item))))
}
