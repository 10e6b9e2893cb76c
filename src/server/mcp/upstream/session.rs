//! Sending the proxy's lines to the server, each as a request of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use reqwest::{Method, Url};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::{Notify, mpsc};
use tokio::task::{AbortHandle, JoinHandle, JoinSet};

use super::answer::{Answer, Loss};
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

struct Requests {
    link: Arc<Link>,
    /// Each ends with whether the server has forgotten the session.
    tasks: JoinSet<bool>,
    open: HashMap<Id, AbortHandle>,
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
                    self.open.retain(|_, task| !task.is_finished());
                    if done.unwrap_or(false) {
                        ended = Err(Error::remote("the server has ended the session"));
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
        if let Some(id) = Id::of(&message["id"]).filter(|_| !method.is_empty()) {
            let task = self.tasks.spawn(ask(Arc::clone(&self.link), message, method, outgoing));
            self.open.insert(id, task);
        } else if method == CANCELLED && !has_session {
            self.hang_up_on(&message["params"]["requestId"]);
        } else {
            let request = self.link.post(&message, outgoing.line.clone()).timeout(TIME_TO_ACCEPT);
            if let Err(error) = request.send().await.and_then(reqwest::Response::error_for_status) {
                observer::warn(format_args!(
                    "the server did not take a message: {}",
                    http::Broken::from(error).cause
                ));
            }
            if method == "notifications/initialized" && self.own_stream.is_empty() {
                let link = Arc::clone(&self.link);
                self.own_stream
                    .spawn(async move { Answer::new(&link, Value::Null, "").listen().await });
            }
        }
    }

    /// With no session, closing a request's stream is what cancels it.
    fn hang_up_on(&mut self, id: &Value) {
        if let Some(task) = Id::of(id).and_then(|id| self.open.remove(&id)) {
            task.abort();
            let lost = Event::Lost {
                id: id.clone(),
                cause: "it was cancelled".into(),
                may_have_arrived: true,
            };
            let _ = self.link.inlet.events.send(lost);
        }
    }
}

/// Gives whether the server has forgotten the session.
async fn ask(link: Arc<Link>, message: Value, method: String, mut outgoing: Outgoing) -> bool {
    let request = link.post(&message, std::mem::take(&mut outgoing.line));
    let id = message["id"].clone();
    drop(message);
    let response = request.send().await;
    drop(outgoing);
    let answered = match response {
        Ok(response) => Answer::new(&link, id.clone(), &method).read(response).await,
        Err(error) => Err(error.into()),
    };
    let Err(Loss { cause, may_have_arrived, ends_session }) = answered else { return false };
    let _ = link.inlet.events.send(Event::Lost { id, cause, may_have_arrived });
    ends_session
}
