//! Bearer tokens: whose they are, and what each may do.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::keyed::KeyedHashes;
use super::wire::check_name;
use crate::policy::live::HoldStatement;
use crate::support::input;
use crate::support::observer::warn_once;
use crate::support::ssh::SshKey;
use crate::support::word::words;
use crate::{Error, Result};

/// The caller that `GATELEDGER_TOKEN` stands for.
const DEFAULT_CALLER: &str = "default";

words! {
    pub enum Role {
        Agent = "agent",
        Approver = "approver",
        Auditor = "auditor",
        Monitor = "monitor",
    }
}

pub struct Caller {
    pub name: String,
    /// `None` for a bare token, which may do all that there was before roles.
    pub role: Option<Role>,
    /// An approver who has one must sign with it.
    pub key: Option<SshKey>,
    /// Only this is kept of the token. It compares in constant time.
    token_hash: blake3::Hash,
}

impl Caller {
    /// It shows that a token was changed or moved, and gives nothing to guess at.
    pub(super) fn token_mark(&self, hashes: &KeyedHashes) -> String {
        hashes.hash(&[b"token", self.token_hash.as_bytes()]).short()
    }
}

#[derive(Default)]
pub struct Tokens(Vec<Arc<Caller>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    token: toml::Value,
    role: String,
    key: Option<String>,
}

impl Tokens {
    /// Its errors quote no value, since any may be a token in the wrong place.
    pub fn parse(text: &str) -> Result<Self> {
        let mut tokens = Self::default();
        for (name, value) in input::toml::<BTreeMap<String, toml::Value>>(text)? {
            let at_name = |cause: String| Error::input(cause).within(format_args!("`{name}`"));
            let (token, role, key) = read_entry(value).map_err(at_name)?;
            tokens.add(name, &token, role, key)?;
        }
        if tokens.0.is_empty() { Err(Error::input("it names no token")) } else { Ok(tokens) }
    }

    pub fn single(token: &str) -> Result<Self> {
        let mut tokens = Self::default();
        tokens.add(DEFAULT_CALLER.into(), token, None, None).map(|()| tokens)
    }

    fn add(
        &mut self,
        name: String,
        token: &str,
        role: Option<Role>,
        key: Option<SshKey>,
    ) -> Result<()> {
        check_name("a token's name", &name).map_err(Error::input)?;
        let with_same_key = self.0.iter().find(|other| key.is_some() && other.key == key);
        let namesake = self.approvers().find(|other| {
            role == Some(Role::Approver) && HoldStatement::may_be_one_person(&other.name, &name)
        });
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::input(format!(
                "the token of `{name}` must be ASCII with no spaces"
            )));
        } else if let Some(other) = self.caller(token.as_bytes()) {
            return Err(Error::input(format!("`{}` and `{name}` have the same token", other.name)));
        } else if let Some(other) = with_same_key {
            return Err(Error::input(format!("`{}` and `{name}` have the same key", other.name)));
        } else if let Some(Caller { name: other, .. }) = namesake {
            return Err(Error::input(format!(
                "the approvers `{other}` and `{name}` may be one person; give them names that differ before any `@`"
            )));
        } else if token.len() < 16 {
            warn_once(format!("the token of `{name}` is short enough to guess"));
        }
        let token_hash = blake3::hash(token.as_bytes());
        self.0.push(Arc::new(Caller { name, role, key, token_hash }));
        Ok(())
    }

    pub fn caller(&self, token: &[u8]) -> Option<Arc<Caller>> {
        let hash = blake3::hash(token);
        self.0.iter().find(|caller| caller.token_hash == hash).cloned()
    }

    pub fn approvers(&self) -> impl Iterator<Item = &Caller> {
        self.0.iter().map(|caller| &**caller).filter(|caller| caller.role == Some(Role::Approver))
    }

    /// What goes on record.
    pub(super) fn record(&self, hashes: &KeyedHashes) -> String {
        let entry = |caller: &Arc<Caller>| {
            json!({
                "name": caller.name,
                "role": caller.role,
                "key": caller.key.as_ref().map(SshKey::to_string),
                "token_mark": caller.token_mark(hashes),
            })
        };
        Value::from_iter(self.0.iter().map(entry)).to_string()
    }
}

fn read_entry(value: toml::Value) -> Result<(String, Option<Role>, Option<SshKey>), String> {
    const FORMS: &str =
        r#"expected "TOKEN", or { token = "TOKEN", role = "ROLE" } and perhaps a `key`"#;
    if let toml::Value::String(token) = value {
        return Ok((token, None, None));
    }
    let Ok(Entry { token: toml::Value::String(token), role, key }) = value.try_into() else {
        return Err(FORMS.into());
    };
    let role = role.parse().map_err(|_| "the role must be agent, approver, auditor or monitor")?;
    if key.is_some() && role != Role::Approver {
        return Err("only an approver has a `key`".into());
    }
    let key = key.map(|key| key.parse().map_err(|cause| format!("`key`: {cause}")));
    Ok((token, Some(role), key.transpose()?))
}
