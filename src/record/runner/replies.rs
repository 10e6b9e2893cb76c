//! The recorded replies that a run may use in place of asking again.

use std::collections::HashMap;

use super::plan::Plan;
use crate::Result;
use crate::ledger::Seq;
use crate::ledger::proof::Hash;
use crate::policy::prompt::ChatRequest;
use crate::record::model::Client;
use crate::store::{Recorder, RunKey, Stored, keys, slot};

/// A recorded reply: the server's body, or why the request failed.
#[derive(Clone)]
pub struct Held {
    pub seq: Seq,
    pub key: RunKey,
    pub body: Result<String, String>,
}

pub struct Replies<'a> {
    client: &'a Client,
    plan: &'a Plan,
    /// By the hash of the request as it was sent, and the repeat.
    known: HashMap<(Hash, u32), Held>,
}

impl<'a> Replies<'a> {
    pub fn new(client: &'a Client, plan: &'a Plan) -> Self {
        Self { client, plan, known: HashMap::new() }
    }

    pub fn insert(&mut self, held: Held, repeat: u32) {
        self.known.insert((held.key.prompt_hash, repeat), held);
    }

    /// Keeps an event of the run that is being resumed, if it is a reply that can be used.
    pub fn remember(&mut self, stored: &Stored) -> Result<()> {
        if let Ok(reply) = stored.reply()
            && self.is_usable(stored, &reply.key, reply.repeat)
        {
            self.insert(Held::of(stored)?, reply.repeat);
        }
        Ok(())
    }

    /// A reply that this run has got or found already.
    pub fn get(&self, request: &ChatRequest, repeat: u32) -> Option<&Held> {
        request.hashes().find_map(|hash| self.known.get(&(hash, repeat)))
    }

    /// A reply of this run, or one that this ledger itself got from the same version of the model.
    pub fn find(
        &mut self,
        recorder: &Recorder,
        request: &ChatRequest,
        repeat: u32,
    ) -> Result<Option<Held>> {
        if let Some(held) = self.get(request, repeat) {
            return Ok(Some(held.clone()));
        }
        let Some(version) = &self.client.version else { return Ok(None) };
        for prompt_hash in request.hashes() {
            let key = RunKey {
                model_version: version.id.clone(),
                prompt_hash,
                tool_config_hash: self.plan.tools.hash,
            };
            for stored in recorder.near(keys::run_key(&key)) {
                let stored = stored?;
                if stored.event.copy_of.is_none() && self.is_usable(&stored, &key, repeat) {
                    let held = Held::of(&stored)?;
                    self.insert(held.clone(), repeat);
                    return Ok(Some(held));
                }
            }
        }
        Ok(None)
    }

    fn is_usable(&self, stored: &Stored, key: &RunKey, repeat: u32) -> bool {
        // The hash of a request that went without its seed does not tell which seed was asked for.
        let exchange = stored.reply().ok().and_then(|reply| reply.exchange());
        stored.answers(self.client.model(), key, repeat)
            && exchange.is_some_and(|exchange| exchange.sampling == self.plan.sampling_of(repeat))
            && !stored.is_error_in_completion()
    }
}

impl Held {
    fn of(stored: &Stored) -> Result<Self> {
        Ok(Self {
            seq: stored.seq(),
            key: stored.reply()?.key.clone(),
            body: stored
                .text(slot::CONTENT)?
                .map(Into::into)
                .map_err(|absence| absence.to_string()),
        })
    }
}
