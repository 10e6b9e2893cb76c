use std::cmp::Ordering;

use crate::{Error, ErrorKind, Result};

const MAX_PROBLEMS: usize = 100_000;

/// Problems fail a check. Notes say what was not checked, or what is odd but no damage.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Findings {
    pub problems: Vec<String>,
    pub notes: Vec<String>,
    /// The first event of a later version. From there on only hashes and signatures are checked.
    #[serde(skip)]
    pub later_event: Option<Error>,
}

impl Findings {
    pub fn problem(&mut self, problem: impl ToString) {
        match self.problems.len().cmp(&MAX_PROBLEMS) {
            Ordering::Less => self.problems.push(problem.to_string()),
            Ordering::Equal => {
                self.problems.push("there are more problems, which are not listed".into())
            }
            Ordering::Greater => {}
        }
    }

    pub fn note(&mut self, note: impl ToString) {
        self.notes.push(note.to_string());
    }

    /// Fails if an event of a later version is all that stands in the way. Damage comes first, since
    /// a forged event can be of any kind.
    pub fn require_known(&mut self) -> Result<()> {
        match self.later_event.take() {
            Some(error) if self.problems.is_empty() => return Err(error),
            Some(error) => self.note(format_args!(
                "{error}, or else it is damaged; from there on only hashes and signatures were checked"
            )),
            None => {}
        }
        Ok(())
    }

    /// Turns damage into a problem, and lets any other failure through.
    pub fn attempt<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                self.problem(error);
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}
