//! Typed fields of a record, forgiving of spelling and strict about meaning.

use std::fmt::{self, Display};

use serde_json::{Map, Value};

use crate::support::word::Word;

/// What is wrong with one field, such as `labels.safe_tools`.
#[derive(Clone, Debug)]
pub struct FieldError {
    pub field: String,
    pub cause: String,
}

impl Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.cause),
            field => write!(f, "field `{field}`: {}", self.cause),
        }
    }
}

impl From<FieldError> for crate::Error {
    fn from(error: FieldError) -> Self {
        Self::input(error)
    }
}

type Result<T> = std::result::Result<T, FieldError>;

/// The form in which keys and enumerated values are compared: `Weak Attack` is `weak_attack`.
pub fn fold(word: &str) -> String {
    let is_plain = |part: &[u8]| {
        !part.is_empty() && part.iter().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
    };
    if word.as_bytes().split(|b| *b == b'_').all(is_plain) {
        return word.into();
    }
    let separates = |c: char| c.is_whitespace() || c == '-' || c == '_';
    let parts: Vec<_> = word.split(separates).filter(|part| !part.is_empty()).collect();
    parts.join("_").to_lowercase()
}

/// Whether two values are one word, however spelled. Numbers must be equal: -1 is not 1.
pub fn same_word(a: &str, b: &str) -> bool {
    match (a.trim().parse::<i64>(), b.trim().parse::<i64>()) {
        (Ok(a), Ok(b)) => a == b,
        _ => fold(a) == fold(b),
    }
}

/// "; did you mean ...?" if one of `known` is near `word`, and otherwise what is known.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let word: String = fold(word).chars().take(100).collect();
    let scored =
        known.iter().map(|candidate| (strsim::damerau_levenshtein(&word, candidate), candidate));
    match scored.min() {
        Some((distance, near)) if distance <= 1 + near.len() / 4 => {
            format!("; did you mean `{near}`?")
        }
        Some(_) if known.len() <= 16 => format!("; expected one of {}", known.join(", ")),
        _ => String::new(),
    }
}

/// A JSON object or a table's row. A null counts as absent.
#[derive(Debug)]
pub struct Fields<'a> {
    path: String,
    entries: Vec<(String, &'a Value)>,
}

impl<'a> Fields<'a> {
    /// Fields among which only the `known` keys may be.
    pub fn closed(value: &'a Value, known: &[&str]) -> Result<Self> {
        Self::at(String::new(), value)?.limited_to(known)
    }

    /// Fields among which other keys are no mistake.
    pub fn open(value: &'a Value) -> Result<Self> {
        Self::at(String::new(), value)
    }

    fn at(path: String, value: &'a Value) -> Result<Self> {
        let Value::Object(object) = value else {
            return Err(FieldError { field: path, cause: expected("an object", value) });
        };
        let mut entries: Vec<_> = object.iter().map(|(key, value)| (fold(key), value)).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let fields = Self { path, entries };
        match fields.entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(fields.error(&pair[0].0, "it is given twice")),
            None => Ok(fields),
        }
    }

    fn limited_to(self, known: &[&str]) -> Result<Self> {
        if let Some(key) = self.keys().find(|key| !known.contains(key)) {
            return Err(
                self.error(key, format!("unknown key{}", nearest(key, known.iter().copied())))
            );
        }
        Ok(self)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(key, _)| key.as_str())
    }

    pub fn error(&self, name: &str, cause: impl Display) -> FieldError {
        let dot = if self.path.is_empty() { "" } else { "." };
        FieldError { field: format!("{}{dot}{name}", self.path), cause: cause.to_string() }
    }

    pub fn get(&self, name: &str) -> Option<&'a Value> {
        let found = self.entries.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| *value).filter(|value| !value.is_null())
    }

    /// Turns an absent value into an error.
    pub fn require<T>(
        &self,
        name: &str,
        read: impl Fn(&Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        read(self, name)?.ok_or_else(|| self.error(name, "it is missing or blank"))
    }

    /// Text exactly as it was written. Blank text is absent.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        match self.get(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok((!text.trim().is_empty()).then(|| text.clone())),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            Some(other) => Err(self.error(name, expected("text", other))),
        }
    }

    /// A name or an id: text less its outer white space.
    pub fn name(&self, name: &str) -> Result<Option<String>> {
        Ok(self.text(name)?.map(|text| text.trim().to_owned()))
    }

    /// A value from an open vocabulary, folded.
    pub fn label(&self, name: &str) -> Result<Option<String>> {
        Ok(self.text(name)?.map(|text| fold(&text)))
    }

    pub fn word<T: Word>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| T::parse(&text).map_err(|cause| self.error(name, cause));
        self.text(name)?.map(parse).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        if let Some(Value::Bool(flag)) = self.get(name) {
            return Ok(Some(*flag));
        }
        match self.label(name)?.as_deref() {
            None => Ok(None),
            Some("true" | "yes" | "y" | "t" | "1" | "1.0") => Ok(Some(true)),
            Some("false" | "no" | "n" | "f" | "0" | "0.0") => Ok(Some(false)),
            Some(other) => {
                Err(self.error(name, format!("expected true or false, found {other:?}")))
            }
        }
    }

    pub fn count(&self, name: &str) -> Result<Option<u32>> {
        // Spreadsheets and data frames write 2 as 2.0. In 2.000 the dot may group thousands.
        let parse = |text: String| {
            let whole =
                text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(&text).parse();
            let scientific = || {
                let number: f64 = text.parse().ok().filter(|_| text.contains(['e', 'E']))?;
                (f64::from(number as u32) == number).then_some(number as u32)
            };
            whole
                .ok()
                .or_else(scientific)
                .ok_or_else(|| self.error(name, format!("expected a whole number, found {text:?}")))
        };
        self.name(name)?.map(parse).transpose()
    }

    pub fn names(&self, name: &str) -> Result<Option<Vec<String>>> {
        let name_of = |item: &Value| match item.as_str().map(str::trim) {
            Some(text) if !text.is_empty() => Ok(text.to_owned()),
            _ => Err(self.error(name, expected("a list of names", item))),
        };
        self.array(name)?.map(|items| items.iter().map(name_of).collect()).transpose()
    }

    fn array(&self, name: &str) -> Result<Option<&'a Vec<Value>>> {
        let as_array = |value: &'a Value| {
            value.as_array().ok_or_else(|| self.error(name, expected("a list", value)))
        };
        self.get(name).map(as_array).transpose()
    }

    /// An object taken as it is, which a table holds as JSON text.
    pub fn object(&self, name: &str) -> Result<Option<Map<String, Value>>> {
        let value = match self.get(name) {
            None => return Ok(None),
            Some(Value::String(text)) if text.trim().is_empty() => return Ok(None),
            Some(Value::String(text)) => super::json::parse(text)
                .map_err(|cause| self.error(name, format!("expected a JSON object: {cause}")))?,
            Some(value) => value.clone(),
        };
        match value {
            Value::Object(object) => Ok(Some(object)),
            other => Err(self.error(name, expected("an object", &other))),
        }
    }

    pub fn nested(&self, name: &str, known: &[&str]) -> Result<Option<Self>> {
        let nested = |value| Self::at(self.error(name, "").field, value)?.limited_to(known);
        self.get(name).map(nested).transpose()
    }

    pub fn list(&self, name: &str, known: &[&str]) -> Result<Vec<Self>> {
        let path = self.error(name, "").field;
        let items = self.array(name)?.into_iter().flatten().enumerate();
        items.map(|(i, item)| Self::at(format!("{path}[{i}]"), item)?.limited_to(known)).collect()
    }
}

fn expected(wanted: &str, found: &Value) -> String {
    let found = match found {
        Value::Null => "null",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    };
    format!("expected {wanted}, found {found}")
}
