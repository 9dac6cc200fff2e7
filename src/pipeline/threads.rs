//! Starts named threads.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{Builder, Scope, ScopedJoinHandle};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::jobs::Job;
use super::stop::Flow;
use crate::error::{Error, Result};

/// The threads that work on one input.
#[derive(Clone, Copy)]
pub(super) struct Threads<'scope, 'env> {
    pub scope: &'scope Scope<'scope, 'env>,
    pub input: &'scope Path,
}

impl<'scope> Threads<'scope, '_> {
    pub fn spawn<T: Send + 'scope>(
        self,
        name: &str,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<ScopedJoinHandle<'scope, T>> {
        let thread = Builder::new().name(name.to_owned());
        thread.spawn_scoped(self.scope, work).map_err(|cause| {
            let message = format!(
                "cannot start a thread ({name}): {cause}. Use a lower --jobs, or raise the limits \
                 on processes and memory (ulimit -u, ulimit -v)"
            );
            Error::output(self.input, message).caused_by(cause)
        })
    }
}

type Stage<'scope, T> = Arc<dyn Fn(&Receiver<T>) + Send + Sync + 'scope>;

/// The threads of one stage, and the channel from which they take their tasks. One starts with each
/// of the first tasks, since a small recording needs few. They end when this is dropped.
pub(super) struct Workers<'scope, 'env, T> {
    threads: Threads<'scope, 'env>,
    name: &'static str,
    stage: Stage<'scope, T>,
    /// It has room for a task for each thread, so that none waits for the sender to wake.
    channel: (Sender<T>, Receiver<T>),
    unstarted: AtomicUsize,
}

impl<'scope, 'env, T: Send + 'scope> Workers<'scope, 'env, T> {
    pub fn new(
        threads: Threads<'scope, 'env>,
        name: &'static str,
        count: usize,
        stage: impl Fn(&Receiver<T>) + Send + Sync + 'scope,
    ) -> Self {
        Self {
            threads,
            name,
            stage: Arc::new(stage),
            channel: bounded(count),
            unstarted: AtomicUsize::new(count),
        }
    }

    /// Tasks start in the order of these calls.
    pub fn send(&self, task: T) -> Flow {
        self.start_one()?;
        Ok(self.channel.0.send(task)?)
    }

    /// The same, for a sender that is at work.
    pub fn send_from(&self, job: &mut Job<'_>, task: T) -> Flow {
        self.start_one()?;
        match self.channel.0.try_send(task) {
            Ok(()) => Ok(()),
            Err(full) => job.wait(|| Ok(self.channel.0.send(full.into_inner())?)),
        }
    }

    fn start_one(&self) -> Result<()> {
        let fewer = |count: usize| count.checked_sub(1);
        let taken = (self.unstarted).fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer);
        if taken.is_ok() {
            let (stage, tasks) = (self.stage.clone(), self.channel.1.clone());
            let started = (self.threads).spawn(self.name, move || outlast_panics(|| stage(&tasks)));
            started.inspect_err(|_| _ = self.unstarted.fetch_add(1, Ordering::Relaxed))?;
        }
        Ok(())
    }
}

/// Were a task's panic to end its thread, later tasks might wait for one for ever. So the stage is
/// run again, and the panic is passed on when it ends.
fn outlast_panics(stage: impl Fn()) {
    let panics = std::iter::from_fn(|| catch_unwind(AssertUnwindSafe(&stage)).err());
    if let Some(panic) = panics.last() {
        resume_unwind(panic);
    }
}
