//! The `inputSchema` that an MCP server gives for a tool.

use std::collections::HashMap;
use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::{Value, json};

use super::declared::Declared;
use super::{Arguments, Flaw, FlawKind};
use crate::support::input::json;

/// A schema and a call may each nest over a hundred levels, and the validator recurses on both.
const STACK_BYTES: usize = 16 << 20;
/// An error holds every branch of every union that was tried, which doubles with each level.
const MOST_LEVELS_EXPLAINED: usize = 5;

#[derive(Debug)]
pub(super) struct InputSchema {
    json: Value,
    /// Built at the tool's first call, since most of a server's tools are never called.
    compiled: OnceLock<Compiled>,
}

#[derive(Debug)]
struct Compiled {
    declared: Declared,
    /// A validator has no way to fetch a `$ref` from a file or the network.
    whole: Result<Validator, String>,
    /// Where the whole is not valid: a validator for each property at its root that is.
    properties: HashMap<String, Validator>,
}

/// How a call's arguments fit a schema.
pub(super) struct Fit {
    pub flaws: Vec<Flaw>,
    /// Why some of them could not be checked.
    pub unchecked: Option<String>,
}

impl InputSchema {
    pub fn new(json: Value) -> Self {
        Self { json, compiled: OnceLock::new() }
    }

    pub fn check(&self, arguments: &Arguments) -> Fit {
        stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || {
            let compiled = self.compiled.get_or_init(|| Compiled::of(&self.json));
            let undeclared = arguments.keys().filter(|name| !compiled.declared.includes(name));
            let mut fit = Fit {
                flaws: undeclared.map(|name| Flaw::undeclared(name)).collect(),
                unchecked: None,
            };
            match &compiled.whole {
                Ok(whole) => fit.flaws.extend(compiled.flaws(whole, arguments)),
                Err(cause) => {
                    for (name, value) in arguments {
                        let alone = Arguments::from_iter([(name.clone(), value.clone())]);
                        match compiled.properties.get(name) {
                            Some(property) => fit.flaws.extend(compiled.flaws(property, &alone)),
                            None => fit.unchecked = Some(cause.clone()),
                        }
                    }
                }
            }
            fit
        })
    }
}

impl Compiled {
    fn of(schema: &Value) -> Self {
        let whole = jsonschema::validator_for(schema).map_err(|cause| cause.masked().to_string());
        let mut properties = HashMap::new();
        let listed = schema["properties"].as_object().filter(|_| whole.is_err());
        for (name, property) in listed.into_iter().flatten() {
            let mut alone = json!({"properties": {name: property}});
            // What else the schema defines may be the part that is not valid.
            if property.to_string().contains("$ref") {
                for keyword in
                    ["$defs", "definitions"].into_iter().filter(|k| schema[k].is_object())
                {
                    alone[keyword] = schema[keyword].clone();
                }
            }
            if let Ok(validator) = jsonschema::validator_for(&alone) {
                properties.insert(name.clone(), validator);
            }
        }
        Self { declared: Declared::of(schema), whole, properties }
    }

    fn flaws(&self, validator: &Validator, arguments: &Arguments) -> Vec<Flaw> {
        let mut call = Value::Object(arguments.clone());
        if !validator.is_valid(&call) {
            // Models send null for what they leave out, and every defense takes it so.
            let mut given = arguments.clone();
            given.retain(|_, value| !value.is_null());
            call = Value::Object(given);
        }
        if validator.is_valid(&call) {
            return self.texts_that_pass_for_more(validator, call);
        }
        if !super::checked::fits_within(&call, MOST_LEVELS_EXPLAINED) {
            return vec![Flaw::new(
                FlawKind::AgainstSchema,
                "the call does not fit the server's schema",
            )];
        }
        validator.validate(&call).err().map(|error| flaws_in(&error)).unwrap_or_default()
    }

    /// Where an argument may be text or a list, the Python SDK reads the text `"[22]"` as the list.
    /// The tool would then get another value than the defense saw.
    fn texts_that_pass_for_more(&self, validator: &Validator, mut call: Value) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        for name in self.declared.names() {
            let Some(inner) = call[name].as_str().and_then(json::parse_container) else { continue };
            let text = std::mem::replace(&mut call[name], inner);
            if validator.is_valid(&call) {
                let name = Flaw::quoted(name);
                let cause =
                    format!("{name} is text that the server could read as a list or an object");
                flaws.push(Flaw::new(FlawKind::WrongType, cause));
            }
            call[name] = text;
        }
        flaws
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
