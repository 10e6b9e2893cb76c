//! A gate as a long-running service. Threads beside it read its files again, tell a webhook and ask
//! witnesses. None of them can delay a decision.

mod holds;
mod reload;
mod webhook;
mod witnesses;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use self::reload::Reloader;
use super::{Gate, GateOptions, Ledger, files, publish};
use crate::gate::{HoldOptions, Tokens};
use crate::policy::tool::ToolConfig;
use crate::support::observer;
use crate::{Error, Result};

pub use self::holds::HoldReader;
pub use self::reload::ReloadTrigger;
pub use self::webhook::Webhook;

#[derive(Default)]
pub struct ServiceOptions {
    pub tokens: TokenSource,
    pub holds: Option<HoldOptions>,
    pub webhook: Option<Webhook>,
    /// Each one's address and verifier key.
    pub witnesses: Vec<(String, String)>,
    pub witness_every: Duration,
    /// With no tool file, it knows only the tools that an MCP server lists.
    pub is_for_mcp: bool,
}

#[derive(Default)]
pub enum TokenSource {
    #[default]
    None,
    Single(Tokens),
    File(PathBuf),
}

pub struct Service {
    pub gate: Gate,
    pub reload: ReloadTrigger,
    pub holds: HoldReader,
    webhook: Option<Webhook>,
}

impl Ledger {
    pub(crate) fn service(
        &self,
        options: &GateOptions,
        service: ServiceOptions,
    ) -> Result<Service> {
        let _observed = self.observed();
        let default_tools =
            if service.is_for_mcp { ToolConfig::empty } else { ToolConfig::benchmark };
        let mut policy = options.load(default_tools, self.encoding)?;
        let mut tokens_file = None;
        policy.tokens = Arc::new(match service.tokens {
            TokenSource::None => Tokens::default(),
            TokenSource::Single(tokens) => tokens,
            TokenSource::File(path) => {
                files::named_file(tokens_file.insert(path), |_, text| Tokens::parse(text))?
            }
        });
        policy.holds = service.holds;
        let approvers = policy.tokens.approvers().count();
        if let Some(holds) = policy.holds.filter(|holds| approvers < holds.quorum as usize) {
            let cause = format!(
                "the quorum is {}, and the tokens name {approvers} approvers",
                holds.quorum
            );
            return Err(Error::input(cause)
                .with_hint(r#"give --tokens a file with lines such as ann = { token = "...", role = "approver" }"#));
        }
        let witnesses = publish::remotes(&service.witnesses)?;
        let reloader = Reloader::new(options, tokens_file.as_deref(), &policy);

        // Before the gate starts, so that what is wrong from the start is told too.
        let told_up_to = service.webhook.as_ref().map(|_| Webhook::cursor(self)).transpose()?;
        let gate = self.start_gate(policy)?;
        let handle = gate.handle();
        let (reload, read_again) = reloader.for_gate(handle.clone());
        in_background(read_again)?;
        if let Some((webhook, told_up_to)) = service.webhook.clone().zip(told_up_to) {
            in_background(webhook.for_gate(self, &options.run, told_up_to, handle.clone())?)?;
        }
        for witness in witnesses {
            let (ledger, handle) = (self.clone(), handle.clone());
            in_background(move || {
                witnesses::keep_asking(&ledger, &handle, witness, service.witness_every)
            })?;
        }
        let holds = HoldReader::new(self.clone(), handle.clone());
        Ok(Service { gate, reload, holds, webhook: service.webhook })
    }
}

/// The work ends once it finds that the gate has. Nothing waits for that, since it may be waiting for a network.
fn in_background(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().spawn(observer::inherited(work)).map(drop).map_err(Error::io)
}

impl Service {
    /// It fails if the gate has been unable to record.
    pub fn close(self) -> Result<()> {
        let Some(cause) = self.gate.handle().health().ledger else { return self.gate.close() };
        if let Some(webhook) = &self.webhook {
            webhook.tell_of_failure(&cause);
        }
        Err(Error::io(cause)
            .within("the gate cannot record, so it has stopped")
            .with_hint("remove the cause and start it again; every call that it answered is kept"))
    }
}
