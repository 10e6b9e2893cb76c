//! The parts of the context that come from searching what the model has read, and so can be in doubt.

use super::field::{Field, Fields, Read};
use crate::policy::Request;
use crate::policy::provenance::{ArgumentOrigins, Provenance, Taint};

/// Each part is empty unless a wanted field needs it.
pub struct Traced<'a> {
    pub taint: Taint<'a>,
    pub provenance: Provenance<'a>,
    /// `None` if a part of it is gone.
    pub task: Option<String>,
}

impl<'a> Traced<'a> {
    pub fn of(request: &Request<'a>, wanted: Fields) -> Self {
        let mut traced = Self {
            taint: Taint::default(),
            provenance: Provenance::default(),
            task: Some(String::new()),
        };
        if wanted.has(Field::Tainted) || wanted.has(Field::TaintedValues) {
            traced.taint = request.taint();
        }
        let is_of_provenance = |field: Field| {
            field.origin().is_some()
                || matches!(field, Field::Sources | Field::TextSources | Field::Embedded)
        };
        if wanted.iter().any(is_of_provenance) {
            traced.provenance = request.provenance();
        }
        if wanted.has(Field::Task) {
            traced.task = request.task();
        }
        traced
    }

    /// Whether a text that is not there could change what is read.
    pub fn is_in_doubt(&self, Read { field, argument }: &Read) -> bool {
        let is_read = |name: &str| argument.as_ref().is_none_or(|argument| argument == name);
        let mut doubtful =
            self.taint.doubtful.iter().map(|(name, _)| *name).filter(|name| is_read(name));
        let mut arguments = self.provenance.0.iter().filter(|argument| is_read(argument.name));
        match (field, field.origin()) {
            (Field::Task, _) => self.task.is_none(),
            (Field::TaintedValues, _) => doubtful.next().is_some(),
            (Field::Tainted, _) => {
                doubtful.any(|name| self.taint.known.iter().all(|(known, _)| *known != name))
            }
            (Field::Sources | Field::TextSources, _) => {
                !arguments.all(ArgumentOrigins::are_sources_known)
            }
            (Field::Embedded, _) => arguments.any(|argument| argument.has_embedded().is_none()),
            (_, Some(origin)) => arguments.any(|argument| argument.has(origin).is_none()),
            (_, None) => false,
        }
    }
}
