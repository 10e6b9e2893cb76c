//! The routes, and what every request must pass to reach them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::json;
use tokio::sync::SemaphorePermit;

use super::shared::{self, aside};
use super::{holds, metrics, otlp, rights};
use crate::api::wire::{
    self, DecisionRequest, DecisionResponse, GateResult, Recorded, Refusal, ToolList,
};
use crate::api::{Caller, Health, Seq, Signal};
use crate::server::accept::{bearer_token, only_header, read_up_to};
use crate::server::connections::Activity;
use crate::support::word::Word;

const OPENAPI: &str = include_str!("openapi.json");
/// For the writer to answer `/healthz`.
const HEALTH_TIME: Duration = Duration::from_secs(10);

type Shared = State<Arc<shared::Shared>>;

pub fn router(service: Arc<shared::Shared>) -> Router {
    Router::new()
        .route("/v1/decisions", post(decide))
        .route("/v1/outcomes", post(record_outcome))
        .route("/v1/messages", post(record_message))
        .route("/v1/tool-lists", post(record_tool_list))
        .route(otlp::TRACES, post(receive_otlp))
        .route(otlp::LOGS, post(receive_otlp))
        .route("/v1/holds", get(holds::list))
        .route(rights::HOLD, get(holds::get))
        .route("/v1/holds/{id}/approve", post(holds::answer))
        .route("/v1/holds/{id}/reject", post(holds::answer))
        .route("/v1/caller", get(own_name))
        .route("/v1/checkpoint", get(checkpoint))
        .route("/v1/proofs/{seq}", get(proof))
        .route("/metrics", get(metrics))
        .route(
            "/openapi.json",
            get(async || ([(header::CONTENT_TYPE, "application/json")], OPENAPI)),
        )
        .fallback(async || Refusal::new(Refusal::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            Refusal::new(Refusal::WRONG_METHOD, "the route has no such method")
        })
        .layer(middleware::from_fn_with_state(Arc::clone(&service), admit))
        .route("/healthz", get(health))
        .with_state(service)
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(json!({"error": self.cause}))).into_response();
        response.headers_mut().extend(match self.status {
            Self::UNAUTHORIZED => {
                Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
            }
            Self::TOO_MANY => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        });
        response
    }
}

/// The request's caller, and its place among those in flight.
fn admission<'a>(
    service: &'a shared::Shared,
    request: &Request,
) -> GateResult<(Arc<Caller>, SemaphorePermit<'a>)> {
    let caller = bearer_token(request.headers())?.and_then(|token| service.handle.caller(token));
    let caller = caller
        .ok_or_else(|| Refusal::new(Refusal::UNAUTHORIZED, "a known bearer token is needed"))?;
    if let Some(connection) = request.extensions().get::<Arc<Activity>>() {
        connection.note_token();
    }
    let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    if route.is_some_and(|route| !rights::may_use(caller.role, route)) {
        let role = caller.role.map_or("no role".into(), |role| format!("the role {role}"));
        let cause = format!("`{}` has {role}, and may not use this route", caller.name);
        return Err(Refusal::new(Refusal::FORBIDDEN, cause));
    }
    let is_waiting = route == Some(rights::HOLD) && request.uri().query().is_some();
    let place = if is_waiting { &service.room_for_waiting } else { &service.room }.try_acquire();
    let place =
        place.map_err(|_| Refusal::new(Refusal::TOO_MANY, "too many requests are in flight"))?;
    Ok((caller, place))
}

async fn admit(State(service): Shared, mut request: Request, next: Next) -> Response {
    let response = match admission(&service, &request) {
        Ok((caller, _place)) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(refusal) if [otlp::TRACES, otlp::LOGS].contains(&request.uri().path()) => {
            otlp::failure(request.headers(), refusal)
        }
        Err(refusal) => refusal.into_response(),
    };
    if !response.status().is_success() {
        service.metrics.refusals.get_or_create(&[("status", response.status().as_u16())]).inc();
    }
    response
}

async fn own_name(Extension(caller): Extension<Arc<Caller>>) -> impl IntoResponse {
    Json(json!({"name": caller.name, "role": caller.role}))
}

async fn receive_otlp(
    State(service): Shared,
    Extension(caller): Extension<Arc<Caller>>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let signal = if head.uri.path() == otlp::LOGS { Signal::Logs } else { Signal::Traces };
    let received = async {
        let _place = service.room_for_traces.acquire().await;
        let most_bytes = service.otlp_body_bytes;
        let body =
            read_up_to(body, most_bytes).await?.ok_or_else(|| otlp::too_large(most_bytes))?;
        let format = otlp::wire_format(&head.headers)?;
        let headers = head.headers.clone();
        let traces = service.traces.clone();
        aside(move || {
            let receipt = traces.receive(
                &caller.name,
                signal,
                format,
                &otlp::unpacked(&headers, body, most_bytes)?,
            )?;
            Ok(otlp::success(signal, format, receipt))
        })
        .await
    };
    received.await.unwrap_or_else(|refusal| otlp::failure(&head.headers, refusal))
}

async fn decide(
    State(service): Shared,
    Extension(caller): Extension<Arc<Caller>>,
    request: Request,
) -> GateResult<Json<DecisionResponse>> {
    let key = only_header(request.headers(), "idempotency-key")?.map(<[u8]>::to_vec);
    if key.as_ref().is_some_and(|key| !(1..=255).contains(&key.len())) {
        return Err(Refusal::new(Refusal::BAD_REQUEST, "an idempotency key has 1 to 255 bytes"));
    }
    let question = DecisionRequest::parse(&service.read(request.into_body()).await?)?;
    let asked = Instant::now();
    let answer =
        service.handle.ask(move |gate| gate.decide(&caller.name, key.as_deref(), question)).await?;
    let label = match answer {
        DecisionResponse { replayed: true, .. } => "replayed",
        DecisionResponse { would_block: true, .. } => "would_block",
        DecisionResponse { decision, .. } => decision.word(),
    };
    service.metrics.decisions.get_or_create(&[("decision", label)]).inc();
    service.metrics.held.inc_by((answer.hold.is_some() && !answer.replayed).into());
    service.metrics.seconds.observe(asked.elapsed().as_secs_f64());
    Ok(Json(answer))
}

async fn record_outcome(
    State(service): Shared,
    Extension(caller): Extension<Arc<Caller>>,
    body: Body,
) -> GateResult<Json<Recorded>> {
    let report = wire::parse(&service.read(body).await?)?;
    let recorded =
        service.handle.ask(move |gate| gate.record_outcome(&caller.name, report)).await?;
    service.metrics.outcomes.inc();
    Ok(Json(recorded))
}

async fn record_message(
    State(service): Shared,
    Extension(caller): Extension<Arc<Caller>>,
    body: Body,
) -> GateResult<Json<Recorded>> {
    let message = wire::parse(&service.read(body).await?)?;
    service.handle.ask(move |gate| gate.record_message(&caller.name, message)).await.map(Json)
}

async fn record_tool_list(State(service): Shared, body: Body) -> GateResult<Json<Recorded>> {
    let ToolList { tools } = wire::parse(&service.read(body).await?)?;
    service.handle.ask(|gate| gate.record_tool_list(tools.0)).await.map(Json)
}

async fn checkpoint(State(service): Shared) -> GateResult<String> {
    service.handle.ask(|gate| gate.checkpoint()).await
}

async fn proof(State(service): Shared, Path(seq): Path<String>) -> GateResult<String> {
    let seq = seq
        .parse()
        .map_err(|_| Refusal::new(Refusal::BAD_REQUEST, "expected an event's number"))?;
    service.handle.ask(move |gate| gate.proof(Seq(seq))).await
}

async fn metrics(State(service): Shared) -> impl IntoResponse {
    let Health { ledger, approvals, problems, .. } = service.handle.health();
    service.metrics.problems.set(problems.len() as i64);
    service.metrics.recording.set(ledger.is_none().into());
    service.metrics.approvals_usable.set(approvals.is_none().into());
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], service.metrics.text())
}

async fn health(State(service): Shared) -> impl IntoResponse {
    // An empty job has the gate look at the file and the ledger now, and shows that the writer
    // lives. It takes no place among the requests in flight, which a stuck writer would fill.
    let answered = tokio::time::timeout(HEALTH_TIME, service.handle.ask(|_| Ok(()))).await;
    let Health { ledger, approvals, bad_approval_rows, problems } = service.handle.health();
    let ledger = match answered {
        Ok(Ok(())) => ledger,
        Ok(Err(refusal)) => ledger.or(Some(refusal.cause)),
        Err(_) => ledger.or(Some("the writer does not answer".into())),
    };
    let ok = ledger.is_none() && approvals.is_none();
    let status = if ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (
        status,
        Json(
            json!({"ok": ok, "ledger": ledger, "approvals": approvals, "bad_approval_rows": bad_approval_rows, "problems": problems}),
        ),
    )
}
