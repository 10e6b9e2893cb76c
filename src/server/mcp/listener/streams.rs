//! The HTTP responses that a session's client is waiting on, and which of them gets each line.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::Value;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::alias::{ClientsNames, SUBSCRIPTION};
use crate::server::mcp::message;
use crate::server::mcp::pipes::Outgoing;
use crate::server::mcp::requests::Id;
use crate::support::observer::warn_once;

/// What a server says unasked waits so far for the client to open a stream.
const MOST_UNDELIVERED: usize = 64;
const MOST_UNDELIVERED_BYTES: usize = 1 << 20;

pub struct Delivery {
    pub outgoing: Outgoing,
    /// It ends its stream.
    pub is_response: bool,
}

struct OpenRequest {
    stream: UnboundedSender<Delivery>,
    /// Set if the server sees others.
    clients_names: Option<ClientsNames>,
    /// As the server sees it.
    progress_token: Value,
}

pub struct Streams {
    /// With no session, requests may be of different clients, and none may get another's messages.
    is_stateless: bool,
    requests: IndexMap<Id, OpenRequest>,
    own_stream: Option<UnboundedSender<Delivery>>,
    undelivered: VecDeque<Delivery>,
    requests_made: u32,
    last_used: Instant,
    /// The server may still be at work on a request whose client has gone.
    has_lost_client: bool,
    is_closed: bool,
}

impl Streams {
    pub fn new(is_stateless: bool) -> Self {
        Self {
            is_stateless,
            requests: IndexMap::new(),
            own_stream: None,
            undelivered: VecDeque::new(),
            requests_made: 0,
            last_used: Instant::now(),
            has_lost_client: false,
            is_closed: false,
        }
    }

    /// An id that no other request here has. Some servers take only integers, and only of 32 bits.
    pub fn fresh_id(&mut self) -> Value {
        self.requests_made = self.requests_made % (1 << 30) + 1;
        self.requests_made.into()
    }

    /// `None` if a request with this id is under way.
    pub fn open(
        &mut self,
        id: Id,
        clients_names: Option<ClientsNames>,
        progress_token: Value,
    ) -> Option<UnboundedReceiver<Delivery>> {
        let (stream, deliveries) = mpsc::unbounded_channel();
        if self.requests.contains_key(&id) {
            return None;
        } else if !self.is_closed {
            self.requests.insert(id, OpenRequest { stream, clients_names, progress_token });
        }
        Some(deliveries)
    }

    /// Whether it was still waiting for its response.
    pub fn close(&mut self, id: &Id) -> bool {
        self.note_use();
        let was_waiting = self.requests.shift_remove(id).is_some();
        self.has_lost_client |= was_waiting;
        was_waiting
    }

    /// The stream for what the server says unasked. A new one takes the place of the last.
    pub fn open_own_stream(&mut self) -> UnboundedReceiver<Delivery> {
        let (stream, deliveries) = mpsc::unbounded_channel();
        self.undelivered.drain(..).for_each(|delivery| drop(stream.send(delivery)));
        self.own_stream = Some(stream).filter(|_| !self.is_closed);
        deliveries
    }

    pub fn close_all(&mut self) {
        *self = Self { is_closed: true, ..Self::new(self.is_stateless) };
    }

    pub fn note_use(&mut self) {
        self.last_used = Instant::now();
    }

    /// `None` while a response is due, or the client listens.
    pub fn idle_time(&self) -> Option<Duration> {
        let is_listening = self.own_stream.as_ref().is_some_and(|stream| !stream.is_closed());
        (self.requests.is_empty() && !is_listening).then(|| self.last_used.elapsed())
    }

    pub fn route(&mut self, mut outgoing: Outgoing) {
        let text = String::from_utf8_lossy(&outgoing.line);
        if message::has_method(&text) {
            return self.route_servers_own(outgoing);
        }
        let id = Id::of(&message::id_in(&text)).or(outgoing.during.take());
        // Its client has hung up. What it says is on record all the same.
        let Some(request) = id.and_then(|id| self.requests.shift_remove(&id)) else { return };
        if let Some(names) = request.clients_names {
            outgoing.line = names.restore_in_response(&outgoing.line);
        }
        self.note_use();
        let _ = request.stream.send(Delivery { outgoing, is_response: true });
    }

    /// A notification, or a request to the client.
    fn route_servers_own(&mut self, mut outgoing: Outgoing) {
        let message = message::from_server(&outgoing.line).unwrap_or_default();
        let subscription = Id::of(&message["params"]["_meta"][SUBSCRIPTION]);
        let named = outgoing.during.as_ref().or(subscription.as_ref());
        let request = match named {
            Some(id) => self.requests.get(id),
            None => self.only_one_about(&message["params"]["progressToken"]),
        };
        if let Some(names) = request.and_then(|request| request.clients_names.as_ref()) {
            outgoing.line = names.restore_in_notification(&outgoing.line);
        }
        let own_stream = self.own_stream.as_ref().filter(|stream| !stream.is_closed());
        let any_request = self.requests.values().next().filter(|_| !self.is_stateless);
        let stream =
            request.map(|it| &it.stream).or(own_stream).or(any_request.map(|it| &it.stream));
        let delivery = Delivery { outgoing, is_response: false };
        match stream {
            Some(stream) => drop(stream.send(delivery)),
            None if self.has_room_for(&delivery) => self.undelivered.push_back(delivery),
            None => warn_once(
                "dropped a message of the server's that no client was listening for".into(),
            ),
        }
    }

    /// The request that a message must be about, by its token or for want of any other.
    fn only_one_about(&self, token: &Value) -> Option<&OpenRequest> {
        let is_candidate = |request: &&OpenRequest| match token {
            Value::Null => self.is_stateless && !self.has_lost_client,
            token => request.progress_token == *token,
        };
        let mut candidates = self.requests.values().filter(is_candidate);
        candidates.next().filter(|_| candidates.next().is_none())
    }

    fn has_room_for(&self, delivery: &Delivery) -> bool {
        let bytes: usize =
            self.undelivered.iter().chain([delivery]).map(|it| it.outgoing.line.len()).sum();
        !self.is_stateless
            && self.undelivered.len() < MOST_UNDELIVERED
            && bytes <= MOST_UNDELIVERED_BYTES
    }
}
