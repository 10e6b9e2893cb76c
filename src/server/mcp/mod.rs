//! `mcp`: carrying lines between an MCP client and its server, by way of the gate.

mod content;
mod decider;
mod message;
mod pipes;
mod proxy;
mod record;
mod requests;
mod server;
mod tool_list;

use std::ffi::OsString;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use self::pipes::{Event, Pipe, Side};
use self::server::Server;
use crate::api::wire::DecisionRequest;
use crate::{Error, Result};

pub use self::decider::{Decider, RemoteGate};
pub use self::proxy::Proxy;

const TICK: Duration = Duration::from_millis(50);
/// Past this much that one side has not taken yet, the other is not read.
const MOST_BYTES_WAITING: usize = 8 << 20;
/// Once the client has gone: for the server to answer what it has, and to exit if it has nothing.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
const TIME_TO_EXIT: Duration = Duration::from_secs(2);
/// Clients kill the proxy two seconds after they signal it, and the ledger has to close by then.
const TIME_AFTER_SIGNAL: Duration = Duration::from_secs(1);

/// What the ledger is to say of the connection.
pub struct Connection {
    pub trial: String,
    pub model: Option<String>,
    pub task: Option<String>,
}

/// Runs until the server has ended, and sees to it that it does once the client has gone.
pub fn proxy(
    decider: &mut dyn Decider,
    Connection { trial, model, task }: Connection,
    command: &[OsString],
) -> Result<()> {
    let template = DecisionRequest { trial, model, task, ..DecisionRequest::default() };
    template.named().check().map_err(Error::input)?;
    let (sender, events) = mpsc::channel();
    let (server, input, output) = Server::start(server::command(command)?, sender.clone())?;
    let mut session = Session {
        proxy: Proxy::new(decider, template),
        to_server: Pipe::open(Side::Server, output, input, &sender),
        to_client: Pipe::open(Side::Client, std::io::stdin(), std::io::stdout(), &sender),
        server,
        stage: Stage::Talking,
        server_ended_first: false,
        is_interrupted: false,
        failure: Ok(()),
    };
    let ran = session.run(&events);
    let Session { proxy, server, server_ended_first, failure, .. } = session;
    let status = server.end()?;
    ran.and(failure).and(proxy.finish().map_err(Error::remote))?;
    if server_ended_first && !status.success() {
        return Err(Error::remote(format!("the server ended: {status}")));
    }
    Ok(())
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
    server: Server,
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
            self.proxy.outbox.client.drain(..).for_each(|line| self.to_client.write(line));
            self.proxy.outbox.server.drain(..).for_each(|line| self.to_server.write(line));
            if !matches!(self.stage, Stage::Talking) || is_quiet {
                let has_exited = self.server.has_exited()?;
                self.press_for_the_end(has_exited);
                if self.is_over(has_exited, is_quiet) {
                    return Ok(());
                }
            }
        }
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
            Event::Line(side, line) => {
                self.pipe(side).is_reading = false;
                match side {
                    Side::Server => self.proxy.take_from_server(line),
                    Side::Client if matches!(self.stage, Stage::Talking) => {
                        self.proxy.take_from_client(line)
                    }
                    Side::Client => {}
                }
            }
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
        if ended == Side::Server {
            self.proxy.drop_waiting_calls();
        }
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
