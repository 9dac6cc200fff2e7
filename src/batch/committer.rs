//! The thread that publishes finished drafts, so that no conversion waits for the disk.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::outcome::guarded;
use crate::dataset::write::{Change, Committed, Writer};
use crate::error::{Error, Result};
use crate::parallel;

/// Each draft that waits holds a lock file open.
const MAX_WAITING: usize = 64;

/// Is told the outcome of a change, once that is durable.
type Then<'a> = Box<dyn FnOnce(Result<Committed>) + Send + 'a>;

pub struct Committer<'a>(Sender<(Change, Then<'a>)>);

impl<'a> Committer<'a> {
    /// Returns once `work` has ended and all that it submitted is committed.
    pub fn run<T>(writer: &Writer, dataset: &Path, work: impl FnOnce(&Self) -> T) -> Result<T> {
        // A draft for a bucket takes room in the scratch folder while it waits.
        let (sender, receiver) = bounded(MAX_WAITING / writer.requests_at_once());
        thread::scope(|scope| {
            let thread = thread::Builder::new().name("commit".into());
            (thread.spawn_scoped(scope, || commit_all(writer, dataset, receiver)))
                .map_err(|cause| no_thread(dataset, cause))?;
            Ok(work(&Self(sender)))
        })
    }

    pub fn submit(&self, change: Change, then: impl FnOnce(Result<Committed>) + Send + 'a) {
        // The thread ends early only by a panic, which its scope passes on.
        _ = self.0.send((change, Box::new(then)));
    }
}

pub fn no_thread(dataset: &Path, cause: std::io::Error) -> Error {
    let message = format!("cannot start a thread: {cause}. Give a smaller --jobs");
    Error::output(dataset, message).caused_by(cause)
}

/// Commits together whatever has come during the last commit.
fn commit_all(writer: &Writer, dataset: &Path, queue: Receiver<(Change, Then<'_>)>) {
    while let Ok(first) = queue.recv() {
        let waiting = queue.try_iter().take(MAX_WAITING);
        let (changes, thens): (Vec<_>, Vec<_>) = std::iter::once(first).chain(waiting).unzip();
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
