//! The encoders: turn rows into Parquet pages, or into text.

use crossbeam_channel::{Receiver, Sender, bounded};

use super::jobs::{Job, Jobs, Timed};
use super::stop::Flow;
use super::threads::{Threads, Workers};
use super::timings::{Chain, Stage};

/// Results that a task may have ready before their turn comes.
const RESULTS_AHEAD: usize = 4;

/// Where a task sends its results, of which it may have any number.
pub(super) struct Outlet<'a, T> {
    job: Job<'a>,
    results: Sender<Timed<T>>,
}

impl<T> Outlet<'_, T> {
    pub fn send(&mut self, result: T) -> Flow {
        self.job.send_timed(&self.results, result)
    }

    /// For a result that is the sequencer's, and not the writer's.
    pub fn reply<R>(&mut self, channel: &Sender<Timed<R>>, result: R) -> Flow {
        self.job.send_timed(channel, result)
    }
}

type Work<'a, T> = Box<dyn FnOnce(&mut Outlet<'_, T>) -> Flow + Send + 'a>;

struct Task<'a, T> {
    work: Work<'a, T>,
    stage: Stage,
    chain: Chain,
    results: Sender<Timed<T>>,
}

fn encode<T>(tasks: &Receiver<Task<'_, T>>, jobs: Jobs<'_>) {
    for task in tasks {
        // It stops early only if nobody awaits its results any more.
        _ = (task.work)(&mut Outlet {
            job: jobs.start(task.stage, task.chain),
            results: task.results,
        });
    }
}

pub(super) fn results_channel<T>() -> (Sender<Timed<T>>, Receiver<Timed<T>>) {
    bounded(RESULTS_AHEAD)
}

pub(super) struct Encoders<'scope, 'env, T>(Workers<'scope, 'env, Task<'scope, T>>);

impl<'scope, 'env, T: Send + 'scope> Encoders<'scope, 'env, T> {
    pub fn new(threads: Threads<'scope, 'env>, count: usize, jobs: Jobs<'scope>) -> Self {
        Self(Workers::new(threads, "encoder", count, move |tasks| {
            encode(tasks, jobs)
        }))
    }

    /// Gives the channel of the work's results. Such channels must be read in the order of these
    /// calls, since a task keeps its thread until its results have room.
    pub fn start(
        &self,
        job: &mut Job<'_>,
        stage: Stage,
        work: impl FnOnce(&mut Outlet<'_, T>) -> Flow + Send + 'scope,
    ) -> Flow<Receiver<Timed<T>>> {
        let (results, receiver) = results_channel();
        let task = Task {
            work: Box::new(work),
            stage,
            chain: job.chain(),
            results,
        };
        self.0.send_from(job, task)?;
        Ok(receiver)
    }
}
