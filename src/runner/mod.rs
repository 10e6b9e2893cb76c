//! `run`: querying a model and recording its trials, so that the same command can resume.

mod documents;
mod plan;
mod session;

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use serde::Serialize;

pub use plan::{Method, Plan};

use self::plan::Slot;
use self::session::{Pending, Session};
use crate::event::Recorder;
use crate::model::{Answer, Client};
use crate::pipeline::prompt::ChatRequest;
use crate::progress::Progress;
use crate::{Error, Result, http};

#[derive(Debug, Default, Serialize)]
pub struct RunSummary {
    pub run: String,
    pub trials: u64,
    pub new_trials: u64,
    pub model_calls: u64,
    pub reused_replies: u64,
    pub errors: u64,
    pub first_error: Option<String>,
    pub finished: bool,
}

/// Records every trial of the plan that its run still lacks.
pub async fn run(recorder: &mut Recorder, client: &Client, plan: &Plan) -> Result<RunSummary> {
    let mut session = Session::open(recorder, client, plan)?;
    let mut interrupted = std::pin::pin!(http::interruption());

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
    ask_all(&mut session, client, asks, &mut interrupted, Session::record_reply).await?;

    let asks = session.missing_verdicts()?;
    ask_all(
        &mut session,
        client,
        asks,
        &mut interrupted,
        |session, request, pending: &Pending, answer| {
            session.record_verdict(request, pending, answer)
        },
    )
    .await?;
    session.finish()
}

/// Sends the requests, so many at a time. Each answer is durable before it counts as progress, and
/// before the request that takes its place is sent.
async fn ask_all<'a, T>(
    session: &mut Session<'a>,
    client: &Client,
    asks: Vec<(ChatRequest, T)>,
    interrupted: &mut (impl Future<Output = ()> + Unpin),
    record: impl Fn(&mut Session<'a>, &ChatRequest, &T, Answer) -> Result<()>,
) -> Result<()> {
    let progress = Progress::new("requests", Some(asks.len() as u64));
    let ask =
        async |(request, purpose): (ChatRequest, T)| (client.ask(&request).await, request, purpose);
    let mut answers = stream::iter(asks).map(ask).buffer_unordered(session.plan.concurrency);
    let mut ticks = tokio::time::interval(std::time::Duration::from_millis(100));
    loop {
        tokio::select! {
            biased;
            () = &mut *interrupted => {
                return Err(Error::input("interrupted; every reply so far is recorded")
                    .with_hint("run the same command to resume"));
            }
            next = answers.next() => {
                let Some((answer, request, purpose)) = next else { return Ok(()) };
                record(session, &request, &purpose, answer?)?;
                session.recorder.writer.commit()?;
                progress.advance(1);
            }
            _ = ticks.tick() => session.recorder.writer.tick()?,
        }
    }
}
