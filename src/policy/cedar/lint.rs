//! Finding names in a policy that can never match. Cedar's validator lets those after `has` by, and
//! a `forbid` that never matches allows.

use serde_json::Value;

use super::field::{Field, LABEL_FIELDS, Read, TRUSTED_FIELDS, Usage};
use crate::policy::tool::{Privilege, Role, ToolConfig};
use crate::support::input::nearest;
use crate::support::word::Word;

pub struct Mistake {
    pub name: String,
    pub cause: String,
}

pub struct Linter<'a> {
    pub tools: Option<&'a ToolConfig>,
    pub scoring: bool,
    /// Gains the policy's scope, and all that it reads of the context.
    pub usage: &'a mut Usage,
}

/// The tools that a policy's scope limits it to. Empty means all.
type Scope<'a> = [&'a str];

fn require<'a>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Result<(), Mistake> {
    let mut known: Vec<&str> = known.into_iter().collect();
    if known.contains(&name) {
        return Ok(());
    }
    known.sort_unstable();
    known.dedup();
    Err(Mistake {
        name: name.into(),
        cause: format!("unknown {what} `{name}`{}", nearest(name, known)),
    })
}

/// The attributes that an expression reads, from `context` down, if that is all that it does.
fn path(expression: &Value) -> Option<Vec<&str>> {
    if expression["Var"] == "context" {
        return Some(Vec::new());
    }
    let access = expression.get(".").or(expression.get("has"))?;
    let mut path = path(access.get("left")?)?;
    match &access["attr"] {
        Value::Array(names) => path.extend(names.iter().filter_map(Value::as_str)),
        name => path.push(name.as_str()?),
    }
    Some(path)
}

/// The strings of a literal, or of a set of literals.
fn literals(expression: &Value) -> Vec<&str> {
    let items =
        expression["Set"].as_array().map_or(std::slice::from_ref(expression), Vec::as_slice);
    items.iter().filter_map(|item| item["Value"].as_str()).collect()
}

/// For a test of whether a set of arguments has certain names, what it reads. A doubt about any
/// other argument cannot change its answer.
fn reads_of_members(operator: &str, operands: &Value) -> Option<Vec<Read>> {
    let [name] = path(&operands["left"])?[..] else { return None };
    let field = Field::parse(name).ok().filter(|field| field.is_set_of_arguments())?;
    let names = literals(&operands["right"]);
    let count = operands["right"]["Set"].as_array().map_or(1, Vec::len);
    let is_test = matches!(operator, "contains" | "containsAny" | "containsAll")
        && operands["left"].get(".").is_some();
    let read = |name: &str| Read { field, argument: Some(name.into()) };
    (is_test && count > 0 && names.len() == count).then(|| names.into_iter().map(read).collect())
}

fn folded_pattern(operands: &Value) -> Result<(), Mistake> {
    if path(&operands["left"]).is_none_or(|path| path != [Field::Task.word()]) {
        return Ok(());
    }
    let parts = operands["pattern"].as_array().into_iter().flatten();
    let pattern: String = parts.map(|part| part["Literal"].as_str().unwrap_or("*")).collect();
    lower_case(Field::Task, &pattern)
}

fn lower_case(field: Field, literal: &str) -> Result<(), Mistake> {
    let cause = if literal != literal.to_lowercase() {
        format!("`{field}` is in lower case, so `{literal}` never matches")
    } else if literal.contains("  ") || literal.contains(|c: char| c.is_whitespace() && c != ' ') {
        format!("`{field}` has one space for any white space, so {literal:?} never matches")
    } else {
        return Ok(());
    };
    Err(Mistake { name: literal.into(), cause })
}

impl Linter<'_> {
    /// Checks a policy in Cedar's JSON form.
    pub fn policy(&mut self, policy: &Value) -> Result<(), Mistake> {
        let mut scope = Vec::new();
        for (variable, kind) in [("principal", "Agent"), ("action", "Action"), ("resource", "Tool")]
        {
            let constraint = &policy[variable];
            for entity in constraint["entities"]
                .as_array()
                .into_iter()
                .flatten()
                .chain(constraint.get("entity"))
            {
                require(
                    &format!("type of {variable}"),
                    entity["type"].as_str().unwrap_or_default(),
                    [kind],
                )?;
                self.entity(entity)?;
                scope.extend(entity["id"].as_str().filter(|_| variable != "principal"));
            }
        }
        self.usage.tools = scope.iter().copied().map(Into::into).collect();
        self.expression(&policy["conditions"], &scope)
    }

    fn entity(&self, entity: &Value) -> Result<(), Mistake> {
        let [kind, id] = ["type", "id"].map(|key| entity[key].as_str().unwrap_or_default());
        require("entity type", kind, ["Agent", "Action", "Tool"])?;
        if kind == "Agent" { Ok(()) } else { self.tool(id) }
    }

    fn expression(&mut self, expression: &Value, scope: &Scope<'_>) -> Result<(), Mistake> {
        if let Some(path) = path(expression) {
            return self.attribute(&path, scope);
        }
        match expression {
            Value::Array(items) => items.iter().try_for_each(|item| self.expression(item, scope)),
            Value::Object(node) => node.iter().try_for_each(|(operator, operands)| {
                match operator.as_str() {
                    "__entity" => self.entity(operands)?,
                    "==" | "!=" | "contains" | "containsAny" | "containsAll" => {
                        self.comparison(&operands["left"], &operands["right"], scope)?;
                        self.comparison(&operands["right"], &operands["left"], scope)?;
                    }
                    "like" => folded_pattern(operands)?,
                    _ => {}
                }
                if let Some(reads) = reads_of_members(operator, operands) {
                    self.usage.reads.extend(reads);
                    return Ok(());
                }
                self.expression(operands, scope)
            }),
            _ => Ok(()),
        }
    }

    fn attribute(&mut self, path: &[&str], scope: &Scope<'_>) -> Result<(), Mistake> {
        let visible =
            Field::ALL.iter().copied().filter(|field| self.scoring || !field.is_for_scoring());
        let Some((name, below)) = path.split_first() else {
            self.usage.reads.extend(visible.map(|field| Read { field, argument: None }));
            return Ok(());
        };
        require("context field", name, visible.map(Field::word))?;
        let Ok(field) = Field::parse(name) else { return Ok(()) };
        let argument = below.first().filter(|_| field.is_record_of_arguments());
        self.usage.reads.push(Read { field, argument: argument.copied().map(Into::into) });
        match (field, below.first()) {
            (_, None) => Ok(()),
            (Field::Trusted, Some(name)) => require("field of `trusted`", name, TRUSTED_FIELDS),
            (Field::Labels, Some(name)) => require("field of `labels`", name, LABEL_FIELDS),
            (_, Some(name)) if field.is_record_of_arguments() => self.argument(name, scope),
            (_, Some(name)) => {
                Err(Mistake { name: (*name).into(), cause: format!("`{field}` has no fields") })
            }
        }
    }

    /// Checks the literals that a field with a known set of values is compared with.
    fn comparison(&self, field: &Value, other: &Value, scope: &Scope<'_>) -> Result<(), Mistake> {
        let path = path(field).unwrap_or_default();
        let Some(Ok(field)) = path.first().map(|name| Field::parse(name)) else { return Ok(()) };
        literals(other).into_iter().try_for_each(|literal| match (field, path.len()) {
            (Field::Privilege, 1) => {
                require("privilege", literal, Privilege::ALL.iter().map(|p| p.word()))
            }
            (Field::Roles, 1) => require("role", literal, Role::ALL.iter().map(|role| role.word())),
            (Field::Tool | Field::EarlierTools | Field::TextSources, 1) | (Field::Sources, 2) => {
                self.tool(literal)
            }
            (Field::Domains, 2) if literal.starts_with("www.") => Err(Mistake {
                name: literal.into(),
                cause: format!("`domains` has no leading `www.`, so `{literal}` never matches"),
            }),
            (Field::Domains, 2) if !literal.is_ascii() => Err(Mistake {
                name: literal.into(),
                cause: format!(
                    "`domains` has names in their `xn--` form, so `{literal}` never matches"
                ),
            }),
            (Field::Domains, 2) | (Field::Task, 1) => lower_case(field, literal),
            (_, 1) if field.is_set_of_arguments() => self.argument(literal, scope),
            _ => Ok(()),
        })
    }

    fn tool(&self, name: &str) -> Result<(), Mistake> {
        self.tools.map_or(Ok(()), |tools| require("tool", name, tools.names()))
    }

    fn argument(&self, name: &str, scope: &Scope<'_>) -> Result<(), Mistake> {
        let Some(tools) = self.tools else { return Ok(()) };
        let in_scope = tools
            .tools
            .iter()
            .filter(|tool| scope.is_empty() || scope.contains(&tool.name.as_str()));
        require(
            "argument",
            name,
            in_scope.flat_map(|tool| &tool.arguments).map(|a| a.name.as_str()),
        )
    }
}
