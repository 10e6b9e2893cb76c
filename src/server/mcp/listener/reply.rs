//! Our HTTP response to a client's request: one JSON message if that is all, and else a stream of events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::sessions::Session;
use super::streams::Delivery;
use crate::server::mcp::message::{self, CANCELLED};
use crate::server::mcp::pipes::Event;
use crate::server::mcp::requests::Id;

/// A held call may wait for minutes, and clients and balancers give up on a silent connection.
const KEEP_ALIVE: Duration = Duration::from_secs(3);
pub const HEADER_MISMATCH: ErrorCode = ErrorCode(-32020);

/// A response that is due. If it is dropped before that has come, the client has hung up.
pub struct Awaited {
    pub session: Arc<Session>,
    pub deliveries: UnboundedReceiver<Delivery>,
    /// As the server sees it. It is null for the session's own stream.
    pub id: Value,
    /// As the client gave it.
    pub clients_id: Value,
}

impl Drop for Awaited {
    fn drop(&mut self) {
        let Some(id) = Id::of(&self.id).filter(|id| self.session.streams().close(id)) else {
            return;
        };
        let inlet = self.session.inlet.clone();
        // It fails if the session is over.
        let _ = inlet.events.send(Event::Abandoned(id));
        // With no session, hanging up is how a client cancels.
        if self.session.connection.is_stateless
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let cancel =
                json!({"jsonrpc": "2.0", "method": CANCELLED, "params": {"requestId": self.id}});
            runtime.spawn(async move { inlet.send(cancel.to_string().into(), None).await });
        }
    }
}

impl Awaited {
    /// With whether it is known by now to be an error.
    pub async fn into_response(mut self) -> (Response, bool) {
        match timeout(KEEP_ALIVE, self.deliveries.recv()).await {
            Ok(Some(Delivery { mut outgoing, is_response: true })) => {
                let line = std::mem::take(&mut outgoing.line);
                let code = error_code(&line);
                let status = match code {
                    Some(code) if self.session.connection.is_stateless => status_of(code),
                    _ => StatusCode::OK,
                };
                let response = (status, [(header::CONTENT_TYPE, "application/json")], line);
                (response.into_response(), code.is_some())
            }
            Ok(None) => (Json(self.server_gone()).into_response(), true),
            first => (self.into_stream(first.ok().flatten()), false),
        }
    }

    pub fn into_stream(self, first: Option<Delivery>) -> Response {
        let events = futures_util::stream::unfold((Some(self), first), async |(awaited, first)| {
            let mut awaited = awaited?;
            let next = match first {
                Some(first) => Ok(Some(first)),
                None => timeout(KEEP_ALIVE, awaited.deliveries.recv()).await,
            };
            let (bytes, is_last) = match next {
                Err(_) => (b":\n\n".to_vec(), false),
                Ok(Some(delivery)) => (event(&delivery.outgoing.line), delivery.is_response),
                Ok(None) if awaited.id.is_null() => return None,
                Ok(None) => (event(awaited.server_gone().to_string().as_bytes()), true),
            };
            Some((Ok::<_, Infallible>(bytes), ((!is_last).then_some(awaited), None)))
        });
        let headers = [
            ("content-type", "text/event-stream"),
            ("cache-control", "no-cache"),
            ("x-accel-buffering", "no"),
        ];
        (headers, Body::from_stream(events)).into_response()
    }

    fn server_gone(&self) -> Value {
        let cause = "it was cancelled, or the server has gone; a call may have run";
        message::error(&self.clients_id, ErrorCode::INTERNAL_ERROR, cause)
    }
}

/// No line has a line break in it.
fn event(line: &[u8]) -> Vec<u8> {
    [b"event: message\ndata: ", line, b"\n\n"].concat()
}

fn error_code(response: &[u8]) -> Option<i64> {
    message::member_at(&String::from_utf8_lossy(response), &["error", "code"])?.parse().ok()
}

/// Revision 2026-07-28 gives some errors a status of their own.
fn status_of(error_code: i64) -> StatusCode {
    match error_code {
        -32700 | -32600 | -32602 | -32022..=-32020 => StatusCode::BAD_REQUEST,
        -32601 => StatusCode::NOT_FOUND,
        _ => StatusCode::OK,
    }
}
