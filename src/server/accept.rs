//! Taking HTTP connections, within limits.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, Request};
use axum::response::Response;
use futures_util::StreamExt;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;

use super::connections::{Activity, Connections};
use crate::api::wire::{GateResult, Refusal};
use crate::support::observer;

/// For a request's head, which on an idle connection is the next request's, and then for its body.
const READ_TIME: Duration = Duration::from_secs(30);
const TIME_TO_FINISH: Duration = Duration::from_secs(5);
/// So much of a body that is too large is still read, so that its sender hears the refusal.
const MOST_BYTES_DRAINED: usize = 256 << 20;

/// The standard library lets 128 connections wait to be accepted. A burst overflows that, and each
/// caller who then connects loses a second.
pub fn with_long_queue(listener: TcpListener) -> std::io::Result<tokio::net::TcpListener> {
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
pub async fn accept(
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

/// The value of a header that may be given once.
pub fn only_header<'a>(headers: &'a HeaderMap, name: &str) -> GateResult<Option<&'a [u8]>> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (value, None) => Ok(value.map(HeaderValue::as_bytes)),
        _ => Err(Refusal::new(Refusal::BAD_REQUEST, format!("the header {name} is given twice"))),
    }
}

pub fn bearer_token(headers: &HeaderMap) -> GateResult<Option<&[u8]>> {
    let value = only_header(headers, "authorization")?.and_then(|value| value.split_at_checked(7));
    let token = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
    Ok(token.map(|(_, token)| token.trim_ascii()))
}

/// `None` if the body has more than so many bytes.
pub async fn read_up_to(body: Body, most_bytes: usize) -> GateResult<Option<Vec<u8>>> {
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
