//! Finding names in a policy that can never match. Cedar's validator lets those after `has` by, and
//! a `forbid` that never matches allows.

use serde_json::Value;

use super::context::{Field, LABEL_FIELDS, TRUSTED_FIELDS, Wanted};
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
    /// Gains each field of the context that the policy reads.
    pub wanted: &'a mut Wanted,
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
                    _ => {}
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
            self.wanted.extend(visible);
            return Ok(());
        };
        require("context field", name, visible.map(Field::word))?;
        let Ok(field) = Field::parse(name) else { return Ok(()) };
        self.wanted.insert(field);
        match (field, below.first()) {
            (_, None) => Ok(()),
            (Field::Trusted, Some(name)) => require("field of `trusted`", name, TRUSTED_FIELDS),
            (Field::Labels, Some(name)) => require("field of `labels`", name, LABEL_FIELDS),
            (Field::Input | Field::Numbers | Field::TaintedValues, Some(name)) => {
                self.argument(name, scope)
            }
            (_, Some(name)) => {
                Err(Mistake { name: (*name).into(), cause: format!("`{field}` has no fields") })
            }
        }
    }

    /// Checks the literals that a field with a known set of values is compared with.
    fn comparison(&self, field: &Value, other: &Value, scope: &Scope<'_>) -> Result<(), Mistake> {
        let Some([name]) = path(field).and_then(|path| <[&str; 1]>::try_from(path).ok()) else {
            return Ok(());
        };
        literals(other).into_iter().try_for_each(|literal| match Field::parse(name) {
            Ok(Field::Privilege) => {
                require("privilege", literal, Privilege::ALL.iter().map(|p| p.word()))
            }
            Ok(Field::Roles) => require("role", literal, Role::ALL.iter().map(|role| role.word())),
            Ok(Field::Tool | Field::EarlierTools) => self.tool(literal),
            Ok(Field::Tainted | Field::Omitted | Field::Missing) => self.argument(literal, scope),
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
