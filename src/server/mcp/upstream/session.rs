//! Sending the proxy's lines to the server, each as a request of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use reqwest::{Method, Url};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::{Notify, mpsc};
use tokio::task::{AbortHandle, JoinHandle, JoinSet};

use super::answer::Answer;
use super::link::Link;
use crate::server::mcp::message::CANCELLED;
use crate::server::mcp::pipes::{Event, Outgoing, Pipe, Side};
use crate::server::mcp::requests::Id;
use crate::support::input::json;
use crate::support::observer::Surroundings;
use crate::support::{http, observer};
use crate::{Error, Result};

/// For a message that has no answer, and that those after it must not overtake.
const TIME_TO_ACCEPT: Duration = Duration::from_secs(10);
const TIME_TO_END_SESSION: Duration = Duration::from_millis(800);

pub struct HttpServer {
    url: Url,
    token: Option<String>,
    client: reqwest::Client,
    runtime: Runtime,
}

pub struct HttpSession {
    task: JoinHandle<()>,
    stop_waiting: Arc<Notify>,
}

impl HttpServer {
    pub fn new(url: &str, token: Option<String>) -> Result<Self> {
        // It refuses what is no plain address. The path stays as it was given.
        let client = http::streaming_client(&http::base_url(url)?)?;
        let surroundings = Surroundings::current();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .on_thread_start(move || std::mem::forget(surroundings.clone().enter()))
            .enable_all()
            .build()
            .map_err(Error::io)?;
        Ok(Self { url: Url::parse(url).map_err(Error::input)?, token, client, runtime })
    }

    pub fn connect(&self, events: &Sender<Event>) -> (Pipe, HttpSession) {
        let (lines, to_send) = mpsc::unbounded_channel();
        let (pipe, inlet) =
            Pipe::of_tasks(Side::Server, events, move |line| drop(lines.send(line)));
        let link = Arc::new(Link {
            url: self.url.clone(),
            token: self.token.clone(),
            client: self.client.clone(),
            inlet,
            agreed: Default::default(),
        });
        let stop_waiting = Arc::new(Notify::new());
        let sender = Requests {
            link,
            tasks: JoinSet::new(),
            open: HashMap::new(),
            own_stream: JoinSet::new(),
        };
        let task = self.runtime.spawn(sender.run(to_send, Arc::clone(&stop_waiting)));
        (pipe, HttpSession { task, stop_waiting })
    }
}

impl HttpSession {
    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    /// Gives up on the answers that are still due, and ends the session.
    pub fn stop_waiting(&self) {
        self.stop_waiting.notify_one();
    }

    pub fn abort(&self) {
        self.task.abort();
    }
}

struct OpenRequest {
    id: Value,
    task: AbortHandle,
    is_cancelled: Arc<AtomicBool>,
}

struct Requests {
    link: Arc<Link>,
    /// Each ends with whether the server has forgotten the session.
    tasks: JoinSet<bool>,
    open: HashMap<Id, OpenRequest>,
    own_stream: JoinSet<()>,
}

impl Requests {
    async fn run(
        mut self,
        mut to_send: mpsc::UnboundedReceiver<Outgoing>,
        stop_waiting: Arc<Notify>,
    ) {
        let mut is_sending = true;
        let mut ended = Ok(());
        while is_sending || !self.tasks.is_empty() {
            tokio::select! {
                outgoing = to_send.recv(), if is_sending => match outgoing {
                    Some(outgoing) => self.send(outgoing).await,
                    None => is_sending = false,
                },
                Some(done) = self.tasks.join_next() => {
                    self.open.retain(|_, request| !request.task.is_finished());
                    if done.unwrap_or(false) {
                        let cause = "the server has ended the session";
                        self.open.values().for_each(|request| self.give_up_on(request, cause));
                        ended = Err(Error::remote(cause));
                        break;
                    }
                }
                () = stop_waiting.notified() => break,
            }
        }
        let has_session = self.link.agreed().session.is_some();
        if has_session && ended.is_ok() {
            // A server need not let us end a session, and ends it by itself in time.
            let _ = self.link.request(Method::DELETE).timeout(TIME_TO_END_SESSION).send().await;
        }
        let _ = self.link.inlet.events.send(Event::Closed(Side::Server, ended));
    }

    async fn send(&mut self, outgoing: Outgoing) {
        let message = json::parse(&String::from_utf8_lossy(&outgoing.line)).unwrap_or_default();
        let method = message["method"].as_str().unwrap_or_default().to_owned();
        let has_session = self.link.agreed().revision.is_some();
        let cancelled = Id::of(&message["params"]["requestId"]).filter(|_| method == CANCELLED);
        if let Some(key) = Id::of(&message["id"]).filter(|_| !method.is_empty()) {
            let id = message["id"].clone();
            let request = self.link.post(&message, outgoing);
            let answer = Answer::new(Arc::clone(&self.link), id.clone(), method);
            let is_cancelled = Arc::clone(&answer.is_cancelled);
            let task = self.tasks.spawn(answer.ask(request));
            self.open.insert(key, OpenRequest { id, task, is_cancelled });
        } else if method == CANCELLED && !has_session {
            // With no session, closing a request's stream is what cancels it.
            if let Some(request) = cancelled.and_then(|id| self.open.remove(&id)) {
                self.give_up_on(&request, "it was cancelled");
            }
        } else {
            if let Some(request) = cancelled.and_then(|id| self.open.get(&id)) {
                request.is_cancelled.store(true, Ordering::Relaxed);
            }
            let request = self.link.post(&message, outgoing).timeout(TIME_TO_ACCEPT);
            if let Err(error) = request.send().await.and_then(reqwest::Response::error_for_status) {
                observer::warn(format_args!(
                    "the server did not take a message: {}",
                    http::Broken::from(error).cause
                ));
            }
            if method == "notifications/initialized" && self.own_stream.is_empty() {
                let answer = Answer::new(Arc::clone(&self.link), Value::Null, String::new());
                self.own_stream.spawn(answer.listen());
            }
        }
    }

    fn give_up_on(&self, request: &OpenRequest, cause: &str) {
        request.task.abort();
        let lost =
            Event::Lost { id: request.id.clone(), cause: cause.into(), may_have_arrived: true };
        let _ = self.link.inlet.events.send(lost);
    }
}
