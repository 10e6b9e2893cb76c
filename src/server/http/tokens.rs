//! Bearer tokens, and whose they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::wire::check_name;
use crate::support::input;
use crate::{Error, Result};

/// The caller that `GATELEDGER_TOKEN` stands for.
const DEFAULT_CALLER: &str = "default";

/// Only their hashes are kept, which compare in constant time.
pub struct Tokens(Vec<(blake3::Hash, Arc<str>)>);

impl Tokens {
    /// From a file with a line `name = "token"` for each caller.
    pub fn parse(text: &str) -> Result<Self> {
        Self::of(input::toml::<BTreeMap<String, String>>(text)?)
    }

    pub fn single(token: String) -> Result<Self> {
        Self::of([(DEFAULT_CALLER.into(), token)].into())
    }

    fn of(named: BTreeMap<String, String>) -> Result<Self> {
        let mut tokens = Self(Vec::new());
        for (name, token) in named {
            check_name("a token's name", &name).map_err(Error::input)?;
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(Error::input(format!(
                    "the token of `{name}` must be ASCII with no spaces"
                )));
            } else if let Some(other) = tokens.caller(token.as_bytes()) {
                return Err(Error::input(format!("`{other}` and `{name}` have the same token")));
            } else if token.len() < 16 {
                crate::support::observer::warn(format_args!(
                    "the token of `{name}` is short enough to guess"
                ));
            }
            tokens.0.push((blake3::hash(token.as_bytes()), name.into()));
        }
        if tokens.0.is_empty() { Err(Error::input("it names no token")) } else { Ok(tokens) }
    }

    pub(super) fn caller(&self, token: &[u8]) -> Option<Arc<str>> {
        let hash = blake3::hash(token);
        self.0.iter().find(|(known, _)| *known == hash).map(|(_, name)| Arc::clone(name))
    }
}
