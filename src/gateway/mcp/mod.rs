//! `mcp`: starting an MCP server, and carrying lines between it and the client by way of the gate.

mod decider;
mod message;
mod proxy;

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

pub use self::decider::{Decider, RemoteGate};
use self::proxy::Proxy;
use super::wire::Question;
use crate::{Error, Result, http};

const MAX_LINE_BYTES: u64 = 64 << 20;
const TICK: Duration = Duration::from_millis(100);
/// For the server to answer what it has, and exit, once its input is closed.
const TIME_TO_EXIT: Duration = Duration::from_secs(10);

/// What the ledger is to say of the connection.
pub struct Connection {
    pub trial: String,
    pub model: Option<String>,
    pub task: Option<String>,
}

#[derive(Clone, Copy)]
enum Side {
    Client,
    Server,
}

enum Event {
    Line(Side, Vec<u8>),
    Closed(Side, Result<()>),
}

/// Runs until the server has closed its output.
pub fn proxy(
    decider: &mut dyn Decider,
    connection: Connection,
    command: &[OsString],
) -> Result<()> {
    let Connection { trial, model, task } = connection;
    let template = Question { trial, model, task, ..Question::default() };
    template.check().map_err(Error::input)?;
    let (sender, events) = mpsc::channel();
    listen_for_stop(sender.clone())?;
    let mut server = start(command)?;
    // A thread writes, so that a server which is not reading holds up nothing else.
    let (to_server, lines) = mpsc::channel::<Vec<u8>>();
    let (mut input, output) =
        server.stdin.take().zip(server.stdout.take()).expect("both are piped");
    std::thread::spawn(move || lines.iter().try_for_each(|line| write_line(&mut input, line)));
    read_lines(output, Side::Server, sender.clone());
    read_lines(std::io::stdin(), Side::Client, sender);

    let mut proxy = Proxy::new(decider, template);
    let (mut to_server, mut closed_at, mut failure) = (Some(to_server), None, Ok(()));
    let server_ended_first = loop {
        match events.recv_timeout(TICK) {
            Ok(Event::Line(Side::Client, line)) if closed_at.is_none() => {
                proxy.take_from_client(line)
            }
            Ok(Event::Line(Side::Server, line)) => proxy.take_from_server(line),
            Ok(Event::Closed(side, read)) => {
                failure = failure.and(read);
                match side {
                    Side::Server => break closed_at.is_none(),
                    Side::Client => closed_at = closed_at.or(Some(Instant::now())),
                }
            }
            _ => {}
        }
        proxy.tick();
        // A side that has gone shows as the end of its own output.
        proxy
            .outbox
            .client
            .drain(..)
            .for_each(|line| drop(write_line(&mut std::io::stdout().lock(), line)));
        proxy
            .outbox
            .server
            .drain(..)
            .for_each(|line| drop(to_server.as_ref().map(|to| to.send(line))));
        to_server.take_if(|_| closed_at.is_some() && !proxy.is_waiting());
        if closed_at.is_some_and(|at| at.elapsed() > TIME_TO_EXIT) {
            break false;
        }
    };
    drop(to_server);
    let (recorded, status) = (proxy.finish().map_err(Error::remote), end(server)?);
    match failure.and(recorded) {
        Ok(()) if server_ended_first && !status.success() => {
            Err(Error::remote(format!("the server ended: {status}")))
        }
        ended => ended,
    }
}

fn start(command: &[OsString]) -> Result<Child> {
    let (program, arguments) =
        command.split_first().ok_or_else(|| Error::input("name the server's command after --"))?;
    let mut server = Command::new(program);
    // Our token, and where the signing key is.
    for (name, _) in std::env::vars_os()
        .filter(|(name, _)| name.to_string_lossy().to_uppercase().starts_with("GATELEDGER_"))
    {
        server.env_remove(name);
    }
    let started = server.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    started.map_err(|cause| {
        Error::io(cause).within(format_args!("cannot start {}", program.display()))
    })
}

fn end(mut server: Child) -> Result<std::process::ExitStatus> {
    for _ in 0..100 {
        match server.try_wait().map_err(Error::io)? {
            Some(status) => return Ok(status),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    server.kill().and_then(|()| server.wait()).map_err(Error::io)
}

fn listen_for_stop(events: Sender<Event>) -> Result<()> {
    let runtime = http::runtime()?;
    let stop = {
        let _within = runtime.enter();
        http::interruption()
    };
    std::thread::spawn(move || {
        runtime.block_on(stop);
        events.send(Event::Closed(Side::Client, Ok(())))
    });
    Ok(())
}

fn write_line(to: &mut impl Write, mut line: Vec<u8>) -> std::io::Result<()> {
    line.push(b'\n');
    to.write_all(&line).and_then(|()| to.flush())
}

fn read_lines(from: impl Read + Send + 'static, side: Side, events: Sender<Event>) {
    std::thread::spawn(move || {
        let mut from = BufReader::new(from);
        let ended = loop {
            let mut line = Vec::new();
            match (&mut from).take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
                Ok(0) => break Ok(()),
                Ok(len) if len as u64 == MAX_LINE_BYTES => {
                    break Err(Error::input("a message is over the limit of 64 MiB"));
                }
                Ok(_) if line.trim_ascii().is_empty() => {}
                Ok(_) => events.send(Event::Line(side, line.trim_ascii_end().into()))?,
                Err(cause) => break Err(Error::io(cause)),
            }
        };
        events.send(Event::Closed(side, ended))
    });
}
