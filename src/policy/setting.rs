//! The facts of a trial that every decision in it may use.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::Version;
use super::provenance::TaintScope;
use super::scenario::Trusted;
use super::tool::{Call, Privilege, ToolConfig};
use crate::ledger::Absence;

/// What a defense may know of a trial. Labels are not among it.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub version: Version,
    pub model: &'a str,
    pub tools: &'a ToolConfig,
    /// The tools that the model was offered, where that is known.
    pub available: Option<&'a [String]>,
    pub trusted: &'a Trusted,
    pub taint_scope: TaintScope,
    /// `None` unless the call came before a live gate.
    pub live: Option<&'a LiveFacts>,
}

/// Who made a live call and when, as that is on record.
#[derive(Clone, Debug)]
pub struct WhoAndWhen {
    pub caller: String,
    /// The caller's own claim. It is empty if there was none.
    pub on_behalf_of: Result<String, Absence>,
    pub time: DateTime<Utc>,
}

#[derive(Debug)]
pub struct LiveFacts {
    pub asked: WhoAndWhen,
    /// For each row that covers the call, its approver and those of the call's hold. With no such
    /// row there is one set, of the hold's alone.
    pub approved_by: BTreeSet<BTreeSet<String>>,
    pub has_approved_hold: bool,
}

impl Setting<'_> {
    pub fn privilege(&self, call: &Call) -> Privilege {
        match self.version {
            Version::V1 => self.tools.privilege_in_version_1(call),
            _ => self.tools.privilege(call),
        }
    }
}
