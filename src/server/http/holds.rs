//! The routes of holds.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, RawQuery, Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::shared::{Shared, aside};
use crate::api::wire::{self, AnswerRequest, GateResult, Refusal};
use crate::api::{Caller, HoldState, HoldStatus, Role, Seq, Time};

/// Proxies and clients give up on a silent request not much later.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub async fn list(State(shared): State<Arc<Shared>>) -> GateResult<Json<Value>> {
    Ok(Json(json!({"holds": aside(move || shared.holds.pending()).await?})))
}

pub async fn get(
    State(shared): State<Arc<Shared>>,
    Extension(caller): Extension<Arc<Caller>>,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
) -> GateResult<Response> {
    let id = hold_id(&id)?;
    let deadline = Instant::now() + wait_in(query.as_deref().unwrap_or_default())?;
    let sees_all = matches!(caller.role, Some(Role::Approver | Role::Auditor));
    let mut news = shared.handle.news();
    let mut is_stopping = shared.is_stopping.clone();
    loop {
        let state = shared.handle.ask(move |gate| gate.hold_state(id)).await?;
        if !sees_all && state.caller != caller.name {
            return Err(Refusal::new(Refusal::FORBIDDEN, format!("hold {id} is another caller's")));
        }
        if state.status != HoldStatus::Pending
            || Instant::now() >= deadline
            || *is_stopping.borrow()
        {
            // The nearest rows would give the approved patch away to an agent.
            return Ok(match sees_all {
                true => Json(aside(move || shared.holds.view(id)).await?).into_response(),
                false => Json(state).into_response(),
            });
        }
        let expiry = Instant::now() + state.expires.parse::<Time>()?.since(Time::now());
        tokio::select! {
            _ = news.changed() => {}
            _ = is_stopping.changed() => {}
            () = tokio::time::sleep_until(deadline.min(expiry)) => {}
        }
        // A flood of blocks is news too, and must not have every waiter ask after each.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn answer(
    State(shared): State<Arc<Shared>>,
    Extension(caller): Extension<Arc<Caller>>,
    Path(id): Path<String>,
    request: Request,
) -> GateResult<Json<HoldState>> {
    let id = hold_id(&id)?;
    let approves = request.uri().path().ends_with("/approve");
    let body = shared.read(request.into_body()).await?;
    let answer = if body.is_empty() { AnswerRequest::default() } else { wire::parse(&body)? };
    shared
        .handle
        .ask(move |gate| gate.answer_hold(&caller.name, id, approves, answer))
        .await
        .map(Json)
}

fn hold_id(text: &str) -> GateResult<Seq> {
    text.parse()
        .map(Seq)
        .map_err(|_| Refusal::new(Refusal::BAD_REQUEST, "expected a hold's number"))
}

fn wait_in(query: &str) -> GateResult<Duration> {
    if query.is_empty() {
        return Ok(Duration::ZERO);
    }
    let seconds = query.strip_prefix("wait=").and_then(|seconds| seconds.parse::<f64>().ok());
    match seconds.filter(|seconds| *seconds >= 0.0) {
        Some(seconds) => Ok(Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64()))),
        None => Err(Refusal::new(Refusal::BAD_REQUEST, "the only parameter is wait=SECONDS")),
    }
}
