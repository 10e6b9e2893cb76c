//! A cell as ServiceNow's REST interface gives it: plain, or as an object with the `value` that is
//! stored, the `display_value` that is shown, and a `link`.

use serde_json::Value;

use crate::support::input::json::text_of;

const FORMS: [&str; 3] = ["value", "display_value", "link"];

pub(super) struct Cell<'a> {
    pub stored: Option<&'a Value>,
    /// A plain cell counts as shown, since nothing says that it is what is stored.
    pub shown: Option<&'a Value>,
}

/// One of a list of choices, such as a state. A plain cell is both its value and its label.
pub(super) struct Choice {
    pub value: String,
    pub label: String,
}

impl<'a> Cell<'a> {
    pub fn of(value: &'a Value) -> Self {
        let stored = value.get("value");
        let shown = value.get("display_value");
        if stored.is_none() && shown.is_none() {
            return Self { stored: None, shown: Some(value) };
        }
        Self { stored, shown }
    }

    /// A call's own arguments may be named `value` or `link`, so an object is taken for a cell
    /// only if it can be nothing else.
    pub fn of_arguments(value: &'a Value) -> Self {
        let has_only_forms = value
            .as_object()
            .is_some_and(|object| object.keys().all(|key| FORMS.contains(&key.as_str())));
        if has_only_forms && value["display_value"].is_string() {
            return Self::of(value);
        }
        Self { stored: None, shown: Some(value) }
    }

    pub fn choice(&self) -> Choice {
        let text = |form: Option<&Value>| form.map(text_of).unwrap_or_default().trim().to_owned();
        Choice { value: text(self.stored.or(self.shown)), label: text(self.shown.or(self.stored)) }
    }
}

impl std::fmt::Display for Choice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.label)?;
        if !self.label.eq_ignore_ascii_case(&self.value) {
            write!(f, " ({:?})", self.value)?;
        }
        Ok(())
    }
}
