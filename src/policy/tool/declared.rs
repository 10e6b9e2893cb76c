//! Which arguments a server's schema declares.

use std::collections::HashSet;

use regex::Regex;
use serde_json::Value;

/// The names of arguments that a schema gives.
///
/// JSON Schema lets any other name pass unless it is forbidden, but servers rarely forbid one. So
/// a schema that lists its properties is taken to list them all, unless it says that there may be
/// more.
#[derive(Debug, Default)]
pub(super) struct Declared {
    names: HashSet<String>,
    patterns: Vec<Regex>,
    has_list: bool,
    says_more: bool,
}

impl Declared {
    pub fn of(root: &Value) -> Self {
        let mut declared = Self::default();
        let mut references = HashSet::new();
        // Each of these describes the arguments as a whole.
        let mut parts = vec![root];
        while let Some(part) = parts.pop() {
            declared.add(part);
            for keyword in ["allOf", "anyOf", "oneOf"] {
                parts.extend(part[keyword].as_array().into_iter().flatten());
            }
            parts.extend(["if", "then", "else"].iter().filter_map(|keyword| part.get(keyword)));
            for keyword in ["dependentSchemas", "dependencies"] {
                parts.extend(part[keyword].as_object().into_iter().flat_map(|all| all.values()));
            }
            if let Some(pointer) = part["$ref"].as_str().and_then(|to| to.strip_prefix('#'))
                && references.insert(pointer)
            {
                let target = root.pointer(pointer).or_else(|| anchored(root, pointer));
                // What we cannot find may be a list of properties, so nothing passes for its lack.
                declared.has_list |= target.is_none();
                parts.extend(target);
            }
        }
        declared
    }

    fn add(&mut self, part: &Value) {
        if let Some(properties) = part["properties"].as_object() {
            self.has_list = true;
            self.names.extend(properties.keys().cloned());
        }
        let required = part["required"].as_array().into_iter().flatten();
        self.names.extend(required.filter_map(|name| Some(name.as_str()?.to_owned())));
        if let Some(patterns) = part["patternProperties"].as_object() {
            self.has_list = true;
            self.patterns.extend(patterns.keys().filter_map(|pattern| Regex::new(pattern).ok()));
        }
        for keyword in ["additionalProperties", "unevaluatedProperties"] {
            self.says_more |= part.get(keyword).is_some_and(|others| *others != false);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn includes(&self, name: &str) -> bool {
        self.says_more
            || !self.has_list
            || self.names.contains(name)
            || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }
}

/// The definition that has this `$anchor`.
fn anchored<'a>(root: &'a Value, anchor: &str) -> Option<&'a Value> {
    root["$defs"].as_object()?.values().find(|definition| definition["$anchor"] == anchor)
}
