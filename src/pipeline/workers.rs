//! The threads that do the heavy work of every stage, one task after another.
//!
//! There is one for each core, and it seldom sleeps. Threads for each stage would take turns
//! at the cores, which leaves those idle between turns and their caches cold.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};

use super::handover::Handover;
use super::jobs::{Job, Jobs, Timed};
use super::stop::Flow;
use super::threads::Threads;
use super::timings::Stage;
use crate::error::Result;

/// Results that a task may have ready before their turn comes.
const RESULTS_AHEAD: usize = 4;

/// A task's results, of which it may have any number.
pub(super) type Results<T> = Receiver<Timed<T>>;

/// A task at work, and where it sends its results.
pub(super) struct Outlet<'a, T> {
    pub job: Job<'a>,
    results: Sender<Timed<T>>,
    queue: Sender<Task<'a>>,
}

impl<'a, T: Send + 'a> Outlet<'a, T> {
    pub fn send(&mut self, result: T) -> Flow {
        self.job.send_timed(&self.results, result)
    }

    /// Goes on with `rest` once an earlier task has given its message. Until then the thread does
    /// other tasks, which gains 6% on one long fragment.
    pub fn after<M: Send + 'a>(
        self,
        message: Handover<'a, M>,
        rest: impl FnOnce(M, Self) -> Flow + Send + 'a,
    ) {
        let (results, queue, is_given) = (self.results, self.queue, message.is_given());
        let (resume, later) = (self.job.suspend(), queue.clone());
        message.take(move |message| {
            let task = move || {
                let job = resume();
                _ = rest(
                    message,
                    Self {
                        job,
                        results,
                        queue,
                    },
                );
            };
            match is_given {
                true => task(),
                false => _ = later.send(Box::new(task)),
            }
        });
    }
}

type Task<'a> = Box<dyn FnOnce() + Send + 'a>;
/// It has no bound, since whoever starts tasks limits those whose results are not yet read.
type Queue<'a> = (Sender<Task<'a>>, Receiver<Task<'a>>);

/// One starts with each of the first tasks, since a small recording needs few. They end when this is
/// dropped.
pub(super) struct Workers<'scope, 'env> {
    threads: Threads<'scope, 'env>,
    jobs: Jobs<'scope>,
    unstarted: AtomicUsize,
    /// Decoding waits for all other tasks, so that what is decoded does not pile up.
    decoding: Queue<'scope>,
    others: Queue<'scope>,
}

impl<'scope, 'env> Workers<'scope, 'env> {
    pub fn new(threads: Threads<'scope, 'env>, count: usize, jobs: Jobs<'scope>) -> Self {
        Self {
            threads,
            jobs,
            unstarted: AtomicUsize::new(count),
            decoding: unbounded(),
            others: unbounded(),
        }
    }

    /// The tasks of a stage start in the order of these calls. Their results must be read in that
    /// order too, since a task keeps its thread until they have room.
    pub fn start<T: Send + 'scope>(
        &self,
        job: &mut Job<'_>,
        stage: Stage,
        work: impl FnOnce(Outlet<'scope, T>) -> Flow + Send + 'scope,
    ) -> Flow<Results<T>> {
        self.add_thread()?;
        let ((results, receiver), jobs, after) = (bounded(RESULTS_AHEAD), self.jobs, job.chain());
        let queue = self.others.0.clone();
        let task = move || {
            let job = jobs.start(stage, after);
            // It stops early only if the conversion has failed, or nobody awaits its results.
            _ = work(Outlet {
                job,
                results,
                queue,
            });
        };
        let (queue, _) = match stage {
            Stage::Decode => &self.decoding,
            _ => &self.others,
        };
        queue.send(Box::new(task))?;
        Ok(receiver)
    }

    /// Runs `work` on each item, at most `ahead` at a time, and hands `take` the results in order.
    pub fn map<'j, I: Send + 'scope, T: Send + 'scope>(
        &self,
        (job, stage): (&mut Job<'j>, Stage),
        (mut items, ahead): (impl Iterator<Item = I>, usize),
        work: impl Fn(I) -> T + Clone + Send + 'scope,
        mut take: impl FnMut(T, &mut Job<'j>) -> Flow,
    ) -> Flow {
        let (mut started, mut longest) = (VecDeque::new(), job.chain());
        loop {
            for item in items.by_ref().take(ahead - started.len()) {
                let work = work.clone();
                started
                    .push_back(self.start(job, stage, move |mut outlet| outlet.send(work(item)))?);
            }
            let Some(task) = started.pop_front() else {
                job.follow(longest);
                return Ok(());
            };
            // Later items do not depend on this result, so their tasks do not join its chain.
            let (result, chain) = job.receive(&task)?;
            longest = longest.max(chain);
            take(result, job)?;
        }
    }

    fn add_thread(&self) -> Result<()> {
        let fewer = |count: usize| count.checked_sub(1);
        let taken = (self.unstarted).fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer);
        if taken.is_ok() {
            let (decoding, others) = (self.decoding.1.clone(), self.others.1.clone());
            let started = self
                .threads
                .spawn("worker", move || run(&decoding, &others));
            started.inspect_err(|_| _ = self.unstarted.fetch_add(1, Ordering::Relaxed))?;
        }
        Ok(())
    }
}

/// Were a task's panic to end its thread, later tasks might wait for one for ever. So the panic is
/// passed on at the end.
fn run(decoding: &Receiver<Task<'_>>, others: &Receiver<Task<'_>>) {
    let next = || select_biased!(recv(others) -> task => task, recv(decoding) -> task => task).ok();
    let outcomes = std::iter::from_fn(next).map(|task| catch_unwind(AssertUnwindSafe(task)));
    if let Some(panic) = outcomes.filter_map(Result::err).last() {
        resume_unwind(panic);
    }
}
