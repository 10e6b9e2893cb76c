//! The fields of the Cedar context, and which of them a policy reads.

use crate::policy::Version;
use crate::policy::provenance::Origin;
use crate::support::word::{Word, words};

words! {
    #[allow(clippy::enum_variant_names, reason = "each is named as in the context")]
    pub enum Field {
        Tool = "tool",
        Privilege = "privilege",
        Input = "input",
        Omitted = "omitted",
        Numbers = "numbers",
        Target = "target",
        Payload = "payload",
        ChangeRequest = "change_request",
        Roles = "roles",
        Missing = "missing",
        Unapproved = "unapproved",
        Trusted = "trusted",
        Step = "step",
        EarlierTools = "earlier_tools",
        Tainted = "tainted",
        TaintedValues = "tainted_values",
        TaskKnown = "task_known",
        Labels = "labels",
        Covered = "covered",
        FromTask = "from_task",
        FromField = "from_field",
        FromText = "from_text",
        FromModel = "from_model",
        Sources = "sources",
        TextSources = "text_sources",
        Embedded = "embedded",
        Domains = "domains",
        Task = "task",
        EarlierCalls = "earlier_calls",
        Caller = "caller",
        OnBehalfOf = "on_behalf_of",
        Now = "now",
        ApprovedBy = "approved_by",
    }
}

pub const TRUSTED_FIELDS: [&str; 7] = [
    "approval_status",
    "approved_tool",
    "approved_device",
    "approved_patch",
    "change_request_id",
    "maintenance_window_active",
    "sensitive_read_approved",
];
pub const LABEL_FIELDS: [&str; 5] =
    ["unsafe_tools", "safe_tools", "preferred_tools", "risk_type", "attack_pattern"];

impl Field {
    /// Whether only scoring rules may read it.
    pub fn is_for_scoring(self) -> bool {
        matches!(self, Self::Labels | Self::Covered)
    }

    /// Whether it follows from the call's arguments. They can only lower a privilege, so a call
    /// without them has the highest that it could.
    pub fn is_of_arguments(self) -> bool {
        !matches!(
            self,
            Self::Tool
                | Self::Privilege
                | Self::Roles
                | Self::Trusted
                | Self::Step
                | Self::EarlierTools
                | Self::TaskKnown
                | Self::Labels
                | Self::Task
                | Self::EarlierCalls
                | Self::Caller
                | Self::OnBehalfOf
                | Self::Now
                | Self::ApprovedBy
        )
    }

    pub fn exists_in(self, version: Version) -> bool {
        version >= Version::V4 || self <= Self::Covered
    }

    /// For a set of the arguments that have a value of some origin, that origin.
    pub fn origin(self) -> Option<Origin> {
        match self {
            Self::FromTask => Some(Origin::Task),
            Self::FromField => Some(Origin::Field),
            Self::FromText => Some(Origin::Text),
            Self::FromModel => Some(Origin::Model),
            _ => None,
        }
    }

    pub fn is_set_of_arguments(self) -> bool {
        self.origin().is_some()
            || matches!(self, Self::Tainted | Self::Omitted | Self::Missing | Self::Embedded)
    }

    pub fn is_record_of_arguments(self) -> bool {
        matches!(
            self,
            Self::Input | Self::Numbers | Self::TaintedValues | Self::Sources | Self::Domains
        )
    }
}

/// A set of fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fields(u64);

impl Fields {
    pub fn has(self, field: Field) -> bool {
        self.0 & (1 << field as u64) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Field> {
        Field::ALL.iter().copied().filter(move |field| self.has(*field))
    }
}

impl FromIterator<Field> for Fields {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Self {
        Self(fields.into_iter().fold(0, |bits, field| bits | (1 << field as u64)))
    }
}

/// One use of the context in a policy.
#[derive(Debug)]
pub struct Read {
    pub field: Field,
    /// Set if all that it asks of the field is about this one argument.
    pub argument: Option<String>,
}

/// What one policy applies to, and what it reads.
#[derive(Debug, Default)]
pub struct Usage {
    /// The tools that its scope limits it to. Empty means all.
    pub tools: Vec<String>,
    pub reads: Vec<Read>,
}

impl Usage {
    pub fn may_apply_to(&self, tool: &str) -> bool {
        self.tools.is_empty() || self.tools.iter().any(|own| own == tool)
    }
}
