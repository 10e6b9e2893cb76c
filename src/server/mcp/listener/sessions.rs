//! The sessions that are open. Each runs on a thread of its own.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use super::admission::{Admission, Identity};
use super::streams::Streams;
use crate::api::wire::{GateResult, Refusal};
use crate::server::mcp::pipes::{Event, Inlet, Pipe, Side};
use crate::server::mcp::session::{self, Connection, Upstream};
use crate::support::observer::{self, warn};

const MOST_SESSIONS: usize = 256;
/// Ending a session costs its client a new start. Without sessions, the client does not notice.
const IDLE_TIME_OF_SESSION: Duration = Duration::from_secs(8 * 3600);
const IDLE_TIME_OF_STATELESS: Duration = Duration::from_secs(600);

/// How clients are served.
pub struct Listening {
    pub admission: Admission,
    pub upstream: Upstream,
    /// What a client's headers do not say. Its `trial` counts only if `has_fixed_trial`.
    pub connection: Connection,
    pub has_fixed_trial: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Session(String),
    Stateless { identity: Identity, trial: String, on_behalf_of: Option<String> },
}

pub struct Session {
    pub identity: Identity,
    pub connection: Connection,
    pub inlet: Inlet,
    streams: Arc<Mutex<Streams>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    pub fn streams(&self) -> MutexGuard<'_, Streams> {
        lock(&self.streams)
    }

    fn has_ended(&self) -> bool {
        lock(&self.thread).as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// As a client on standard input would by closing it.
    fn close(&self) {
        // It fails if the session has ended by itself.
        let _ = self.inlet.events.send(Event::Closed(Side::Client, Ok(())));
    }
}

#[derive(Default)]
pub struct Sessions {
    open: Mutex<HashMap<Key, Arc<Session>>>,
    /// They may still be recording their last results.
    ending: Mutex<Vec<Arc<Session>>>,
}

impl Sessions {
    pub fn get(&self, key: &Key) -> Option<Arc<Session>> {
        let open = lock(&self.open);
        let session = open.get(key).filter(|session| !session.has_ended())?;
        session.streams().note_use();
        Some(Arc::clone(session))
    }

    pub fn get_or_start(
        &self,
        key: Key,
        listening: &Arc<Listening>,
        identity: Identity,
        connection: Connection,
    ) -> GateResult<Arc<Session>> {
        if let Some(session) = self.get(&key) {
            return Ok(session);
        }
        connection.template().map_err(|error| Refusal::new(Refusal::BAD_REQUEST, error))?;
        self.make_room()?;
        let session = start(Arc::clone(listening), identity, connection);
        let session = Arc::new(session.map_err(|error| Refusal::new(Refusal::UNAVAILABLE, error))?);
        lock(&self.open).insert(key, Arc::clone(&session));
        Ok(session)
    }

    /// Clients often leave without a word, so the one that has been idle the longest gives way.
    fn make_room(&self) -> GateResult<()> {
        let idlest = {
            let open = lock(&self.open);
            if open.len() < MOST_SESSIONS {
                return Ok(());
            }
            let idle = open.iter().filter_map(|(key, it)| Some((it.streams().idle_time()?, key)));
            idle.max_by_key(|(time, _)| *time).map(|(_, key)| key.clone())
        };
        let busy = || Refusal::new(Refusal::TOO_MANY, "too many sessions are at work");
        self.end(&idlest.ok_or_else(busy)?);
        Ok(())
    }

    pub fn end(&self, key: &Key) {
        if let Some(session) = lock(&self.open).remove(key) {
            session.close();
            lock(&self.ending).push(session);
        }
    }

    pub fn end_idle(&self) {
        let is_over = |session: &Session| {
            let most = if session.connection.is_stateless {
                IDLE_TIME_OF_STATELESS
            } else {
                IDLE_TIME_OF_SESSION
            };
            session.has_ended() || session.streams().idle_time().is_some_and(|time| time > most)
        };
        self.end_where(is_over);
        lock(&self.ending).retain(|session| !session.has_ended());
    }

    pub fn identities(&self) -> HashSet<Identity> {
        lock(&self.open).values().map(|session| session.identity.clone()).collect()
    }

    pub fn end_those_of(&self, identity: &Identity) {
        self.end_where(|session| session.identity == *identity);
    }

    pub fn end_all(&self) {
        self.end_where(|_| true);
    }

    fn end_where(&self, is_over: impl Fn(&Session) -> bool) {
        let over = Vec::from_iter(
            lock(&self.open).iter().filter(|(_, it)| is_over(it)).map(|(key, _)| key.clone()),
        );
        over.iter().for_each(|key| self.end(key));
    }

    /// Returns once all have recorded what they had.
    pub fn wait_for_all(&self) {
        self.end_all();
        for session in std::mem::take(&mut *lock(&self.ending)) {
            session.streams().close_all();
            // A panic has been reported where it happened.
            let _ = lock(&session.thread).take().map(JoinHandle::join);
        }
    }
}

fn start(
    listening: Arc<Listening>,
    identity: Identity,
    connection: Connection,
) -> crate::Result<Session> {
    let (sender, events) = mpsc::channel();
    let streams = Arc::new(Mutex::new(Streams::new(connection.is_stateless)));
    let routed = Arc::clone(&streams);
    let (client, inlet) =
        Pipe::of_tasks(Side::Client, &sender, move |line| lock(&routed).route(line));
    let server = listening.upstream.connect(&sender)?;
    let (own_identity, own_connection, own_streams) =
        (identity.clone(), connection.clone(), Arc::clone(&streams));
    let run = move || {
        let ran = listening.admission.decider(&own_identity).and_then(|mut decider| {
            session::run(&mut *decider, &own_connection, client, server, &events)
        });
        lock(&own_streams).close_all();
        ran.unwrap_or_else(|error| warn(format_args!("trial {}: {error}", own_connection.trial)));
    };
    let thread =
        std::thread::Builder::new().spawn(observer::inherited(run)).map_err(crate::Error::io)?;
    Ok(Session { identity, connection, inlet, streams, thread: Mutex::new(Some(thread)) })
}
