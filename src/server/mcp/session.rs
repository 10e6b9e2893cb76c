//! One client, one server and the proxy between them, from their first line to their end.

use std::ffi::OsString;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use super::decider::Decider;
use super::pipes::{Event, Pipe, Side};
use super::process::{self, Process, Signaller};
use super::proxy::Proxy;
use super::requests::Id;
use super::tool_list::ListsShown;
use super::upstream::{HttpServer, HttpSession};
use crate::api::random;
use crate::api::wire::DecisionRequest;
use crate::server::signals::Stop;
use crate::{Error, Result};

const TICK: Duration = Duration::from_millis(50);
/// Past this much that one side has not taken yet, the other is not read.
const MOST_BYTES_WAITING: usize = 8 << 20;
/// Once the client has gone: for the server to answer what it has, and to exit if it has nothing.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
const TIME_TO_EXIT: Duration = Duration::from_secs(2);
/// Clients kill the proxy two seconds after they signal it, and the ledger has to close by then.
const TIME_AFTER_SIGNAL: Duration = Duration::from_secs(1);

/// What the ledger is to say of the connection, and how it is to be served.
#[derive(Clone)]
pub struct Connection {
    pub trial: String,
    /// Another connection may carry the trial on, so nothing that this one has read can be put by.
    pub is_trial_shared: bool,
    pub model: Option<String>,
    pub task: Option<String>,
    pub on_behalf_of: Option<String>,
    /// How long a held call waits for people's answer.
    pub hold_wait: Duration,
    /// Its requests each stand alone, so the client may have read the tools' descriptions elsewhere.
    pub is_stateless: bool,
    pub lists_shown: ListsShown,
}

/// The server behind us.
pub enum Upstream {
    Command(Vec<OsString>),
    Http(HttpServer),
}

/// A server that has been started or can be reached.
pub struct Server {
    pipe: Pipe,
    peer: Peer,
}

enum Peer {
    Process(Process),
    Http(HttpSession),
}

/// A name for a connection's trial that no other has.
pub fn fresh_trial_name() -> Result<String> {
    let now = chrono::Utc::now().format("%Y%m%d-%H%M%S");
    Ok(format!("mcp-{now}-{}", hex::encode(random::<4>()?)))
}

impl Connection {
    /// All of a question but its call.
    pub fn template(&self) -> Result<DecisionRequest> {
        let Self { trial, model, task, on_behalf_of, .. } = self.clone();
        let template =
            DecisionRequest { trial, model, task, on_behalf_of, ..DecisionRequest::default() };
        template.named().check().map_err(Error::input)?;
        Ok(template)
    }
}

impl Upstream {
    pub fn connect(&self, events: &Sender<Event>) -> Result<Server> {
        match self {
            Self::Command(words) => {
                let (process, input, output) = process::start(words)?;
                let pipe = Pipe::of_streams(Side::Server, output, input, events);
                Ok(Server { pipe, peer: Peer::Process(process) })
            }
            Self::Http(server) => {
                let (pipe, session) = server.connect(events);
                Ok(Server { pipe, peer: Peer::Http(session) })
            }
        }
    }
}

impl Server {
    pub fn signaller(&self) -> Option<Signaller> {
        match &self.peer {
            Peer::Process(process) => Some(process.signaller()),
            Peer::Http(_) => None,
        }
    }
}

impl Peer {
    fn has_exited(&mut self) -> Result<bool> {
        match self {
            Self::Process(process) => process.has_exited(),
            Self::Http(session) => Ok(session.has_ended()),
        }
    }

    fn terminate(&mut self) {
        match self {
            Self::Process(process) => process.signaller().send(Stop::Terminate),
            Self::Http(session) => session.stop_waiting(),
        }
    }

    fn kill(&mut self) {
        match self {
            Self::Process(process) => process.kill(),
            Self::Http(session) => session.abort(),
        }
    }

    /// Gives how it ended, if that was a failure.
    fn end(self) -> Result<Option<String>> {
        match self {
            Self::Process(process) => {
                process.end().map(|status| (!status.success()).then(|| status.to_string()))
            }
            Self::Http(session) => {
                session.abort();
                Ok(None)
            }
        }
    }
}

/// Runs until the server has ended, and sees to it that it does once the client has gone.
pub fn run(
    decider: &mut dyn Decider,
    connection: &Connection,
    client: Pipe,
    server: Server,
    events: &Receiver<Event>,
) -> Result<()> {
    let mut proxy = Proxy::new(decider, connection.template()?);
    proxy.hold_wait = connection.hold_wait;
    proxy.records_own_tool_list = connection.is_stateless;
    proxy.record.has_trial = connection.is_trial_shared;
    proxy.record.tool_list.shown = connection.lists_shown.clone();
    proxy.record.tool_list.can_miss_changes = connection.is_stateless;
    let mut session = Session {
        proxy,
        to_server: server.pipe,
        to_client: client,
        server: server.peer,
        stage: Stage::Talking,
        server_ended_first: false,
        is_interrupted: false,
        failure: Ok(()),
    };
    let ran = session.run(events);
    let Session { proxy, server, server_ended_first, failure, .. } = session;
    let bad_end = server.end()?;
    ran.and(failure).and(proxy.finish().map_err(Error::remote))?;
    match bad_end.filter(|_| server_ended_first) {
        Some(status) => Err(Error::remote(format!("the server ended: {status}"))),
        None => Ok(()),
    }
}

/// How far the ending has come, in the order that the protocol gives: input, SIGTERM, SIGKILL.
#[derive(Clone, Copy)]
enum Stage {
    Talking,
    Closing(Instant),
    Signalled(Instant),
    Killed,
}

struct Session<'a> {
    proxy: Proxy<'a>,
    server: Peer,
    to_server: Pipe,
    to_client: Pipe,
    stage: Stage,
    server_ended_first: bool,
    /// We were signalled ourselves, so nobody may be left to read what is due to the client.
    is_interrupted: bool,
    failure: Result<()>,
}

impl Session<'_> {
    fn run(&mut self, events: &Receiver<Event>) -> Result<()> {
        loop {
            self.read_on();
            let event = events.recv_timeout(TICK).ok();
            let is_quiet = event.is_none();
            event.into_iter().for_each(|event| self.take(event));
            self.proxy.tick();
            self.send_due(None);
            if !matches!(self.stage, Stage::Talking) || is_quiet {
                let has_exited = self.server.has_exited()?;
                self.press_for_the_end(has_exited);
                if self.is_over(has_exited, is_quiet) {
                    return Ok(());
                }
            }
        }
    }

    fn send_due(&mut self, during: Option<&Id>) {
        self.proxy
            .outbox
            .client
            .drain(..)
            .for_each(|line| self.to_client.write(line, during.cloned()));
        self.proxy.outbox.server.drain(..).for_each(|line| self.to_server.write(line, None));
    }

    /// A side is read only while what it sends can be passed on, so a flood waits in its sender.
    fn read_on(&mut self) {
        if self.to_client.unwritten >= MOST_BYTES_WAITING {
            return;
        }
        self.to_server.read_next();
        let due_to_server = self.to_server.unwritten + self.proxy.waiting_bytes();
        if matches!(self.stage, Stage::Talking) && due_to_server < MOST_BYTES_WAITING {
            self.to_client.read_next();
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Line { side, line, during } => {
                self.pipe(side).is_reading = false;
                match side {
                    Side::Server => self.proxy.take_from_server(line),
                    Side::Client if matches!(self.stage, Stage::Talking) => {
                        self.proxy.take_from_client(line)
                    }
                    Side::Client => {}
                }
                self.send_due(during.as_ref());
            }
            Event::Lost { id, cause, may_have_arrived } => {
                self.proxy.take_loss(&id, &cause, may_have_arrived)
            }
            Event::Abandoned(id) => self.proxy.abandon(&id),
            Event::Written(side, bytes) => self.pipe(side).unwritten -= bytes,
            Event::Closed(side, read) => {
                self.pipe(side).has_ended = true;
                if self.failure.is_ok() {
                    self.failure = read;
                }
                self.begin_closing(side);
            }
            Event::Signalled => {
                self.is_interrupted = true;
                self.proxy.drop_waiting_calls();
                if matches!(self.stage, Stage::Talking | Stage::Closing(_)) {
                    self.stage = Stage::Signalled(Instant::now());
                }
            }
        }
    }

    fn pipe(&mut self, side: Side) -> &mut Pipe {
        match side {
            Side::Client => &mut self.to_client,
            Side::Server => &mut self.to_server,
        }
    }

    fn begin_closing(&mut self, ended: Side) {
        match ended {
            Side::Server => self.proxy.drop_waiting_calls(),
            Side::Client => self.proxy.drop_held_calls(),
        }
        self.proxy.hold_wait = Duration::ZERO;
        if matches!(self.stage, Stage::Talking) {
            self.stage = Stage::Closing(Instant::now());
            self.server_ended_first = ended == Side::Server;
        }
    }

    fn press_for_the_end(&mut self, has_exited: bool) {
        if has_exited {
            self.begin_closing(Side::Server);
        }
        if !matches!(self.stage, Stage::Talking) && self.proxy.waiting_bytes() == 0 {
            self.to_server.close();
        }
        let may_answer = self.proxy.awaits_answers() && !self.to_server.has_ended;
        let patience = if may_answer { TIME_TO_ANSWER } else { TIME_TO_EXIT };
        match self.stage {
            _ if has_exited && self.to_server.has_ended => {}
            Stage::Closing(since) if since.elapsed() > patience => {
                self.proxy.drop_waiting_calls();
                self.server.terminate();
                self.stage = Stage::Signalled(Instant::now());
            }
            Stage::Signalled(since) if since.elapsed() > TIME_AFTER_SIGNAL => {
                self.server.kill();
                self.stage = Stage::Killed;
            }
            _ => {}
        }
    }

    fn is_over(&self, has_exited: bool, is_quiet: bool) -> bool {
        let is_delivered = self.to_client.unwritten == 0;
        match self.stage {
            // A process that left the server's group may keep its output open for good.
            Stage::Killed => self.is_interrupted || (is_delivered && is_quiet),
            _ if !has_exited || !self.to_server.has_ended => false,
            _ => is_delivered || (self.is_interrupted && is_quiet),
        }
    }
}
