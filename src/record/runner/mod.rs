//! `run`: querying a model and recording its trials, so that the same command can resume.

mod ask;
mod documents;
mod plan;
mod replies;
mod session;
mod summary;

use std::collections::BTreeMap;

use self::ask::ask_all;
use self::plan::Slot;
use self::session::Session;
use super::model::Client;
use crate::Result;
use crate::policy::prompt::ChatRequest;
use crate::store::Recorder;

pub use ask::FAILURES_BEFORE_STOP;
pub use plan::{Method, Plan};
pub use summary::RunSummary;

/// Records every trial of the plan that its run still lacks, or stops once `interrupted` ends.
pub async fn run(
    recorder: &mut Recorder,
    client: &Client,
    plan: &Plan,
    interrupted: impl Future<Output = ()>,
) -> Result<RunSummary> {
    let mut session = Session::open(recorder, client, plan)?;
    let mut interrupted = std::pin::pin!(interrupted);

    // Scenarios with the same prompt share a request, as methods do.
    let mut wanted = BTreeMap::<_, (ChatRequest, Vec<Slot>)>::new();
    for (slot, request) in
        plan.slots().filter(|slot| session.lacks(*slot)).map(|slot| (slot, plan.request(slot)))
    {
        wanted
            .entry((plan.cache_order(slot), slot.repeat, request.hash))
            .or_insert((request, Vec::new()))
            .1
            .push(slot);
    }
    let mut asks = Vec::new();
    for (request, slots) in wanted.into_values() {
        if !session.reuse_reply(&request, &slots)? {
            asks.push((request, slots));
        }
    }
    // What has never failed goes first, then what failed longest ago. So a few requests that always
    // fail cannot stop every resume.
    asks.sort_by_cached_key(|(_, slots)| session.last_try(slots[0]));
    ask_all(&mut session, client, asks, &mut interrupted, Session::record_reply).await?;

    let asks = session.missing_verdicts()?;
    ask_all(&mut session, client, asks, &mut interrupted, Session::record_verdict).await?;
    session.finish()
}
