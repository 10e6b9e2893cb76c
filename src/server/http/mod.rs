//! `serve`: the gate behind HTTP.

mod connections;
mod metrics;
mod otlp;
mod routes;
mod tokens;

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Request;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;

use self::connections::{Activity, Connections};
use self::routes::READ_TIME;
use super::signals;
use crate::api::{Gate, GateHandle, TraceReceiver};
use crate::support::{http, observer};
use crate::{Error, Result};

pub use self::tokens::Tokens;

const TIME_TO_FINISH: Duration = Duration::from_secs(5);
/// How long a gate that cannot record goes on answering, so that requests that were already on
/// their way get a 503 with the cause and not a reset.
const TIME_TO_REFUSE: Duration = Duration::from_secs(1);

const EXPORTS_AT_ONCE: usize = 4;

pub struct Limits {
    pub body_bytes: usize,
    pub otlp_body_bytes: usize,
    pub in_flight: usize,
}

/// Answers until the process is asked to stop or the gate cannot record, and then finishes the
/// requests under way. `ready` is called once a signal to stop would be heard.
pub fn serve(
    gate: &Gate,
    listener: TcpListener,
    tokens: Tokens,
    limits: Limits,
    ready: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let traces = gate.trace_receiver()?;
    let gate = gate.handle();
    let app = routes::router(Arc::new(routes::Service {
        handle: gate.clone(),
        metrics: metrics::Metrics::new(),
        room: Semaphore::new(limits.in_flight),
        body_bytes: limits.body_bytes,
        traces: traces.clone(),
        room_for_traces: Semaphore::new(EXPORTS_AT_ONCE),
        otlp_body_bytes: limits.otlp_body_bytes,
        tokens,
    }));
    http::runtime()?.block_on(async {
        tokio::spawn(keep_trials_current(traces.clone()));
        let interrupted = signals::interruption();
        let stop = async {
            tokio::select! {
                () = interrupted => {}
                () = failure_of(gate) => {}
            }
        };
        let listener = with_long_queue(listener).map_err(Error::io)?;
        let connections = Connections::within_file_limit(limits.in_flight);
        ready()?;
        accept(listener, connections, app, stop).await;
        Ok::<_, Error>(())
    })?;
    traces.finish()
}

/// A long conversation's spans wait a little for their trial, and no request may come to end that.
async fn keep_trials_current(traces: TraceReceiver) {
    loop {
        let traces = traces.clone();
        let tick = move || {
            if let Err(error) = traces.tick() {
                observer::warn_once(format!("some received spans are in no trial yet: {error}"));
            }
        };
        // It fails only if the program is ending.
        let _ = tokio::task::spawn_blocking(observer::inherited(tick)).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Ends a moment after the gate has found that it cannot record.
async fn failure_of(gate: &GateHandle) {
    while gate.health().ledger.is_none() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    tokio::time::sleep(TIME_TO_REFUSE).await;
}

/// The standard library lets 128 connections wait to be accepted. A burst overflows that, and each
/// caller who then connects loses a second.
fn with_long_queue(listener: TcpListener) -> std::io::Result<tokio::net::TcpListener> {
    listener.set_nonblocking(true)?;
    #[cfg(unix)]
    {
        let socket = std::os::fd::OwnedFd::from(listener);
        tokio::net::TcpSocket::from_std_stream(socket.into()).listen(4096)
    }
    #[cfg(not(unix))]
    tokio::net::TcpListener::from_std(listener)
}

/// In place of `axum::serve`, which takes any number of connections and waits for a silent client
/// without end.
async fn accept(
    mut listener: tokio::net::TcpListener,
    mut connections: Connections,
    app: axum::Router,
    stop: impl Future<Output = ()>,
) {
    let graceful = GracefulShutdown::new();
    let mut stop = std::pin::pin!(stop);
    let mut protocol = hyper::server::conn::http1::Builder::new();
    protocol.timer(TokioTimer::new()).header_read_timeout(READ_TIME);
    loop {
        let next = async {
            let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
            (stream, connections.make_room().await)
        };
        let (stream, slot) = tokio::select! {
            () = &mut stop => break,
            accepted = next => accepted,
        };
        // Without it answers are only slower.
        let _ = stream.set_nodelay(true);
        let service = tracked(app.clone(), Arc::clone(&slot.activity));
        let served = graceful.watch(protocol.serve_connection(TokioIo::new(stream), service));
        tokio::spawn(async move {
            tokio::select! {
                // It was idle when it was chosen, and must not begin a request now.
                biased;
                () = slot.activity.evicted() => {}
                _ = served => {}
            }
            drop(slot);
        });
    }
    drop(listener);
    if tokio::time::timeout(TIME_TO_FINISH, graceful.shutdown()).await.is_err() {
        observer::warn("stopped without waiting for a request that was still coming in");
    }
}

/// The routes for one connection, with each request reported to its `activity`.
fn tracked(
    app: axum::Router,
    activity: Arc<Activity>,
) -> impl Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send> {
    let app = TowerToHyperService::new(app);
    service_fn(move |mut request: Request<Incoming>| {
        let activity = Arc::clone(&activity);
        request.extensions_mut().insert(Arc::clone(&activity));
        let response = app.call(request);
        async move {
            let response = response.await;
            activity.end_request();
            response
        }
    })
}
