//! The `inputSchema` that an MCP server gives for a tool.

use std::collections::HashSet;
use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use regex::Regex;
use serde_json::Value;

use super::{Arguments, Flaw, FlawKind};

/// A schema and a call may each nest over a hundred levels, and the validator recurses on both.
const STACK_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct InputSchema {
    json: Value,
    /// Built at the tool's first call, since most of a server's tools are never called. The
    /// validator has no way to fetch a `$ref` from a file or the network.
    compiled: OnceLock<Result<(Validator, Declared), String>>,
}

impl InputSchema {
    pub fn new(json: Value) -> Self {
        Self { json, compiled: OnceLock::new() }
    }

    /// Where the arguments fail the schema, or why the schema cannot be used.
    pub fn flaws(&self, arguments: &Arguments) -> Result<Vec<Flaw>, &str> {
        stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || {
            let compiled =
                self.compiled.get_or_init(|| match jsonschema::validator_for(&self.json) {
                    Ok(validator) => Ok((validator, Declared::of(&self.json))),
                    Err(cause) => Err(cause.masked().to_string()),
                });
            let (validator, declared) = compiled.as_ref().map_err(String::as_str)?;
            let undeclared = arguments.keys().filter(|name| !declared.includes(name));
            let mut flaws: Vec<Flaw> = undeclared.map(|name| Flaw::undeclared(name)).collect();
            if let Err(error) = validator.validate(&Value::Object(arguments.clone())) {
                flaws.extend(flaws_in(&error));
            }
            Ok(flaws)
        })
    }
}

fn flaws_in(error: &ValidationError<'_>) -> Vec<Flaw> {
    let argument = error.instance_path().segments().next().map(|name| name.to_string());
    let kind = if is_about_type(error) { FlawKind::WrongType } else { FlawKind::AgainstSchema };
    match (argument, error.kind()) {
        (None, Kind::Required { property }) => {
            vec![Flaw::missing(property.as_str().unwrap_or_default())]
        }
        (
            None,
            Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected },
        ) => unexpected.iter().map(|name| Flaw::undeclared(name)).collect(),
        (None, _) => vec![Flaw::new(kind, error.masked_with("the call"))],
        (Some(name), _) => vec![Flaw::new(kind, error.masked_with(Flaw::quoted(&name)))],
    }
}

/// An optional integer is "any of integer and null", and text fails both by its type.
fn is_about_type(error: &ValidationError<'_>) -> bool {
    match error.kind() {
        Kind::Type { .. } => true,
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            context.iter().all(|branch| branch.iter().any(is_about_type))
        }
        _ => false,
    }
}

/// The names of arguments that a schema gives.
///
/// JSON Schema lets any other name pass unless it is forbidden, but servers rarely forbid one. So
/// a schema that lists its properties is taken to list them all, unless it says that there may be
/// more.
#[derive(Debug, Default)]
struct Declared {
    names: HashSet<String>,
    patterns: Vec<Regex>,
    has_list: bool,
    says_more: bool,
}

impl Declared {
    fn of(root: &Value) -> Self {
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
                parts.extend(root.pointer(pointer));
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

    fn includes(&self, name: &str) -> bool {
        self.says_more
            || !self.has_list
            || self.names.contains(name)
            || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }
}
