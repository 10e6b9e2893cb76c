//! One client on our own standard input and output.

use std::sync::mpsc;

use super::decider::Decider;
use super::pipes::{Event, Pipe, Side};
use super::process::Signaller;
use super::session::{self, Connection, Upstream};
use crate::Result;
use crate::server::signals;

pub fn serve_stdio(
    decider: &mut dyn Decider,
    connection: &Connection,
    upstream: &Upstream,
) -> Result<()> {
    connection.template()?;
    let (sender, events) = mpsc::channel();
    // We listen before the server starts, so that no signal can leave it behind. It is passed on
    // from that thread, since the session's may be waiting for a gate that is away.
    let (started, signaller) = mpsc::channel::<Option<Signaller>>();
    let signalled = sender.clone();
    signals::on_stop(move |stop| {
        // The event goes first, so that the server's end is not taken for its own doing.
        let _ = signalled.send(Event::Signalled);
        signaller.recv().into_iter().flatten().for_each(|server| server.send(stop));
    })?;
    let server = upstream.connect(&sender)?;
    let _ = started.send(server.signaller());
    let client = Pipe::of_streams(Side::Client, std::io::stdin(), std::io::stdout(), &sender);
    session::run(decider, connection, client, server, &events)
}
