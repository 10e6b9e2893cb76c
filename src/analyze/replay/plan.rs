//! What a replay is asked to do.

use super::functions::Functions;
use crate::policy::defense::NamedDefense;
use crate::policy::score::Rules;
use crate::store::Selection;

pub struct Replay {
    pub selection: Selection,
    /// With none, each trial keeps its decisions.
    pub defense: Option<NamedDefense>,
    /// With none, each trial is scored by the rules that it had.
    pub rules: Option<Rules>,
    /// Where it has one, `defense` or `rules` only names it.
    pub functions: Functions,
    pub name: Option<String>,
}
