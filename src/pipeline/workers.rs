//! The threads that do the heavy work of every stage, one task after another.
//!
//! There is one for each core, and it seldom sleeps. Threads for each stage would take turns at the
//! cores, which leaves those idle between turns and their caches cold. That costs 4% on a server
//! and 8% on a compiler.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};

use super::engine::Engine;
use super::jobs::{Job, Jobs, Timed};
use super::outlet::{Outlet, Task};
use super::stop::Flow;
use super::threads::Threads;
use super::timings::{Chain, Stage};
use crate::error::Result;

/// Results that a task may have ready before their turn comes.
const RESULTS_AHEAD: usize = 4;

/// A task's results, of which it may have any number.
pub(super) type Results<T> = Receiver<Timed<T>>;

/// It has no bound, since whoever starts tasks limits those whose results are not yet read.
type Queue<'a> = (Sender<Task<'a>>, Receiver<Task<'a>>);

/// One starts with each of the first tasks, since a small recording needs few. Once this is dropped,
/// they do the tasks that are left, and end.
pub(super) struct Workers<'scope, 'env> {
    threads: Threads<'scope, 'env>,
    jobs: Jobs<'scope>,
    pub count: usize,
    unstarted: AtomicUsize,
    /// Decoding waits for all other tasks, so that what is decoded does not pile up.
    decoding: Queue<'scope>,
    others: Queue<'scope>,
}

impl<'scope, 'env> Workers<'scope, 'env> {
    pub fn new(threads: Threads<'scope, 'env>, engine: &'scope Engine) -> Self {
        Self {
            threads,
            jobs: engine.job_starter(),
            count: engine.jobs,
            unstarted: AtomicUsize::new(engine.jobs),
            decoding: unbounded(),
            others: unbounded(),
        }
    }

    /// The work depends on the chain `after`. Tasks other than decoding start in the order of these
    /// calls. One with many results keeps its thread until they have room, so those must be read in
    /// that order too.
    pub fn start<T: Send + 'scope>(
        &self,
        stage: Stage,
        after: Chain,
        work: impl FnOnce(Outlet<'scope, T>) -> Flow + Send + 'scope,
    ) -> Flow<Results<T>> {
        self.add_thread()?;
        let (results, receiver) = bounded(RESULTS_AHEAD);
        let (jobs, others) = (self.jobs, self.others.0.clone());
        // It stops early only if the conversion has failed, or nobody awaits its results.
        let task = move || _ = work(Outlet::new(jobs.start(stage, after), results, others));
        let (queue, _) = match stage {
            Stage::Decode => &self.decoding,
            _ => &self.others,
        };
        queue.send(Box::new(task))?;
        Ok(receiver)
    }

    /// Runs `work` on the items side by side, and hands `take` the results in order. At most
    /// `window` tasks are ahead of `take`.
    pub fn map<'j, I: Send + 'scope, T: Send + 'scope>(
        &self,
        stage: Stage,
        window: usize,
        job: &mut Job<'j>,
        items: impl Iterator<Item = I>,
        work: impl Fn(I) -> T + Clone + Send + 'scope,
        mut take: impl FnMut(T, &mut Job<'j>) -> Flow,
    ) -> Flow {
        let (mut items, mut started, after) = (items.fuse(), VecDeque::new(), job.chain());
        loop {
            let room = window - started.len();
            for item in items.by_ref().take(room) {
                let work = work.clone();
                let task = move |mut outlet: Outlet<'scope, T>| outlet.send(work(item));
                started.push_back(self.start(stage, after, task)?);
            }
            match started.pop_front() {
                Some(task) => take(job.receive_timed(&task)?, job)?,
                None => return Ok(()),
            }
        }
    }

    fn add_thread(&self) -> Result<()> {
        let fewer = |count: usize| count.checked_sub(1);
        let taken = (self.unstarted).fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer);
        if taken.is_ok() {
            let (decoding, others) = (self.decoding.1.clone(), self.others.1.clone());
            let started = (self.threads).spawn("worker", move || run(&decoding, &others));
            started.inspect_err(|_| _ = self.unstarted.fetch_add(1, Ordering::Relaxed))?;
        }
        Ok(())
    }
}

/// Were a task's panic to end its thread, later tasks might wait for one for ever. So the panic is
/// passed on at the end.
fn run(decoding: &Receiver<Task<'_>>, others: &Receiver<Task<'_>>) {
    // Every task can send to `others`, so that queue ends last.
    let next = || {
        select_biased! {
            recv(others) -> task => task.ok(),
            recv(decoding) -> task => task.or_else(|_| others.recv()).ok(),
        }
    };
    let outcomes = std::iter::from_fn(next).map(|task| catch_unwind(AssertUnwindSafe(task)));
    if let Some(panic) = outcomes.filter_map(Result::err).last() {
        resume_unwind(panic);
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;
    use std::path::Path;

    use super::*;
    use crate::pipeline::handover::Handover;
    use crate::settings::Settings;

    /// Starts tasks for a single worker, and gives what they have sent once it has ended.
    fn results_of(start: impl FnOnce(&Workers<'_, '_>) -> Vec<Flow<Results<u32>>>) -> Vec<u32> {
        let engine = Engine::new(Settings::default(), NonZeroUsize::new(1));
        let input = Path::new("perf.data");
        let tasks =
            std::thread::scope(|scope| start(&Workers::new(Threads { scope, input }, &engine)));
        let results = tasks.into_iter().flatten().flatten();
        results.map(|(result, _)| result).collect()
    }

    fn take<'a>(workers: &Workers<'a, '_>, taker: Handover<'a, u32>) -> Flow<Results<u32>> {
        workers.start(Stage::Decode, Chain::default(), |outlet| {
            outlet.after(taker, |message, mut outlet| outlet.send(message + 1));
            Ok(())
        })
    }

    #[test]
    fn a_task_that_awaits_a_message_leaves_its_thread_to_the_giver() {
        let results = results_of(|workers| {
            let (giver, taker) = Handover::ends();
            let give = |mut outlet: Outlet<'_, _>| {
                giver.give(7);
                outlet.send(1)
            };
            let taking = take(workers, taker);
            vec![taking, workers.start(Stage::Decode, Chain::default(), give)]
        });
        assert_eq!(results, [8, 1]);
    }

    #[test]
    fn a_task_takes_an_earlier_message_and_ends_if_none_can_come() {
        let results = results_of(|workers| {
            let ((giver, taker), (_, forsaken)) = (Handover::ends(), Handover::ends());
            giver.give(3);
            vec![take(workers, forsaken), take(workers, taker)]
        });
        assert_eq!(results, [4]);
    }
}
