//! Work on every core, with its results taken in order, so that none depends on the thread count.

use std::collections::VecDeque;
use std::sync::mpsc::{SyncSender, channel, sync_channel};
use std::sync::{LazyLock, Mutex, PoisonError};

use super::observer;
use crate::{Error, Result};

/// Each thread has a piece of the ledger in memory, and one thread takes all that they make.
const MOST_THREADS: usize = 8;

pub fn threads() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    observer::thread_limit().unwrap_or_else(|| CORES.min(MOST_THREADS))
}

/// Gives `take` what `work` makes of each item. Only a few items are under way at once.
pub fn in_order<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut take = |made| observer::check_cancelled().and_then(|()| take(made));
    let mut items = items.into_iter().peekable();
    let first = items.next();
    let is_alone = items.peek().is_none();
    let mut items = first.into_iter().chain(items);
    if is_alone || threads() == 1 {
        return items.try_for_each(|item| take(work(item)?));
    }
    let (orders, queue) = channel::<(I, SyncSender<Result<T>>)>();
    let queue = Mutex::new(queue);
    let next_order = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
    let worker = || {
        while let Ok((item, answer)) = next_order() {
            // After a failure, nobody waits for it.
            let _ = answer.send(work(item));
        }
    };
    std::thread::scope(|scope| {
        // Moved here, so that the workers end however this closure does.
        let orders = orders;
        let mut due = VecDeque::new();
        for _ in 0..threads() {
            std::thread::Builder::new()
                .spawn_scoped(scope, observer::inherited(worker))
                .map_err(Error::io)?;
        }
        let failed = || Error::io("a worker thread failed");
        loop {
            for item in items.by_ref().take(threads() + 2 - due.len()) {
                let (answer, result) = sync_channel(1);
                orders.send((item, answer)).map_err(|_| failed())?;
                due.push_back(result);
            }
            let Some(result) = due.pop_front() else { return Ok(()) };
            take(result.recv().map_err(|_| failed())??)?;
        }
    })
}

/// Does two things, at once if there are the threads for it.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    if threads() == 1 {
        return (first(), second());
    }
    std::thread::scope(|scope| {
        let first = scope.spawn(observer::inherited(first));
        let second = second();
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_up_to_the_first_failure() {
        let work = |n: u32| if n % 700 == 699 { Err(Error::input(n)) } else { Ok(2 * n) };
        let mut taken = Vec::new();
        let take = |n| {
            taken.push(n);
            Ok(())
        };
        assert_eq!(in_order(0.., work, take).unwrap_err().to_string(), "699");
        assert!(taken.into_iter().eq((0..699).map(|n| 2 * n)));
    }
}
