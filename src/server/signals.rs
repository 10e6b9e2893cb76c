//! The signals that ask a process to stop. Only a program may listen for them, and never the library.

use crate::api::ReloadTrigger;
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

/// On Unix it listens from this call on, and not only once it is awaited.
pub fn reload_on_hangup(trigger: ReloadTrigger) -> impl Future<Output = ()> {
    #[cfg(unix)]
    let hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup());
    async move {
        #[cfg(unix)]
        if let Ok(mut hangups) = hangups {
            while hangups.recv().await.is_some() {
                trigger.pull();
            }
        }
        drop(trigger);
    }
}

/// A signal that asks a process to stop.
#[derive(Clone, Copy)]
pub enum Stop {
    Terminate,
    Interrupt,
    HangUp,
}

/// From this call on, gives the first such signal to `take`, on a thread of its own.
pub fn on_stop(take: impl FnOnce(Stop) + Send + 'static) -> Result<()> {
    let runtime = http::runtime()?;
    #[cfg(unix)]
    let signalled = {
        use tokio::signal::unix::{SignalKind, signal};
        let _within = runtime.enter();
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::io)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::io)?;
        let mut hang_up = signal(SignalKind::hangup()).map_err(Error::io)?;
        async move {
            tokio::select! {
                _ = terminate.recv() => Stop::Terminate,
                _ = interrupt.recv() => Stop::Interrupt,
                _ = hang_up.recv() => Stop::HangUp,
            }
        }
    };
    #[cfg(not(unix))]
    let signalled = async {
        interruption().await;
        Stop::Interrupt
    };
    std::thread::spawn(move || take(runtime.block_on(signalled)));
    Ok(())
}
