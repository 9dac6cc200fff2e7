//! Pools of threads whose results are read in the order in which the tasks were given.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Scope;

use super::channel::{Receiver, Sender, bounded, with_turn};
use super::permits::{Permits, Turn};

/// Results that a task may have ready before its turn comes.
const RESULTS_AHEAD: usize = 4;

type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Tasks start in order, so the one whose results are awaited never lacks a thread. The queue
/// needs no bound of its own: whoever gives tasks holds a bounded number of their receivers.
pub struct Pool<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    permits: &'scope Permits,
    tasks: Sender<Task<'scope>>,
    queue: Receiver<Task<'scope>>,
    /// Threads start as tasks need them, since a small recording needs few.
    unstarted: AtomicUsize,
}

impl<'scope, 'env> Pool<'scope, 'env> {
    pub fn new(
        scope: &'scope Scope<'scope, 'env>,
        permits: &'scope Permits,
        threads: usize,
    ) -> Self {
        let (tasks, queue) = with_turn(usize::MAX, Turn::Last, permits);
        Self {
            scope,
            permits,
            tasks,
            queue,
            unstarted: AtomicUsize::new(threads),
        }
    }

    /// Makes `start` wait for a free thread, which then goes before other pools' threads, so that no
    /// task's input waits in memory.
    pub fn without_queue(self) -> Self {
        let (tasks, queue) = bounded(0, self.permits);
        Self {
            tasks,
            queue,
            ..self
        }
    }

    pub fn start<T: Send + 'scope>(
        &self,
        task: impl FnOnce(&Sender<T>) + Send + 'scope,
    ) -> Receiver<T> {
        let (outlet, results) = bounded(RESULTS_AHEAD, self.permits);
        let task = Box::new(move || task(&outlet));
        let fewer = |threads: usize| threads.checked_sub(1);
        if !self.tasks.is_awaited()
            && (self.unstarted)
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer)
                .is_ok()
        {
            let (queue, permits) = (self.queue.clone(), self.permits);
            self.scope.spawn(move || work(task, queue, permits));
        } else {
            _ = self.tasks.send(task);
        }
        results
    }
}

/// The same tasks, of which `ahead` start now and one more whenever one is taken.
pub fn started_ahead<T>(
    mut tasks: impl Iterator<Item = T>,
    ahead: usize,
) -> impl Iterator<Item = T> {
    let mut started: VecDeque<_> = tasks.by_ref().take(ahead).collect();
    std::iter::from_fn(move || {
        started.extend(tasks.next());
        started.pop_front()
    })
}

fn work<'a>(first: Task<'a>, mut queue: Receiver<Task<'a>>, permits: &Permits) {
    let _permit = permits.acquire();
    let next = || {
        let must_wait = queue.is_empty();
        queue.next().inspect(|_| {
            if !must_wait {
                permits.give_way();
            }
        })
    };
    // Were a panic to end the thread, the tasks behind it would be awaited for ever.
    let run = |task: Task<'_>| catch_unwind(AssertUnwindSafe(task)).err();
    let tasks = [first].into_iter().chain(std::iter::from_fn(next));
    if let Some(panic) = tasks.filter_map(run).last() {
        resume_unwind(panic);
    }
}
