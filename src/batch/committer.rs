//! The thread that publishes finished drafts, so that no conversion waits for the disk.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::outcome::guarded;
use crate::dataset::write::{Change, Committed, Writer};
use crate::error::{Error, Result};
use crate::parallel;

/// Each draft that waits holds a lock file open.
const MAX_WAITING: usize = 64;
/// How long a draft waits for others to share its syncs.
const LINGER: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(2);

/// Is told the outcome of a change, once that is durable.
type Then<'a> = Box<dyn FnOnce(Result<Committed>) + Send + 'a>;

pub struct Committer<'a> {
    queue: Sender<(Change, Then<'a>)>,
    /// How many workers are waiting for a commit.
    waiting: Arc<AtomicUsize>,
}

impl<'a> Committer<'a> {
    /// Returns once `work` has ended and all that it submitted is committed.
    pub fn run<T>(writer: &Writer, dataset: &Path, work: impl FnOnce(&Self) -> T) -> Result<T> {
        // A draft for a bucket takes room in the scratch folder while it waits.
        let (sender, receiver) = bounded(MAX_WAITING / writer.requests_at_once());
        let waiting = Arc::new(AtomicUsize::new(0));
        let is_awaited = || !writer.is_local() || waiting.load(Ordering::Relaxed) > 0;
        thread::scope(|scope| {
            let thread = thread::Builder::new().name("commit".into());
            (thread.spawn_scoped(scope, || commit_all(writer, dataset, receiver, &is_awaited)))
                .map_err(|cause| no_thread(dataset, cause))?;
            Ok(work(&Self {
                queue: sender,
                waiting: waiting.clone(),
            }))
        })
    }

    /// Runs `wait`, which may block until a submitted change is committed.
    pub fn hurry<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let result = wait();
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        result
    }

    pub fn submit(&self, change: Change, then: impl FnOnce(Result<Committed>) + Send + 'a) {
        // The thread ends early only by a panic, which its scope passes on.
        _ = self.queue.send((change, Box::new(then)));
    }
}

pub fn no_thread(dataset: &Path, cause: std::io::Error) -> Error {
    let message = format!("cannot start a thread: {cause}. Give a smaller --jobs");
    Error::output(dataset, message).caused_by(cause)
}

fn commit_all(
    writer: &Writer,
    dataset: &Path,
    queue: Receiver<(Change, Then<'_>)>,
    is_awaited: &(dyn Fn() -> bool + Sync),
) {
    while let Ok(first) = queue.recv() {
        let (start, mut group) = (Instant::now(), vec![first]);
        while group.len() < MAX_WAITING
            && start.elapsed() < LINGER
            && !(queue.is_empty() && is_awaited())
        {
            match queue.recv_timeout(POLL) {
                Ok(next) => group.push(next),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let (changes, thens): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let outcomes = guarded(dataset, || Ok(writer.commit(&changes)))
            .unwrap_or_else(|error| changes.iter().map(|_| Err(error.clone())).collect());
        drop(changes);
        let calls = Vec::from_iter(
            thens
                .into_iter()
                .zip(outcomes)
                .map(|call| Mutex::new(Some(call))),
        );
        parallel::map(&calls, writer.requests_at_once(), |call| {
            let call = call.lock().unwrap_or_else(PoisonError::into_inner).take();
            _ = call.map(|(then, outcome)| then(outcome));
        });
    }
}
