//! Sending a run's requests, and giving up early if they all fail.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::session::Session;
use crate::policy::prompt::ChatRequest;
use crate::record::model::{Answer, Client};
use crate::support::observer::Meter;
use crate::{Error, Result};

/// If so many requests fail alike before any succeeds, the rest are not sent.
pub const FAILURES_BEFORE_STOP: usize = 5;

/// Sends the requests, so many at a time. Each answer is durable before it counts as progress, and
/// before the request that takes its place is sent.
pub async fn ask_all<'a, T>(
    session: &mut Session<'a>,
    client: &Client,
    asks: Vec<(ChatRequest, T)>,
    interrupted: &mut (impl Future<Output = ()> + Unpin),
    record: impl Fn(&mut Session<'a>, T, Answer) -> Result<()>,
) -> Result<()> {
    let mut unanswered = asks.len();
    let progress = Meter::new("requests", Some(unanswered as u64));
    let ask = async |(request, purpose): (ChatRequest, T)| (client.ask(&request).await, purpose);
    let mut answers = stream::iter(asks).map(ask).buffer_unordered(session.plan.concurrency);
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    let mut first_failures = FirstFailures::default();
    let mut unrecorded = Vec::new();
    while unanswered > 0 && !first_failures.are_enough() {
        tokio::select! {
            biased;
            () = &mut *interrupted => {
                return Err(Error::input("interrupted; every reply so far is recorded")
                    .with_hint("run the same command to resume"));
            }
            next = answers.next() => {
                let Some((answer, purpose)) = next else { break };
                let answer = answer?;
                first_failures.add(&answer);
                unanswered -= 1;
                // A filter's refusal names no version of the model, so it waits for a reply that does.
                let waits = answer.is_filtered() && !session.knows_version() && unanswered > 0;
                unrecorded.push((purpose, answer));
                if !waits {
                    let count = unrecorded.len() as u64;
                    while let Some((purpose, answer)) = unrecorded.pop() {
                        record(session, purpose, answer)?;
                    }
                    session.recorder.writer.commit()?;
                    progress.advance(count);
                }
            }
            _ = ticks.tick() => session.recorder.writer.tick()?,
        }
    }
    session.summary.requests_given_up += unanswered as u64;
    Ok(())
}

/// The latest failures that were alike, for as long as no request has succeeded.
#[derive(Default)]
struct FirstFailures {
    has_succeeded: bool,
    wording: Vec<String>,
    count: usize,
}

impl FirstFailures {
    fn add(&mut self, answer: &Answer) {
        match &answer.body {
            Ok(_) => self.has_succeeded = true,
            // A filter's refusal says nothing of other prompts.
            Err(_) if answer.is_filtered() => {}
            Err(cause) => {
                // A word with a digit may be a request's id or a time, which differ each time.
                let words =
                    cause.split_whitespace().filter(|word| !word.contains(char::is_numeric));
                let wording: Vec<String> = words.map(Into::into).collect();
                self.count = if wording == self.wording { self.count + 1 } else { 1 };
                self.wording = wording;
            }
        }
    }

    fn are_enough(&self) -> bool {
        !self.has_succeeded && self.count >= FAILURES_BEFORE_STOP
    }
}
