//! `serve`: the gate behind HTTP.

mod desk;
mod metrics;
mod routes;
mod tokens;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;

pub use self::tokens::Tokens;
use super::Gate;
use crate::{Error, Result, http};

/// For a request's head, which on an idle connection is the next request's, and then for its body.
const READ_TIME: Duration = Duration::from_secs(30);
const TIME_TO_FINISH: Duration = Duration::from_secs(5);

pub struct Limits {
    pub body_bytes: usize,
    pub in_flight: usize,
}

/// Answers until the process is asked to stop, and then finishes the requests under way. `ready` is
/// called once that signal would be heard.
pub fn serve(
    mut gate: Gate<'_>,
    listener: TcpListener,
    (tokens, limits): (Tokens, Limits),
    ready: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (runtime, (desk, queue)) = (http::runtime()?, desk::open());
    let app = routes::router(Arc::new(routes::Service {
        health: Arc::clone(&queue.health),
        metrics: metrics::Metrics::new(),
        room: Semaphore::new(limits.in_flight),
        body_bytes: limits.body_bytes,
        desk,
        tokens,
    }));
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || queue.work(&mut gate));
        let served = runtime.block_on(async {
            let stop = http::interruption();
            listener.set_nonblocking(true).map_err(Error::io)?;
            let listener = tokio::net::TcpListener::from_std(listener).map_err(Error::io)?;
            ready()?;
            accept(listener, app, stop).await;
            Ok(())
        });
        // With its tasks go the last desks, which ends the writer.
        drop(runtime);
        writer.join().map_err(|_| Error::io("the gate's writer stopped")).and(served)
    })
}

/// In place of `axum::serve`, which would wait for a silent client without end.
async fn accept(
    mut listener: tokio::net::TcpListener,
    app: axum::Router,
    stop: impl Future<Output = ()>,
) {
    let (connections, mut stop) = (GracefulShutdown::new(), std::pin::pin!(stop));
    let mut protocol = hyper::server::conn::http1::Builder::new();
    protocol.timer(TokioTimer::new()).header_read_timeout(READ_TIME);
    loop {
        let (stream, _) = tokio::select! {
            () = &mut stop => break,
            accepted = axum::serve::Listener::accept(&mut listener) => accepted,
        };
        // Without it answers are only slower.
        let _ = stream.set_nodelay(true);
        let service = TowerToHyperService::new(app.clone());
        tokio::spawn(connections.watch(protocol.serve_connection(TokioIo::new(stream), service)));
    }
    drop(listener);
    if tokio::time::timeout(TIME_TO_FINISH, connections.shutdown()).await.is_err() {
        crate::progress::warn("stopped without waiting for a request that was still coming in");
    }
}
