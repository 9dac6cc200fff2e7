//! Pools of threads whose results are read in the order in which the tasks were given.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Scope;

use crossbeam_channel::{Receiver, Sender, TrySendError, bounded, unbounded};

/// Results that a task may have ready before its turn comes.
const RESULTS_AHEAD: usize = 4;

/// Keeps the busy threads of all pools, and of all recordings, within `--jobs`.
pub struct Permits {
    take: Sender<()>,
    give_back: Receiver<()>,
}

pub struct Permit<'a>(&'a Permits);

impl Permits {
    pub fn new(count: usize) -> Self {
        let (take, give_back) = bounded(count);
        Self { take, give_back }
    }

    pub fn acquire(&self) -> Permit<'_> {
        self.take.send(()).expect("both ends live together");
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.give_back.recv().expect("both ends live together");
    }
}

/// Where a task puts its results.
pub struct Outlet<'a, T> {
    results: Sender<T>,
    permits: &'a Permits,
    permit: Cell<Option<Permit<'a>>>,
}

impl<T> Outlet<'_, T> {
    /// Breaks if nobody wants the results any more.
    pub fn send(&self, result: T) -> ControlFlow<()> {
        let sent = match self.results.try_send(result) {
            Err(TrySendError::Full(result)) => {
                // The task whose turn it is may need this permit.
                self.permit.take();
                let sent = self.results.send(result).is_ok();
                self.permit.set(Some(self.permits.acquire()));
                sent
            }
            tried => tried.is_ok(),
        };
        if sent {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }
}

type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Tasks start in order, so the one whose results are awaited never lacks a thread. The queue
/// needs no bound of its own: whoever gives tasks holds a bounded number of their receivers.
pub struct Pool<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    permits: &'scope Permits,
    tasks: Sender<Task<'scope>>,
    queue: Receiver<Task<'scope>>,
    /// Threads start as tasks come, since a small recording needs few.
    unstarted: AtomicUsize,
}

impl<'scope, 'env> Pool<'scope, 'env> {
    pub fn new(
        scope: &'scope Scope<'scope, 'env>,
        permits: &'scope Permits,
        threads: usize,
    ) -> Self {
        let (tasks, queue) = unbounded();
        Self {
            scope,
            permits,
            tasks,
            queue,
            unstarted: AtomicUsize::new(threads),
        }
    }

    /// Makes `start` wait for a free thread, so that no task's input waits in memory. Its caller
    /// must hold no permit.
    pub fn without_queue(self) -> Self {
        let (tasks, queue) = bounded(0);
        Self {
            tasks,
            queue,
            ..self
        }
    }

    pub fn start<T: Send + 'scope>(
        &self,
        task: impl FnOnce(&Outlet<'scope, T>) + Send + 'scope,
    ) -> Receiver<T> {
        if self
            .unstarted
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |threads| {
                threads.checked_sub(1)
            })
            .is_ok()
        {
            let queue = self.queue.clone();
            self.scope.spawn(move || {
                // Were a panic to end the thread, the tasks behind it would be awaited for ever.
                let run = |task: Task<'_>| {
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(task)).err()
                };
                if let Some(panic) = queue.into_iter().filter_map(run).last() {
                    std::panic::resume_unwind(panic);
                }
            });
        }
        let (results, receiver) = bounded(RESULTS_AHEAD);
        let permits = self.permits;
        let task = move || {
            task(&Outlet {
                results,
                permits,
                permit: Cell::new(Some(permits.acquire())),
            })
        };
        self.tasks
            .send(Box::new(task))
            .expect("the pool holds both ends");
        receiver
    }
}
