//! The signals that ask a process to stop. Only a program may listen for them, and never the library.

use crate::support::http;
use crate::{Error, Result};

/// Ends on Ctrl-C, or on Unix when the process is asked to terminate. On Unix it listens from this
/// call on, and not only once it is awaited.
pub fn interruption() -> impl Future<Output = ()> {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::interrupt())
            .and_then(|first| Ok((first, signal(SignalKind::terminate())?)))
    };
    async move {
        #[cfg(unix)]
        if let Ok((mut interrupt, mut terminate)) = signals {
            return tokio::select! {
                _ = interrupt.recv() => (),
                _ = terminate.recv() => (),
            };
        }
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}

/// Keeps SIGHUP, which log rotation and a closed terminal send, from ending the process.
pub fn ignore_hangups() -> Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        // tokio never takes a handler away, so it outlives this listener and its runtime.
        http::runtime()?
            .block_on(async { signal(SignalKind::hangup()).map(drop) })
            .map_err(Error::io)?;
    }
    Ok(())
}
