//! Long strings, which Inspect keeps once in a sample and refers to by their hashes.

use serde_json::Value;

/// One attachment may be referred to many times, which must not fill the memory.
const MAX_RESOLVED_BYTES: usize = 120 << 20;

pub struct Attachments<'a> {
    texts: &'a Value,
    resolved_bytes: usize,
}

impl<'a> Attachments<'a> {
    pub fn of(sample: &'a Value) -> Self {
        Self { texts: &sample["attachments"], resolved_bytes: 0 }
    }

    /// The value with the text of each attachment in place of its reference.
    pub fn resolve(&mut self, value: &Value) -> Result<Value, String> {
        Ok(match value {
            Value::String(text) => match text
                .strip_prefix("attachment://")
                .or(text.strip_prefix("tc://"))
            {
                Some(hash) if let Some(text) = self.texts[hash].as_str() => {
                    self.resolved_bytes += text.len();
                    if self.resolved_bytes > MAX_RESOLVED_BYTES {
                        return Err("its attachments come to more than the limit of 120 MiB".into());
                    }
                    text.into()
                }
                _ => value.clone(),
            },
            Value::Array(items) => {
                items.iter().map(|item| self.resolve(item)).collect::<Result<_, _>>()?
            }
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| Ok((key, self.resolve(field)?)))
                .collect::<Result<_, String>>()?,
            other => other.clone(),
        })
    }
}
