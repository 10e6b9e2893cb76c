//! Who a client is, and who decides on its calls.

use axum::http::HeaderMap;
use reqwest::Url;
use serde::Deserialize;

use crate::Result;
use crate::api::wire::{GateResult, Refusal};
use crate::api::{GateHandle, Role};
use crate::server::accept::{bearer_token, only_header};
use crate::server::client::{self, RemoteGate};
use crate::server::mcp::decider::{Decider, OwnGate};
use crate::support::http;

pub enum Admission {
    Own {
        gate: GateHandle,
        needs_token: bool,
    },
    /// A client's token is its token at that gate. `own_token` stands in for those that show none.
    Remote {
        url: Url,
        client: reqwest::Client,
        own_token: Option<String>,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    pub name: String,
    token: Option<String>,
}

#[derive(Deserialize)]
struct Known {
    name: String,
    role: Option<Role>,
}

impl Admission {
    pub fn remote(url: Url, own_token: Option<String>) -> Result<Self> {
        Ok(Self::Remote { client: client::client_for(&url)?, url, own_token })
    }

    /// Whether a client gets in without showing a token.
    pub fn is_open(&self) -> bool {
        matches!(
            self,
            Self::Own { needs_token: false, .. } | Self::Remote { own_token: Some(_), .. }
        )
    }

    /// It is asked for every request, so that a token which has been withdrawn opens nothing more.
    pub async fn identify(&self, headers: &HeaderMap) -> GateResult<Identity> {
        let shown = bearer_token(headers)?.map(|token| String::from_utf8_lossy(token).into_owned());
        self.check_browser(headers)?;
        self.owner_of(shown).await
    }

    /// A gate that is away has withdrawn nothing.
    pub async fn is_withdrawn(&self, identity: &Identity) -> bool {
        match self.owner_of(identity.token.clone()).await {
            Ok(owner) => owner != *identity,
            Err(refusal) => [Refusal::UNAUTHORIZED, Refusal::FORBIDDEN].contains(&refusal.status),
        }
    }

    async fn owner_of(&self, shown: Option<String>) -> GateResult<Identity> {
        let unknown = || Refusal::new(Refusal::UNAUTHORIZED, "a known bearer token is needed");
        let (Known { name, role }, token) = match self {
            Self::Own { needs_token: false, .. } => {
                return Ok(Identity { name: OwnGate::NAMELESS_CALLER.into(), token: None });
            }
            Self::Own { gate, .. } => {
                let token = shown.ok_or_else(unknown)?;
                let caller = gate.caller(token.as_bytes()).ok_or_else(unknown)?;
                (Known { name: caller.name.clone(), role: caller.role }, Some(token))
            }
            Self::Remote { url, client, own_token } => {
                let token = shown.or_else(|| own_token.clone()).ok_or_else(unknown)?;
                let request = client.get(http::join(url, "v1/caller")).bearer_auth(&token);
                (client::exchange(url, request).await?, Some(token))
            }
        };
        if let Some(role) = role.filter(|role| *role != Role::Agent) {
            let cause = format!("`{name}` has the role {role}, and is no agent");
            return Err(Refusal::new(Refusal::FORBIDDEN, cause));
        }
        Ok(Identity { name, token })
    }

    /// Any web page can have its reader's browser send requests to this machine, under a name of the page's own.
    fn check_browser(&self, headers: &HeaderMap) -> GateResult<()> {
        let is_local = |address: &str| Url::parse(address).is_ok_and(|url| http::is_loopback(&url));
        let header =
            |name| only_header(headers, name).map(|value| value.map(String::from_utf8_lossy));
        if header("origin")?.is_some_and(|origin| !is_local(&origin)) {
            return Err(Refusal::new(
                Refusal::FORBIDDEN,
                "web pages of other hosts may not call this",
            ));
        }
        if self.is_open()
            && !header("host")?.is_some_and(|host| is_local(&format!("http://{host}")))
        {
            let cause = "clients need no token here, so they must ask for a loopback address";
            return Err(Refusal::new(Refusal::FORBIDDEN, cause));
        }
        Ok(())
    }

    pub fn decider(&self, identity: &Identity) -> Result<Box<dyn Decider>> {
        Ok(match self {
            Self::Own { gate, .. } => Box::new(OwnGate {
                handle: gate.clone(),
                caller: identity.name.clone(),
                token: identity.token.clone(),
            }),
            Self::Remote { url, .. } => {
                Box::new(RemoteGate::new(url.clone(), identity.token.clone().unwrap_or_default())?)
            }
        })
    }

    /// Whether our own gate can no longer record.
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Own { gate, .. } if gate.health().ledger.is_some())
    }
}
