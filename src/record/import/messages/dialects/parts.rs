//! What the dialects' readers of parts have in common.

use serde_json::{Map, Value};

use crate::policy::transcript::MadeCall;
use crate::record::import::notes::Notes;
use crate::record::import::turn::{Part, ToolResult};
use crate::record::import::{calls, content};

/// What a logged part holds, or why it cannot be read.
pub type Parts = Result<Vec<Part>, String>;

pub fn type_of(part: &Value) -> &str {
    part["type"].as_str().unwrap_or_default()
}

/// The value under the first of `keys` that is not null. Some libraries write every key they know.
pub fn first<'a>(object: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().map(|key| &object[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
}

/// An object of these entries. `json!` would take each value apart and put it together again.
pub fn object<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Map::from_iter(entries.map(|(key, value)| (key.to_owned(), value))).into()
}

pub fn plain_message(role: &str, content: Value) -> Value {
    object([("role", role.into()), ("content", content)])
}

/// The keys under which a dialect has the pieces of a call.
pub struct CallKeys {
    pub name: &'static str,
    pub arguments: &'static [&'static str],
    pub id: &'static [&'static str],
}

impl CallKeys {
    pub fn read(&self, logged: &Value, notes: &mut Notes) -> Result<MadeCall, String> {
        let name = logged[self.name].as_str();
        self.read_as(name.ok_or_else(|| format!("a call has no `{}`", self.name))?, logged, notes)
    }

    pub fn read_as(
        &self,
        name: &str,
        logged: &Value,
        notes: &mut Notes,
    ) -> Result<MadeCall, String> {
        let arguments = first(logged, self.arguments);
        if arguments.is_null() {
            calls::require_no_other_arguments(logged, &[])?;
        }
        let made = calls::call_as_logged(name, arguments, notes)?;
        Ok(MadeCall { id: calls::id_of(first(logged, self.id)), ..made })
    }

    pub fn part(&self, logged: &Value, notes: &mut Notes) -> Parts {
        Ok(vec![Part::Call(self.read(logged, notes)?)])
    }
}

/// A result whose `content` is text, parts or any data.
pub fn result(id: &Value, tool: &Value, content: &Value) -> ToolResult {
    ToolResult {
        id: calls::id_of(id),
        tool: tool.as_str().map(Into::into),
        text: content::of_result(content),
        ..ToolResult::default()
    }
}

/// The result as its only part, with its text as an error if the call failed.
pub fn result_part(mut result: ToolResult, has_failed: bool) -> Parts {
    if has_failed {
        result.error = Some(std::mem::take(&mut result.text));
    }
    Ok(vec![Part::Result(result)])
}
