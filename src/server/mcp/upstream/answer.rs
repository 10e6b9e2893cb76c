//! Reading what the server answers: one JSON message, or a stream of events.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use hyper::body::Bytes;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use sse_stream::SseByteStream;

use super::link::Link;
use crate::server::mcp::headers;
use crate::server::mcp::message::{self, INITIALIZE, LIST};
use crate::server::mcp::pipes::{Event, MAX_LINE_BYTES};
use crate::server::mcp::requests::Id;
use crate::support::http::Broken;

const PAUSE_BEFORE_RESUMING: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Why a request gets no answer.
struct Loss {
    cause: String,
    may_have_arrived: bool,
    /// The server has forgotten the session.
    ends_session: bool,
}

impl Loss {
    fn midway(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), may_have_arrived: true, ends_session: false }
    }
}

impl From<reqwest::Error> for Loss {
    fn from(error: reqwest::Error) -> Self {
        let was_never_sent = error.is_builder();
        let Broken { cause, unreachable } = error.into();
        match unreachable || was_never_sent {
            true => Self {
                may_have_arrived: false,
                ..Self::midway(format!("the server cannot be reached: {cause}"))
            },
            false => Self::midway(format!("the connection to the server broke: {cause}")),
        }
    }
}

/// One request's stream, or the session's own.
pub struct Answer {
    link: Arc<Link>,
    /// `Null` for the session's own stream.
    id: Value,
    method: String,
    /// A result that crosses the cancellation is still read, but none is fetched.
    pub is_cancelled: Arc<AtomicBool>,
    last_event: Option<String>,
    pause: Duration,
}

impl Answer {
    pub fn new(link: Arc<Link>, id: Value, method: String) -> Self {
        let is_cancelled = Arc::default();
        Self { link, id, method, is_cancelled, last_event: None, pause: PAUSE_BEFORE_RESUMING }
    }

    /// Gives whether the server has forgotten the session.
    pub async fn ask(mut self, request: RequestBuilder) -> bool {
        let answered = match request.send().await {
            Ok(response) => self.read(response).await,
            Err(error) => Err(error.into()),
        };
        let Err(Loss { cause, may_have_arrived, ends_session }) = answered else { return false };
        let _ = self.link.inlet.events.send(Event::Lost { id: self.id, cause, may_have_arrived });
        ends_session
    }

    /// Hands each message to the session, up to the response.
    async fn read(&mut self, mut response: Response) -> Result<(), Loss> {
        if self.method == INITIALIZE {
            let session = response.headers().get(headers::SESSION);
            self.link.agreed().session = session.map(|session| session.as_bytes().to_vec());
        }
        if !response.status().is_success() {
            return self.read_refusal(response).await;
        } else if !is_stream(&response) {
            let is_answered = self.take(whole_body(response).await?).await;
            return if is_answered {
                Ok(())
            } else {
                Err(Loss::midway("the server gave no answer to it"))
            };
        }
        loop {
            let ended = self.read_events(response).await;
            if matches!(ended, Ok(true)) {
                return Ok(());
            }
            let loss = ended
                .err()
                .unwrap_or_else(|| Loss::midway("the server's stream ended before its answer"));
            // Within a session, a server may hang up and have us come back for the rest.
            if self.last_event.is_none() || self.link.agreed().revision.is_none() {
                return Err(loss);
            }
            tokio::time::sleep(self.pause).await;
            if self.is_cancelled.load(Ordering::Relaxed) {
                return Err(loss);
            }
            response = self.reopen().await.ok().filter(is_open_stream).ok_or(loss)?;
        }
    }

    /// Reads what the server says unasked, for as long as it offers a stream for that.
    pub async fn listen(mut self) {
        let may_pass = |status: StatusCode| {
            status.is_server_error()
                || [StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
        };
        let mut pause = self.pause;
        loop {
            pause = match self.reopen().await {
                Ok(response) if is_open_stream(&response) => {
                    // A stream that breaks is opened again, like one that ends.
                    let _ = self.read_events(response).await;
                    self.pause
                }
                Ok(response) if !may_pass(response.status()) => return,
                _ => (pause * 2).min(LONGEST_PAUSE),
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn reopen(&self) -> reqwest::Result<Response> {
        let mut request = self.link.request(Method::GET);
        if let Some(event) = &self.last_event {
            request = request.header("last-event-id", event);
        }
        request.send().await
    }

    /// Whether the response was among them.
    async fn read_events(&mut self, response: Response) -> Result<bool, Loss> {
        let unparsed = Arc::new(AtomicU64::new(0));
        let mut events =
            std::pin::pin!(SseByteStream::new(chunks(response, Arc::clone(&unparsed))));
        while let Some(event) = events.next().await {
            let event = event
                .map_err(|cause| Loss::midway(format!("the server's stream broke: {cause}")))?;
            unparsed.store(0, Ordering::Relaxed);
            self.last_event = event.id.or(self.last_event.take());
            if let Some(retry) = event.retry {
                self.pause = Duration::from_millis(retry.max(100)).min(LONGEST_PAUSE);
            }
            let is_message = event.event.is_none_or(|kind| kind.is_empty() || kind == "message");
            if let Some(data) = event.data.filter(|data| is_message && !data.trim().is_empty())
                && self.take(data.into()).await
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether it is the response.
    async fn take(&self, mut line: Vec<u8>) -> bool {
        // In valid JSON this is only white space.
        line.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        let text = String::from_utf8_lossy(&line);
        let own_id = Id::of(&self.id);
        let is_response = own_id.is_some()
            && Id::of(&message::id_in(&text)) == own_id
            && !message::has_method(&text);
        if is_response && [INITIALIZE, LIST].contains(&&*self.method) {
            self.note(&message::from_server(&line).unwrap_or_default()["result"]);
        }
        self.link.inlet.send(line, own_id).await;
        is_response
    }

    fn note(&self, result: &Value) {
        let mut agreed = self.link.agreed();
        if self.method == INITIALIZE {
            agreed.revision = result["protocolVersion"].as_str().map(Into::into);
        }
        for tool in result["tools"].as_array().into_iter().flatten() {
            let name = tool["name"].as_str().unwrap_or_default();
            agreed.schemas.insert(name.into(), tool["inputSchema"].clone());
        }
    }

    /// A server's own error is its answer, whatever id it has given it.
    async fn read_refusal(&self, response: Response) -> Result<(), Loss> {
        let status = response.status();
        let mut loss = Loss::midway(format!("the server answered {status}"));
        // A balancer's error says nothing of whether the server has the request, and "see other" may follow its work.
        loss.may_have_arrived = status.is_server_error() || status == StatusCode::SEE_OTHER;
        loss.ends_session = status == StatusCode::NOT_FOUND && self.link.agreed().session.is_some();
        if status == StatusCode::UNAUTHORIZED {
            loss.cause += "; its token goes in GATELEDGER_UPSTREAM_TOKEN";
        }
        let body = message::from_server(&whole_body(response).await?).unwrap_or_default();
        let error = match &body["error"] {
            _ if loss.ends_session || loss.may_have_arrived => return Err(loss),
            error if error["code"].is_i64() => {
                json!({"jsonrpc": "2.0", "id": self.id, "error": error})
            }
            _ => message::error(&self.id, ErrorCode::INVALID_REQUEST, &loss.cause),
        };
        self.take(error.to_string().into()).await;
        Ok(())
    }
}

fn is_open_stream(response: &Response) -> bool {
    response.status().is_success() && is_stream(response)
}

fn is_stream(response: &Response) -> bool {
    let kind =
        response.headers().get("content-type").map(|kind| kind.as_bytes().to_ascii_lowercase());
    kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"))
}

async fn whole_body(response: Response) -> Result<Vec<u8>, Loss> {
    let mut chunks = std::pin::pin!(chunks(response, Arc::default()));
    let mut body = Vec::new();
    while let Some(chunk) = chunks.next().await {
        body.extend_from_slice(
            &chunk
                .map_err(|cause| Loss::midway(format!("the server's answer broke off: {cause}")))?,
        );
    }
    Ok(body)
}

/// The body, which fails once `unparsed` counts more bytes than a message may have.
fn chunks(response: Response, unparsed: Arc<AtomicU64>) -> impl Stream<Item = io::Result<Bytes>> {
    futures_util::stream::try_unfold((response, unparsed), async |(mut response, unparsed)| {
        let chunk =
            response.chunk().await.map_err(|error| io::Error::other(Broken::from(error).cause))?;
        let Some(chunk) = chunk else { return Ok(None) };
        if unparsed.fetch_add(chunk.len() as u64, Ordering::Relaxed) > MAX_LINE_BYTES {
            return Err(io::Error::other("a message is over the limit of 64 MiB"));
        }
        Ok(Some((chunk, (response, unparsed))))
    })
}
