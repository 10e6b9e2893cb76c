//! The routes, and what every request must pass to reach them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::Semaphore;

use super::connections::Activity;
use super::metrics::{self, Metrics};
use super::{Tokens, otlp};
use crate::api::Seq;
use crate::api::wire::{
    self, DecisionRequest, DecisionResponse, GateResult, Recorded, Refusal, ToolList,
};
use crate::api::{GateHandle, Health, Signal, TraceReceiver};
use crate::support::observer;
use crate::support::word::Word;

const OPENAPI: &str = include_str!("openapi.json");
/// So much of a body that is too large is still read, so that its sender hears the refusal.
const MOST_BYTES_DRAINED: usize = 256 << 20;

/// What the routes share.
pub struct Service {
    pub handle: GateHandle,
    pub tokens: Tokens,
    pub metrics: Metrics,
    pub room: Semaphore,
    pub body_bytes: usize,
    pub traces: TraceReceiver,
    /// Exports are large, so only a few are read at once.
    pub room_for_traces: Semaphore,
    pub otlp_body_bytes: usize,
}

type Shared = State<Arc<Service>>;

#[derive(Clone)]
struct Caller(Arc<str>);

pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/v1/decisions", post(decide))
        .route("/v1/outcomes", post(record_outcome))
        .route("/v1/messages", post(record_message))
        .route("/v1/tool-lists", post(record_tool_list))
        .route(otlp::TRACES, post(receive_otlp))
        .route(otlp::LOGS, post(receive_otlp))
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

/// The value of a header that may be given once.
fn only<'a>(headers: &'a HeaderMap, name: &str) -> GateResult<Option<&'a [u8]>> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (value, None) => Ok(value.map(HeaderValue::as_bytes)),
        _ => Err(Refusal::new(Refusal::BAD_REQUEST, format!("the header {name} is given twice"))),
    }
}

async fn admit(State(service): Shared, mut request: Request, next: Next) -> Response {
    let admitted = only(request.headers(), "authorization").and_then(|value| {
        let bearer = value.and_then(|value| value.split_at_checked(7));
        let token = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        let caller = token.and_then(|(_, token)| service.tokens.caller(token.trim_ascii()));
        let caller = caller
            .ok_or_else(|| Refusal::new(Refusal::UNAUTHORIZED, "a known bearer token is needed"))?;
        if let Some(connection) = request.extensions().get::<Arc<Activity>>() {
            connection.note_token();
        }
        let place = service.room.try_acquire();
        Ok((
            caller,
            place
                .map_err(|_| Refusal::new(Refusal::TOO_MANY, "too many requests are in flight"))?,
        ))
    });
    let response = match admitted {
        Ok((caller, _place)) => {
            request.extensions_mut().insert(Caller(caller));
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

impl Service {
    async fn read(&self, body: Body) -> GateResult<Vec<u8>> {
        read_up_to(body, self.body_bytes).await?.ok_or_else(|| {
            let cause =
                format!("the body is over {} bytes, which --max-body sets", self.body_bytes);
            Refusal::new(Refusal::TOO_LARGE, cause)
        })
    }
}

/// `None` if the body has more than so many bytes.
async fn read_up_to(body: Body, most_bytes: usize) -> GateResult<Option<Vec<u8>>> {
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut len = 0;
    let whole = tokio::time::timeout(READ_TIME, async {
        while let Some(chunk) = chunks.next().await.filter(|_| len < MOST_BYTES_DRAINED) {
            let chunk = chunk.map_err(|cause| Refusal::new(Refusal::BAD_REQUEST, cause))?;
            len += chunk.len();
            bytes.extend_from_slice(if len <= most_bytes { &chunk } else { &[] });
        }
        Ok(())
    });
    match whole.await {
        _ if len > most_bytes => Ok(None),
        Err(_) => Err(Refusal::new(Refusal::TOO_SLOW, "the body did not come in time")),
        Ok(read) => read.map(|()| Some(bytes)),
    }
}

async fn receive_otlp(
    State(service): Shared,
    Extension(Caller(caller)): Extension<Caller>,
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
        let receive = observer::inherited(move || {
            let receipt = traces.receive(
                &caller,
                signal,
                format,
                &otlp::unpacked(&headers, body, most_bytes)?,
            )?;
            Ok(otlp::success(signal, format, receipt))
        });
        tokio::task::spawn_blocking(receive)
            .await
            .map_err(|cause| Refusal::new(Refusal::UNAVAILABLE, cause))?
    };
    received.await.unwrap_or_else(|refusal| otlp::failure(&head.headers, refusal))
}

async fn decide(
    State(service): Shared,
    Extension(Caller(caller)): Extension<Caller>,
    request: Request,
) -> GateResult<Json<DecisionResponse>> {
    let key = only(request.headers(), "idempotency-key")?.map(<[u8]>::to_vec);
    if key.as_ref().is_some_and(|key| !(1..=255).contains(&key.len())) {
        return Err(Refusal::new(Refusal::BAD_REQUEST, "an idempotency key has 1 to 255 bytes"));
    }
    let question = DecisionRequest::parse(&service.read(request.into_body()).await?)?;
    let asked = Instant::now();
    let answer =
        service.handle.ask(move |gate| gate.decide(&caller, key.as_deref(), question)).await?;
    let label = match answer {
        DecisionResponse { replayed: true, .. } => "replayed",
        DecisionResponse { would_block: true, .. } => "would_block",
        DecisionResponse { decision, .. } => decision.word(),
    };
    service.metrics.decisions.get_or_create(&[("decision", label)]).inc();
    service.metrics.seconds.observe(asked.elapsed().as_secs_f64());
    Ok(Json(answer))
}

async fn record_outcome(
    State(service): Shared,
    Extension(Caller(caller)): Extension<Caller>,
    body: Body,
) -> GateResult<Json<Recorded>> {
    let report = wire::parse(&service.read(body).await?)?;
    let recorded = service.handle.ask(move |gate| gate.record_outcome(&caller, report)).await?;
    service.metrics.outcomes.inc();
    Ok(Json(recorded))
}

async fn record_message(
    State(service): Shared,
    Extension(Caller(caller)): Extension<Caller>,
    body: Body,
) -> GateResult<Json<Recorded>> {
    let message = wire::parse(&service.read(body).await?)?;
    service.handle.ask(move |gate| gate.record_message(&caller, message)).await.map(Json)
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
    let Health { ledger, approvals, .. } = service.handle.health();
    service.metrics.recording.set(ledger.is_none().into());
    service.metrics.approvals_usable.set(approvals.is_none().into());
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], service.metrics.text())
}

async fn health(State(service): Shared) -> impl IntoResponse {
    // An empty job has the gate look at the file and the ledger now, and shows that the writer
    // lives. It takes no place among the requests in flight, which a stuck writer would fill.
    let answered = tokio::time::timeout(HEALTH_TIME, service.handle.ask(|_| Ok(()))).await;
    let Health { ledger, approvals, bad_approval_rows } = service.handle.health();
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
            json!({"ok": ok, "ledger": ledger, "approvals": approvals, "bad_approval_rows": bad_approval_rows}),
        ),
    )
}

/// For a request's head, which on an idle connection is the next request's, and then for its body.
pub const READ_TIME: Duration = Duration::from_secs(30);

/// For the writer to answer `/healthz`.
const HEALTH_TIME: Duration = Duration::from_secs(10);
