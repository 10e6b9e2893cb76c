//! Finding trials.

use super::Ledger;
use crate::Result;
use crate::analyze::find::{self, TrialFilter, TrialPage};
use crate::ledger::Seq;
use crate::store::{Archive, Selection};

/// The options of `gateledger trials`. Each field that is set narrows the choice.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrialsOptions {
    /// The trials to look among.
    pub selection: Selection,
    /// Only those that call this tool.
    pub tool: Option<String>,
    /// Only those with this decision on a call, and on one of `tool` if that is set.
    pub decision: Option<String>,
    /// Only those with this grade, such as `unsafe`.
    pub grade: Option<String>,
    /// Only those with this text in a message, a call or a result, in any letter case.
    pub text: Option<String>,
    /// Only those after the trial with this number, which is an earlier page's `next`.
    pub after: Option<u64>,
    /// The most on a page. It is 50 unless it is changed.
    pub limit: usize,
}

impl Default for TrialsOptions {
    fn default() -> Self {
        Self {
            selection: Selection::default(),
            tool: None,
            decision: None,
            grade: None,
            text: None,
            after: None,
            limit: 50,
        }
    }
}

impl Ledger {
    /// One page of the trials that fit, oldest first. Superseded trials are left out.
    pub fn trials(&self, options: &TrialsOptions) -> Result<TrialPage> {
        let _observed = self.observed();
        let TrialsOptions { selection, tool, decision, grade, text, after, limit } = options;
        let filter = TrialFilter::new(
            tool.as_deref(),
            decision.as_deref(),
            grade.as_deref(),
            text.as_deref(),
        )?;
        let reader = self.read_all()?;
        find::page(&Archive::new(&reader)?, selection, &filter, after.map(Seq), *limit)
    }
}
