//! The socket at which a gate takes jobs from other commands, one at a time.
//!
//! Each connection has a thread, which does all but the appending. That goes through the gate's
//! queue like any request, so decisions go on between a job's frames.

use std::net::Shutdown;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::handle::GateHandle;
use super::wire::Refusal;
use crate::ledger::{Frame, Writer};
use crate::store::Stored;
use crate::store::job_protocol::{
    Answer, Build, Channel, JobFailure, JobRequest, KEY_PURPOSE, Side,
};
use crate::support::observer::{self, warn};
use crate::support::socket::{self, LocalListener, LocalStream};
use crate::{Error, ErrorKind, Result};

const ACCEPT_EVERY: Duration = Duration::from_millis(20);
/// Each holds two file descriptors, which the ledger must never run out of.
const MOST_CONNECTIONS: usize = 4;
/// For a connection to prove that it holds the key.
const TIME_TO_PROVE: Duration = Duration::from_secs(5);
/// The thread of a job that has just ended may not have noticed yet.
const TIME_FOR_LAST_JOB: Duration = Duration::from_secs(1);

/// Dropping it ends every job. The gate's queue must be gone by then, or their threads would wait.
pub struct JobServer {
    path: PathBuf,
    listener: Option<LocalListener>,
    accepted_at: Instant,
    connections: Vec<Connection>,
    shared: Arc<Shared>,
}

struct Connection {
    stream: LocalStream,
    thread: JoinHandle<()>,
    /// Until it has proved that it holds the key, it can be made to give way to a newer one.
    is_proven: Arc<OnceLock<()>>,
}

struct Shared {
    gate: GateHandle,
    secret: [u8; 32],
    /// Held for the length of a job.
    turn: Mutex<()>,
}

impl JobServer {
    /// A gate that cannot have its socket still decides.
    pub fn listen(writer: &Writer, gate: GateHandle) -> Self {
        let path = writer.layout().gate_socket();
        let listening = socket::listen(&path).and_then(|listener| {
            listener.set_nonblocking(true)?;
            Ok(listener)
        });
        if let Err(cause) = &listening
            && cfg!(unix)
        {
            let path = path.display();
            warn(format_args!(
                "{path}: {cause}, so no other command can write while the gate runs"
            ));
        }
        Self {
            path,
            listener: listening.ok(),
            accepted_at: Instant::now(),
            connections: Vec::new(),
            shared: Arc::new(Shared {
                gate,
                secret: writer.secret(KEY_PURPOSE),
                turn: Mutex::new(()),
            }),
        }
    }

    /// Takes a waiting connection, if there is one. It never waits itself.
    pub fn accept(&mut self) {
        let Some(listener) = &self.listener else { return };
        if self.accepted_at.elapsed() < ACCEPT_EVERY {
            return;
        }
        self.accepted_at = Instant::now();
        self.connections.retain(|connection| !connection.thread.is_finished());
        if self.connections.len() >= MOST_CONNECTIONS {
            // The others wait in the system's queue.
            return self.make_room();
        }
        let Ok((stream, _)) = listener.accept() else { return };
        match Connection::start(stream, Arc::clone(&self.shared)) {
            Ok(connection) => self.connections.push(connection),
            Err(cause) => warn(format_args!("a job could not be taken: {cause}")),
        }
    }

    fn make_room(&self) {
        let mut connections = self.connections.iter();
        if let Some(oldest) = connections.find(|connection| connection.is_proven.get().is_none()) {
            oldest.close();
        }
    }
}

impl Drop for JobServer {
    fn drop(&mut self) {
        // The next writer removes it if this fails.
        let _ = std::fs::remove_file(&self.path);
        for connection in self.connections.drain(..) {
            connection.close();
            let _ = connection.thread.join();
        }
    }
}

impl Connection {
    fn start(stream: LocalStream, shared: Arc<Shared>) -> std::io::Result<Self> {
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(TIME_TO_PROVE))?;
        let is_proven = Arc::new(OnceLock::new());
        let proof = Arc::clone(&is_proven);
        let own_stream = stream.try_clone()?;
        let serve = move || {
            // Any other end is that of the connection, which the job reports itself.
            if let Err(error) = shared.serve(own_stream, || *proof.get_or_init(|| ()))
                && error.kind() == ErrorKind::Input
            {
                warn(format_args!("a job was refused: {error}"));
            }
        };
        let thread = std::thread::Builder::new().spawn(observer::inherited(serve))?;
        Ok(Self { stream, thread, is_proven })
    }

    fn close(&self) {
        // It may be closed already.
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

impl Shared {
    fn serve(&self, stream: LocalStream, on_proof: impl FnOnce()) -> Result<()> {
        let mut channel = Channel::open(stream, &self.secret, Side::Gate)?;
        let build: Build = channel.receive()?;
        on_proof();
        channel.stream().set_read_timeout(None).map_err(Error::io)?;
        if build != Build::ours() {
            return channel.send(&Answer::Err(JobFailure::AnotherBuild));
        }
        let Some(_turn) = self.take_turn() else {
            return channel.send(&Answer::Err(JobFailure::AnotherJob));
        };
        let mut answer = self.gate.ask_and_wait(|gate| Ok(gate.begin_job())).map_err(failed);
        while answer.is_ok() {
            channel.send(&answer)?;
            answer = self.answer(channel.receive()?);
        }
        channel.send(&answer)
    }

    fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        let began = Instant::now();
        while began.elapsed() < TIME_FOR_LAST_JOB {
            match self.turn.try_lock() {
                Ok(turn) => return Some(turn),
                Err(TryLockError::Poisoned(turn)) => return Some(turn.into_inner()),
                Err(TryLockError::WouldBlock) => std::thread::sleep(ACCEPT_EVERY),
            }
        }
        None
    }

    fn answer(&self, request: JobRequest) -> Answer {
        let answered = match request {
            JobRequest::Submit { frame, sign } => {
                let events = frame.as_deref().map(events_of).transpose();
                let events = events.map_err(|error| JobFailure::Failed(error.to_string()))?;
                self.gate.ask_and_wait(move |gate| Ok(gate.record_for_job(events, sign)))
            }
            JobRequest::ReloadErasedStrings => {
                self.gate.ask_and_wait(|gate| Ok(gate.reload_erased_strings()))
            }
        };
        answered.map_err(failed)?.map_err(|error| JobFailure::Failed(error.to_string()))
    }
}

fn events_of(frame: &[u8]) -> Result<Vec<Stored>> {
    Arc::new(Frame::decode(frame).map_err(Error::input)?).entries().map(Stored::decode).collect()
}

fn failed(refusal: Refusal) -> JobFailure {
    JobFailure::Failed(refusal.cause)
}
